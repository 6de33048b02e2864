"""When BiRT wins, and by which parts: `python -m benchmarks.birt_study map|parts [OPTION]...`.

It trains that sweep file on `cifar100-compact`, or carries on with it, and prints its table. The
options go to `birt-tui sweep`, as in `--set data.path=FOLDER`.
"""

import argparse
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

import birt_engine
from birt_engine.studies.reports import report_by_settings, select
from birt_engine.studies.reports.measures import estimate
from birt_engine.studies.reports.plot_style import figure_style
from birt_engine.studies.reports.rows import Report, Row, find_row, paired_difference

LAST = "last_accuracy"
CORRUPTED = ("no noise", "all noises", "the authors' noises")  # each run takes a minute more
Cells = Mapping[str, Mapping[str, Row]]  # by memory and tasks, and then by method


def _trained(sweep: str, options: Sequence[str]) -> Report:
    command = ["sweep", "cifar100-compact", "--file", sweep, "--name", sweep, *options]
    subprocess.run([sys.executable, "-m", "birt_tui", *command], check=True, stdout=sys.stderr)
    return report_by_settings(select([sweep]))


def _spread(values: Iterable[float | None]) -> str:
    found = estimate([value for value in values if value is not None])
    assert found, "a finished sweep has every figure"
    return f"{found.mean:.1f}" + ("" if found.std is None else f" ± {found.std:.1f}")


def _difference(row: Row, reference: Row) -> str:
    if row is reference:
        return ""
    _, mean, low, high, _ = paired_difference(row, reference, LAST)
    text = f"{mean:+.1f}" + ("" if low is None else f" ({low:+.1f} to {high:+.1f})")
    return text.replace("-", "−")


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for cells in [headings, [":--"] + ["--:"] * (len(headings) - 1), *rows]:
        print(f"| {' | '.join(cells)} |")


def _by_cell(rows: Iterable[Row]) -> Cells:
    cells: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        cell, _, method = str(row.variant).partition(": ")
        cells[cell][method] = row
    return cells


def _print_map(cells: Cells) -> None:
    _print_table(
        ["Memory and tasks", "Method", "Last", "Difference from BiRT", "Forgetting"],
        [
            [
                cell if method == "birt" else "",
                method,
                _spread(row.values(LAST)),
                _difference(row, rows["birt"]),
                _spread(row.values("forgetting")),
            ]
            for cell, rows in cells.items()
            for method, row in rows.items()
        ],
    )


def _draw_map(cells: Cells, file: Path) -> None:
    with figure_style():
        figure = Figure(figsize=(6.4, 3))
        axes, methods = figure.subplots(), list(next(iter(cells.values())))
        for index, (method, marker) in enumerate(zip(methods, "osD^", strict=True)):
            found = [e for rows in cells.values() if (e := rows[method].estimate(LAST))]
            places = [place + 0.12 * (index - 1.5) for place in range(len(found))]
            deviations = [each.std or 0 for each in found]
            means = [each.mean for each in found]
            axes.errorbar(places, means, deviations, fmt=marker, capsize=3, label=method)
        axes.set_xticks(range(len(cells)), [cell.replace(", ", "\n") for cell in cells])
        axes.set(ylabel="Last accuracy on CIFAR-100 (%)")
        axes.grid(axis="y", alpha=0.3)
        figure.legend(loc="outside right center", title="Mean ± std. deviation")
        figure.savefig(file)


def _corrupted_accuracy(run: str) -> float:
    """The mean over the corruptions."""
    by_kind = birt_engine.evaluate(run, corruptions=True).corruptions or {}
    return fmean(accuracy for kind, accuracy in by_kind.items() if kind != "none")


def _print_parts(report: Report) -> None:
    reference = find_row(report, "no noise")
    _print_table(
        ["Variant", "Last", "Difference from `no noise`", "Under corruptions"],
        [
            [
                str(row.variant),
                _spread(row.values(LAST)),
                _difference(row, reference),
                _spread(_corrupted_accuracy(summary.id) for summary in row.summaries)
                if row.variant in CORRUPTED
                else "",
            ]
            for row in report.rows
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("sweep", choices=["map", "parts"])
    parser.add_argument("--figure", type=Path, help="where to draw the map")
    arguments, options = parser.parse_known_args()
    report = _trained(arguments.sweep, options)
    if arguments.sweep == "parts":
        _print_parts(report)
        return
    _print_map(cells := _by_cell(report.rows))
    if arguments.figure:
        _draw_map(cells, arguments.figure)


if __name__ == "__main__":
    main()
