"""`birt-tui sweep`: its options. The work is in `sweep_actions`, which is imported on use."""

from typing import Annotated, Any

import typer

from birt_engine import Control, InputError
from birt_engine.studies import reports, sweeps
from birt_tui.commands.options import (
    JsonOption,
    PresetArgument,
    SetOption,
    parse_duration,
    read_overrides,
)
from birt_tui.commands.queue import DetachOption, JobsOption
from birt_tui.commands.report import SaveBestOption
from birt_tui.console.output import tell

FileOption = Annotated[
    str | None,
    typer.Option(
        "--file",
        "-f",
        metavar="PATH|NAME",
        help="A sweep file of named variants: yours, or a built-in one such as methods or noise.",
    ),
]
SeedsOption = Annotated[
    str | None,
    typer.Option(
        metavar="0,1,2", help="Or a range, as 0-4. [default: the file's, or the preset's]"
    ),
]
GridOption = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=A,B", help="Try each value of a preset key. May be repeated."),
]
NameOption = Annotated[
    str | None, typer.Option(help="The sweep's name. [default: derived from its definition]")
]
MaxTimeOption = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="Save and stop all runs before this time is up."),
]
DryRunOption = Annotated[
    bool, typer.Option("--dry-run", help="Validate, list the runs, and make none.")
]
SlurmOption = Annotated[bool, typer.Option("--slurm", help="Submit each run as a Slurm job.")]
PartitionOption = Annotated[str | None, typer.Option(metavar="NAME", help="Slurm: the partition.")]
GpusOption = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="Slurm: GPUs for each job. [default: 1]")
]
CpusOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Slurm: CPUs for each job. [default: 4]")
]
TimeLimitOption = Annotated[
    str | None,
    typer.Option(
        metavar="DURATION", help="Slurm: a job saves and is requeued by then. [default: 4h]"
    ),
]
SbatchOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE", help="Slurm: another sbatch option, as mem=16G. May be repeated."
    ),
]
WaitOption = Annotated[
    bool, typer.Option("--wait", help="Slurm: follow the jobs to their end. Ctrl+C cancels them.")
]
CancelOption = Annotated[
    bool, typer.Option("--cancel", help="Slurm: cancel this sweep's jobs, and submit none.")
]


def sweep(
    preset: PresetArgument,
    file: FileOption = None,
    seeds: SeedsOption = None,
    grid: GridOption = None,
    assignments: SetOption = None,
    name: NameOption = None,
    detach: DetachOption = False,
    jobs: JobsOption = None,
    max_time: MaxTimeOption = None,
    save_best: SaveBestOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    slurm: SlurmOption = False,
    partition: PartitionOption = None,
    gpus: GpusOption = None,
    cpus: CpusOption = None,
    time_limit: TimeLimitOption = None,
    sbatch: SbatchOption = None,
    wait: WaitOption = False,
    cancel: CancelOption = False,
) -> None:
    """Train a preset over seeds, a grid and named variants. Run it again to carry on."""
    from birt_tui.commands import sweep_actions

    control = Control(parse_duration(max_time) if max_time else None)
    seconds = None if time_limit is None else parse_duration(time_limit)
    asked = {
        "partition": partition,
        "gpus": gpus,
        "cpus": cpus,
        "seconds": seconds,
        "sbatch": sbatch,
    }
    given: dict[str, Any] = {key: value for key, value in asked.items() if value is not None}
    if not slurm and (given or wait or cancel):
        options = "--partition, --gpus, --cpus, --time-limit, --sbatch, --wait and --cancel"
        raise InputError("An option needs --slurm", f"{options} apply only to Slurm jobs.")
    if wait and detach:
        raise InputError("--wait and --detach are opposites", "Give one of them.")
    if slurm and max_time:
        raise InputError("--max-time is for local sweeps", "With --slurm, use --time-limit.")
    definition = sweeps.Definition() if file is None else sweeps.read_definition(file)
    definition = definition.extended(
        read_overrides(assignments),
        sweeps.parse_grid(grid or []),
        [] if seeds is None else sweeps.parse_seeds(seeds),
    )
    expanded = sweeps.expand(preset, definition, name, trains_here=not slurm)
    for warning in expanded.warnings:
        tell(f"Warning: {warning}")
    best_path = None if save_best is None else reports.winner_path(save_best)
    if best_path:
        reports.refuse_test_images(trial.preset for trial in expanded.trials)
    if dry_run:
        return sweep_actions.preview(expanded, as_json)
    if cancel:
        return sweep_actions.cancel_on_slurm(expanded, as_json)
    if slurm:
        resources = sweeps.Resources(at_once=jobs, **given)
        status = sweep_actions.train_on_slurm(expanded, resources, wait, as_json)
    else:
        runs = sweep_actions.create_runs(expanded)
        status = sweep_actions.train_here(expanded.name, runs, jobs, control, detach, as_json)
    if best_path:
        sweep_actions.save_best(expanded, best_path)
    raise typer.Exit(status)
