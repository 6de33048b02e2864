"""The facts and wording that both the app and the console show."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from birt_engine import Preset, RunSummary, models, training
from birt_engine.common import counted, format_bytes, format_percent, some
from birt_engine.runs import LessonCost, Link, RunHistory, Variant, is_distinct
from birt_engine.runs import events as ev

RESUMABLE = ("stopped", "interrupted", "failed", "queued")
CHAIN_TITLE, CHAIN_COLUMNS = "The chain of lessons", ["Classes", "Last", "Balanced"]
Changes = Mapping[str, tuple[float | None, float | None]]  # accuracy before and after, by label


def plan_facts(plan: "training.Plan", show: Callable[[int], str] = "{:,}".format) -> dict[str, str]:
    return {
        "Parameters": show(plan.parameters),
        "Steps": show(sum(plan.training_steps)),
        "Tuning steps": show(sum(plan.finetune_steps)),
        "Memory": format_bytes(plan.memory_bytes),
    }


def lesson_tables(cost: LessonCost) -> dict[str, Changes]:
    """The tables that have rows, by title."""
    changes, kind = {"The earlier classes": (cost.old_before, cost.old_after)}, "change"
    if lesson_classes(cost):
        changes["This lesson's images"], kind = (cost.new_before, cost.new_after), "lesson"
    tables: dict[str, Changes] = {
        f"What the {kind} cost, in % of accuracy": changes,
        "The classes that suffered most": cost.suffered,
    }
    return {title: rows for title, rows in tables.items() if rows}


def version_cost(cost: LessonCost | None) -> str:
    """What the earlier classes gained or lost, in points."""
    if cost is None or cost.old_before is None or cost.old_after is None:
        return "–"
    return f"{cost.old_after - cost.old_before:+.1f}"


def version_facts(summary: RunSummary) -> Iterator[tuple[str, str]]:
    """A model's version in words of photos, classes and accuracy."""
    is_finished = summary.status == "finished"
    state = ", in use" if summary.in_use else ", not in use" if is_finished else ""
    version = f", version {summary.version}{state}" if summary.version else ""
    yield "Model", f"{summary.model}{version}"
    yield "Change", summary.change or ""
    if not is_finished:
        yield "Status", " ".join(filter(None, [summary.status + ".", summary.cause]))
    if summary.buffer:
        photos, size = sum(summary.buffer.values()), format_bytes(summary.state_bytes)
        classes = len(summary.buffer)
        yield "Memory", f"{size}, with rows for {photos:,} photos of {classes:,} classes"
    if summary.last_accuracy is not None and summary.accuracy_interval:
        low, high = summary.accuracy_interval
        source = "test photos" if summary.scored_on == "test" else "photos, by cross-validation"
        yield (
            "Accuracy",
            f"{summary.last_accuracy:.1f}% on {summary.scored_images:,} {source} "
            f"(95% interval {low:.1f} to {high:.1f})",
        )
        if abs((balanced := summary.balanced_accuracy or 0) - summary.last_accuracy) > 0.05:
            yield "Balanced", f"{balanced:.1f}%, the mean over classes"
        worst = sorted(summary.class_accuracy.items(), key=lambda pair: pair[1])[:3]
        if hardest := [f"{name} {accuracy:.0f}%" for name, accuracy in worst if accuracy < 100]:
            yield "Hardest", ", ".join(hardest)
    if summary.promise:
        yield "Promise", summary.promise.describe()
    yield from (("Note", choice) for choice in summary.choices)


def describe_removal(removal: "models.Removal") -> str:
    parts = []
    if versions := removal.versions:
        parts.append(f"{counted(len(versions), 'version')} ({some(map(str, versions))})")
    if unfinished := removal.unfinished:
        changes = some(f"run {run}: {change}" for run, change in unfinished.items())
        parts.append(f"{counted(len(unfinished), 'unfinished change')} ({changes})")
    return " and ".join(parts)


def lesson_classes(cost: LessonCost) -> list[tuple[str, Sequence[str]]]:
    kinds = {"New": cost.new_classes, "More images of": cost.known_classes}
    return [(label, names) for label, names in kinds.items() if names]


def chain_figures(link: Link) -> list[str]:
    return [str(link.classes), *map(format_percent, (link.last_accuracy, link.balanced_accuracy))]


def share_done(history: RunHistory) -> float:
    """The progress of loading while a run loads, and of training afterwards."""
    loading = history.loading
    return loading.done / loading.total if loading and loading.total else history.progress


def describe_milestone(event: ev.Event, preset: Preset, run_id: str | None = None) -> str | None:
    match event:
        case ev.Started():
            where = f"{event.hardware}: {event.device}, {event.precision}, {event.threads} threads"
            return f"Run {run_id} on {where}" if run_id else f"On {where}"
        case ev.Noted():
            last_line = event.text.strip().rpartition("\n")[2]  # a traceback stays in the log
            return f"Warning: {event.text}" if event.about_results else last_line
        case ev.Evaluated() if is_distinct(Variant(event.model, event.finetuned), preset):
            accuracy = 100 * sum(event.correct) / sum(map(sum, event.confusion))
            tuned = ", after fine-tuning" if event.finetuned else ""
            return f"Task {event.task + 1}: {accuracy:.2f}% by the {event.model} model{tuned}"
    return None
