"""`birt-tui sweep`."""

from typing import Annotated

import typer

from birt_engine import Control
from birt_engine.preset.loading import parse_assignments
from birt_tui.commands.options import JsonOption, PresetArgument, SetOption, parse_duration
from birt_tui.console.output import AFTER_SIGNAL, FAILED_RUN, show, show_json, tell
from birt_tui.console.tables import runs_table
from birt_tui.signals import stopping_on_signals


def sweep(
    preset: PresetArgument,
    file: Annotated[
        str | None,
        typer.Option(
            "--file", "-f", metavar="PATH|methods|noise", help="A sweep file of named variants."
        ),
    ] = None,
    seeds: Annotated[str | None, typer.Option(metavar="0,1,2")] = None,
    grid: Annotated[list[str] | None, typer.Option(metavar="KEY=A,B")] = None,
    assignments: SetOption = None,
    name: Annotated[str | None, typer.Option()] = None,
    jobs: Annotated[int | None, typer.Option(min=1, max=1024)] = None,
    max_time: Annotated[str | None, typer.Option(metavar="DURATION")] = None,
    as_json: JsonOption = False,
) -> None:
    """Train a preset over seeds, a grid and named variants. Run it again to carry on."""
    from birt_engine.sweeps.definition import Definition, parse_grid, parse_seeds, read_definition
    from birt_engine.sweeps.enrolment import directing, enrol, summaries_of
    from birt_engine.sweeps.expansion import expand
    from birt_engine.sweeps.local import train_locally
    from birt_engine.sweeps.slots import find_gpus, worker_environments
    from birt_tui.console.sweep_progress import SweepProgress, tally
    from birt_tui.sweep_worker import WORKER_COMMAND

    control = Control(parse_duration(max_time) if max_time else None)
    definition = (Definition() if file is None else read_definition(file)).extended(
        parse_assignments(assignments or []),
        parse_grid(grid or []),
        [] if seeds is None else parse_seeds(seeds),
    )
    expanded = expand(preset, definition, name)
    for warning in expanded.warnings:
        tell(f"Warning: {warning}")
    gpus = find_gpus({trial.preset.runtime.device for trial in expanded.trials})
    with stopping_on_signals(control.stop) as signals, directing(expanded.name):
        members = enrol(expanded)
        runs = [member.run for member in members]
        tell(f"Sweep {expanded.name}: {tally(summaries_of(runs))}")
        with SweepProgress(runs) as progress:
            train_locally(
                members, WORKER_COMMAND, worker_environments(jobs, gpus), control, progress.poll
            )
    summaries = summaries_of(runs)
    tell(f"Sweep {expanded.name}: {tally(summaries)}")
    if as_json:
        show_json(summaries)
    else:
        show(runs_table(summaries))
    if signals:
        raise typer.Exit(AFTER_SIGNAL + signals[0])
    if any(summary.status in ("failed", "diverged", "interrupted") for summary in summaries):
        raise typer.Exit(FAILED_RUN)
