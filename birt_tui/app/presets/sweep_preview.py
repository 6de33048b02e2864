"""Turns the sweep form's fields into a preview of the sweep, and into its runs."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from textual.content import Content
from textual.geometry import Size

from birt_engine.config import Draft, anchor_path
from birt_engine.runs import Run
from birt_engine.studies import sweeps
from birt_engine.studies.reports import Forecast, forecast_time, paced_runs
from birt_engine.training import plan_run
from birt_tui.app.presets.explanations import rough_time, time_basis
from birt_tui.app.themes import HEADING, MUTED, WARNING
from birt_tui.app.widgets.cells import joined, paragraphs, plural, text, wrapped

_LISTED = 100


class SweepRequest(NamedTuple):
    draft: Draft
    axes: list[str]
    seeds: str
    file: str
    name: str

    def expanded(self) -> sweeps.Sweep:
        """As `birt-tui sweep` would, so that either carries on what the other began."""
        draft = self.draft
        definition = sweeps.read_definition(self.file) if self.file else sweeps.Definition()
        settings = anchor_path(draft.values, Path.cwd()) | definition.shared
        definition = replace(definition, shared=settings | anchor_path(draft.changes, Path.cwd()))
        seeds = sweeps.parse_seeds(self.seeds) if self.seeds else []
        definition = definition.extended({}, sweeps.parse_grid(self.axes), seeds)
        return sweeps.expand(
            "digits", definition, self.name or None
        )  # each of its keys is replaced


class SweepPreview(NamedTuple):
    sweep: sweeps.Sweep
    seeds: int
    settled: int
    time: Forecast


def preview_sweep(request: SweepRequest) -> SweepPreview:
    sweep, earlier = request.expanded(), paced_runs()
    existing = sweeps.existing_runs(sweep.name)
    forecasts: dict[str, Forecast] = {}
    left = []
    for trial in sweep.trials:
        if (run := existing.get(trial.identity)) is None or sweeps.needs_training(run):
            alike = trial.preset.model_dump_json(exclude={"name", "seed"})
            if alike not in forecasts:
                forecasts[alike] = forecast_time(plan_run(trial.preset), earlier)
            left.append(forecasts[alike])
    encoding = sum({each.encoding_seconds for each in left})  # runs share what is encoded
    loading = max((each.loading_seconds for each in left), default=0.0)  # and what is loaded
    training = sum(each.seconds - each.encoding_seconds - each.loading_seconds for each in left)
    paced_by = max((each.runs for each in left), default=0)
    time = Forecast(loading + encoding + training, encoding, paced_by, loading)
    seeds = len({trial.preset.seed for trial in sweep.trials})
    return SweepPreview(sweep, seeds, len(sweep.trials) - len(left), time)


def draw_preview(preview: SweepPreview, size: Size) -> list[Content]:
    sweep, seeds, settled, time = preview
    runs = len(sweep.trials)
    count = (
        f"{plural(runs, 'run')}: {plural(runs // seeds, 'experiment')} × {plural(seeds, 'seed')}"
    )
    done = text(f"{settled:,} done already" * bool(settled))
    left = text(rough_time(time.seconds) * bool(time.seconds), "bold")
    lines = wrapped(joined([text(count, HEADING), done, left]), size.width)
    lines += paragraphs(time_basis(time) * bool(time.seconds), size.width, MUTED)
    lines += paragraphs("\n".join(sweep.warnings), size.width, WARNING)
    names = [f"Sweep {sweep.name}", *(f"  {t.preset.name}" for t in sweep.trials[:_LISTED])]
    names += [f"  and {runs - _LISTED:,} more"] * (runs > _LISTED)
    return lines + paragraphs("\n".join(names), size.width, MUTED)


def create_sweep_runs(request: SweepRequest) -> tuple[str, list[Run], list[Run]]:
    """The sweep's name, its runs, and those among them that are to be trained here."""
    sweep = request.expanded()
    with sweeps.sweep_lock(sweep.name):
        runs = [member.run for member in sweeps.create_members(sweep)]
        untrained = [run for run in runs if sweeps.needs_training(run) and not run.is_live]
        sweeps.enqueue(untrained)
    return sweep.name, runs, untrained
