"""`birt-tui report` and `birt-tui runs compare`."""

import shlex
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from birt_engine import InputError
from birt_engine.studies import reports
from birt_tui.commands import completion
from birt_tui.commands.options import JsonOption
from birt_tui.console.output import show_text, tell
from birt_tui.report_request import ReportRequest


class TableFormat(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    CSV = "csv"
    LATEX = "latex"
    JSON = "json"


class FigureFormat(StrEnum):
    PNG = "png"
    SVG = "svg"
    PDF = "pdf"


_REFERENCES = (
    "Sweeps' names, runs' names or ids, prefixes of those, run folders, or folders that hold run "
    "folders."
)
FormatOption = Annotated[
    TableFormat, typer.Option("--format", case_sensitive=False, help="What to print.")
]
MetricsOption = Annotated[
    str | None,
    typer.Option(
        metavar="A,B",
        help="The columns, among last_accuracy, average_accuracy, forgetting, backward_transfer, "
        "task_incremental_accuracy and task_mean_accuracy, which may end in _before_finetune, "
        "and balanced_accuracy, anytime_accuracy and a method's own metrics.",
    ),
]
AgainstOption = Annotated[
    str | None,
    typer.Option(
        metavar="ROW",
        help="Add each row's difference from this one, paired by seed, with its 95% interval. "
        "Give its label, its method or its number.",
    ),
]
LabelOption = Annotated[
    list[str] | None,
    typer.Option(
        "--label",
        metavar="ROW=TEXT",
        help='Give a row another label, as in er="Experience replay". May be repeated.',
    ),
]
EachSeedOption = Annotated[bool, typer.Option("--each-seed", help="Add each seed's figures.")]
OutOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER", help="Also write the tables, the figures and report.html there."
    ),
]
FiguresOption = Annotated[
    list[FigureFormat] | None,
    typer.Option(case_sensitive=False, help="With --out, only this format. May be repeated."),
]
SaveBestOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE.toml",
        help="Write the settings that did best on the validation images as a preset.",
    ),
]


def _reporting(by_seeds: bool, metavar: str) -> Callable[..., None]:
    """The two commands differ only in whether seeds share a row."""

    def command(
        references: Annotated[
            list[str],
            typer.Argument(
                metavar=metavar, help=_REFERENCES, autocompletion=completion.sweeps_and_runs
            ),
        ],
        table_format: FormatOption = TableFormat.TABLE,
        metrics: MetricsOption = None,
        against: AgainstOption = None,
        labels: LabelOption = None,
        each_seed: EachSeedOption = False,
        out: OutOption = None,
        figures: FiguresOption = None,
        save_best: SaveBestOption = None,
        as_json: JsonOption = False,
    ) -> None:
        if figures and not out:
            raise InputError("The figures need a folder", "Add --out FOLDER.")
        formats = [each.value for each in figures or []]
        request = ReportRequest(
            references, by_seeds, metrics, against, labels or [], each_seed, formats
        )
        made, measures = request.build()
        if save_best is not None:
            winner = reports.choose_winner(made, measures[0] if metrics else "last_accuracy")
            save_winner(winner, reports.winner_path(save_best))
        if out:
            names = request.write(out, made, measures)
            tell(f"Wrote to {out}: {', '.join(names)}")
        _show(made, TableFormat.JSON if as_json else table_format, measures)

    return command


def save_winner(winner: "reports.Winner", path: Path) -> None:
    reports.write_winner(winner, path)
    tell(winner.reason)
    tell(f"Score it on the test images with: birt-tui run {shlex.quote(str(path))}")


def _show(made: "reports.Report", table_format: TableFormat, measures: list[str]) -> None:
    from birt_tui.console.report_table import show_report

    if table_format is TableFormat.TABLE:
        show_report(made, measures)
        return
    show_text(reports.render(made, table_format, measures))
    if not sys.stdout.isatty():  # they have gone into a file, perhaps unread
        for warning in made.warnings:
            tell(f"Warning: {warning}")


report = _reporting(by_seeds=True, metavar="(SWEEP | RUN)...")
report.__doc__ = "Make a study's table and figures, with each experiment's mean over its seeds."
compare = _reporting(by_seeds=False, metavar="RUN...")
compare.__doc__ = "Make a table and figures of single runs, with the settings in which they differ."
