"""The lines above a run's panels: what it is, where it stands and why it ended."""

from textual.content import Content
from textual.geometry import Size

from birt_engine.common import format_bytes, format_duration
from birt_tui.app.runs.panels.loss import recent_losses
from birt_tui.app.runs.panels.panel import RunView, epochs_of
from birt_tui.app.themes import ERROR, MUTED, WARNING
from birt_tui.app.widgets.cells import (
    bar,
    joined,
    left,
    line,
    paragraphs,
    spread,
    status_badge,
    text,
    widest,
)
from birt_tui.descriptions import RESUMABLE, share_done

_CAUSE_LINES = 3
_VERSION_PHASES = {"training": "learning", "herding": "keeping the photos", "evaluating": "scoring"}


def draw_status(view: RunView, size: Size) -> list[Content]:
    width, preset = size.width, view.preset
    share = share_done(view.history)
    progress = line(bar(share, width // 5), f" {share:4.0%}")
    badge, name = status_badge(view.status), view.run.record.name
    room = width - progress.cell_length - badge.cell_length - len(view.run.id) - 6
    title = line(left(text(name, "bold"), min(widest([name]), room)), "  ", badge, "  ")
    about = text(f"{view.run.id} · {preset.method} on {preset.data.dataset}", MUTED)
    is_version = view.run.record.model is not None
    if is_version or title.cell_length + about.cell_length + progress.cell_length >= width:
        about = text(view.run.id, MUTED)
    activity, pace = _activity(view), _pace(view, with_hardware=width > 120)
    if width > 120 and view.is_active and not is_version and (recent := recent_losses(view)):
        activity = joined([activity, f"loss {recent['total']:.3g}"])
    if activity.cell_length + pace.cell_length < width:
        details = [spread(activity, pace, width)]
    else:
        details = [left(activity, width), left(pace, width)]
    return [
        spread(line(title, about), progress, width),
        *details,
        *_cause(view, width),
        *([] if is_version else _warning(view, width)),  # its first panel has them all
    ]


def _warning(view: RunView, width: int) -> list[Content]:
    """Of those that bear on the results."""
    if not (warnings := view.history.warnings):
        return []
    more = f"1 of {len(warnings)}, in" if len(warnings) > 1 else "in"
    return [spread(text(f"! {warnings[0]}", WARNING), text(f"{more} the log (6)", MUTED), width)]


def _activity(view: RunView) -> Content:
    history, preset = view.history, view.preset
    if view.status == "queued":
        return text("Waiting for its turn", MUTED)
    if view.is_active and (history.loading or not view.tasks or history.status == "stopped"):
        return joined(["loading", history.loading.activity if history.loading else ""])
    if not view.tasks:
        return text("It has not trained yet", MUTED)
    task = f"task {history.task + 1}/{len(view.tasks)}"
    if view.domains:
        task += f" ({view.about(history.task)})"
    elif view.run.record.inherited:
        task = "a lesson"
    elif view.run.record.model:
        task = ""
    if view.status == "finished":
        return joined([task, f"took {format_duration(history.loading_seconds + history.seconds)}"])
    epochs = {"fine-tuning": preset.finetune.epochs}
    if curve := history.curves.get((history.task, "training")):
        epochs["training"] = epochs_of(preset, curve)
    epoch = f"epoch {history.epoch + 1}/{epochs[history.phase]}" if history.phase in epochs else ""
    phase = _VERSION_PHASES.get(history.phase) if view.run.record.model else None
    return joined([text(phase or history.phase, "$text-primary"), task, epoch], " ")


def _pace(view: RunView, with_hardware: bool) -> Content:
    history, parts = view.history, []
    if rate := history.images_per_second:
        mean = history.images_done / history.step_seconds
        parts.append(f"{rate if view.is_active else mean:,.0f} img/s")
    if view.is_active and history.seconds_left is not None:
        parts.append(f"{format_duration(history.seconds_left)} left")
    if history.starts:
        start = history.starts[-1]
        memory = f" {format_bytes(history.device_bytes)}" if history.device_bytes else ""
        parts += [start.hardware[:40] if with_hardware else "", start.device + memory]
    return joined(parts)


def _cause(view: RunView, width: int) -> list[Content]:
    if view.is_active or view.status == "queued":
        return []
    cause = view.cause or (
        "Its process was killed, or the machine went down." if view.status == "interrupted" else ""
    )
    if not cause:
        return []
    style = WARNING if view.status in ("stopped", "interrupted") else ERROR
    advice = " Press r to resume." if view.status in RESUMABLE else ""
    lines = paragraphs(cause + advice, width, style)
    if len(lines) > _CAUSE_LINES:
        lines[_CAUSE_LINES - 1 :] = [text(f"… The log (6) has the rest.{advice}", MUTED)]
    return lines
