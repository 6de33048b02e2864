"""`learn` beside the scripts that a user could write: `make bench-learn PHOTOS=FOLDER`.

FOLDER holds six clones from GitHub, under these names:

    grocery   marcusklasson/GroceryStoreDataset
    trash     congduytran12/Trash-Classification-
    signs     ardamavi/Sign-Language-Digits-Dataset
    tiles     abin24/Magnetic-tile-defect-datasets.
    pacs      MachineLearning2020/Homework3-PACS
    steel     siddhartamukherjee/NEU-DET-Steel-Surface-Defect-Detection

Each result is saved as it comes, so a benchmark that was stopped goes on where it was.
"""

import json
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from rich.table import Table

from benchmarks.learn_cases import TITLES, Bench, Case, Figures
from benchmarks.learn_sets import SETS
from birt_tui.console.output import show
from birt_tui.console.tables import table


def parse_arguments() -> Namespace:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, metavar="FOLDER")
    parser.add_argument("--work", type=Path, default="build/bench-learn", help="caches and results")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=[*SETS])
    parser.add_argument("--tables", nargs="+", choices=TITLES, default=[*TITLES])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--again", action="store_true", help="replace the saved results")
    arguments = parser.parse_args()
    if missing := [name for name in arguments.sets if not (arguments.photos / name).is_dir()]:
        parser.error(f"{arguments.photos} lacks {', '.join(missing)}. --help lists the clones.")
    return arguments


def figures_of(case: Case, seed: int, work: Path, again: bool) -> Figures:
    file = work / "results" / f"{case.table} {case.label} {seed}.json".replace(" ", "-")
    if again or not file.exists():
        measured = json.dumps(case.measure(seed))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(measured)
        print(f"{case.table}: {case.label}, seed {seed}: {measured}", flush=True)
    figures: Figures = json.loads(file.read_text())
    return figures


def table_of(title: str, by_row: Mapping[str, Sequence[Figures]]) -> Table:
    """Each cell is the mean over the seeds, with their least and greatest."""
    columns = [*next(iter(by_row.values()))[0]]
    rows = [
        [label, *(_mean_and_range([seed[column] for seed in seeds]) for column in columns)]
        for label, seeds in by_row.items()
    ]
    if len(rows) > 1:
        every = [seed for seeds in by_row.values() for seed in seeds]
        rows.append(["mean", *(f"{fmean(s[column] for s in every):.1f}" for column in columns)])
    return table(["", *columns], rows, title)


def _mean_and_range(values: Sequence[float]) -> str:
    return f"{fmean(values):.1f}" + f" ({min(values):.1f} to {max(values):.1f})" * (len(values) > 1)


def main() -> None:
    chosen = parse_arguments()
    bench = Bench(chosen.photos.absolute(), chosen.work.absolute())
    for name in chosen.tables:
        by_row = {
            case.label: [figures_of(case, seed, bench.work, chosen.again) for seed in chosen.seeds]
            for case in bench.cases()
            if case.table == name and case.set_name in chosen.sets
        }
        if by_row:
            show(table_of(TITLES[name], by_row))


if __name__ == "__main__":
    main()
