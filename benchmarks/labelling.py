"""What the ranking of `sort` saves: `python -m benchmarks.labelling FOLDER`.

FOLDER holds the sets as `benchmarks.learn_sets` expects them. Their own labels play the user.
"""

import argparse
import json
import os
import random
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import birt_engine
from benchmarks.learn_sets import POOL, SETS, Photos, Split
from birt_engine.common import no_progress
from birt_engine.inference import SortedPhoto
from birt_engine.inference.sorting.folder import sort_files
from birt_engine.models import ChangePlan, Photo, plan_teaching
from birt_engine.models.change import Change
from birt_engine.models.settings import first_preset
from birt_engine.runs.image_record import Role
from birt_engine.runs.model_file import new_model_name

SEEDS = (0, 1, 2)
FIRST_PHOTOS = 5  # of each class that is not missing
RANKED_SHARES = (0.2, 0.4, 0.6)  # of the budget, with a lesson after each
RANDOM_SHARES = (0.2, 0.6, 1.0)
TOP = 100
SETTINGS: dict[str, Any] = {
    "data.resize": "squeeze"
}  # so that every model reads the same encoded rows

Result = dict[str, Any]


class Trial(NamedTuple):
    missing: int  # classes that the first model lacks
    pool: int  # unlabelled photos
    budget: int  # labels
    used: float  # the share of each class's spare photos that are drawn from


TRIALS = {"trash": Trial(2, 600, 300, 0.55), "grocery": Trial(10, 1200, 600, 1.0)}


def _labelled(files: Iterable[Path], role: Role = "train") -> list[Photo]:
    """Read where they lie, so that each is decoded once for all the seeds."""
    return [Photo(str(file), file.parent.name, role) for file in files]


def _learn(train: Sequence[Path], test: Iterable[Path]) -> birt_engine.RunSummary:
    name, photos = new_model_name(None, "labelling"), _labelled(train) + _labelled(test, "test")
    change = Change(is_first=True, photos=photos, settings=SETTINGS)
    plan = ChangePlan(name, None, first_preset(name, train[0].parent, SETTINGS), change)
    return birt_engine.resume(plan.make_run())


def _teach(model: str, files: Iterable[Path], will_rank: bool) -> birt_engine.RunSummary:
    """Calibrating takes a second fit and changes no answer, so only a ranking waits for it."""
    uncalibrated = mock.patch("birt_engine.models.validation._has_outgrown", return_value=False)
    with nullcontext() if will_rank else uncalibrated:
        plan = plan_teaching(model, photos=_labelled(files), force=True)
        return birt_engine.resume(plan.make_run())


def _sort(model: str, files: Iterable[Path]) -> list[SortedPhoto]:
    return sort_files(birt_engine.load_predictor(model), list(map(str, files)), None, no_progress)


def _flat(photos: Photos, without: Sequence[str] = ()) -> list[Path]:
    return [photo for name, each in photos.items() if name not in without for photo in each]


def _accuracy(summary: birt_engine.RunSummary, tested: int) -> float:
    """A test photo of a class that the model still lacks counts as wrong."""
    scored = birt_engine.evaluate(summary.id).verdicts
    return 100 * sum(verdict.truth == verdict.predicted for verdict in scored) / tested


def curves(split: Split, trial: Trial, seed: int) -> Result:
    """Accuracy by the number of labels, for the ranking and for chance."""
    rng = random.Random(seed)
    missing, first, rest = (
        rng.sample(sorted(split.spare), trial.missing),
        list[Path](),
        list[Path](),
    )
    for name, photos in split.spare.items():
        shuffled, count = rng.sample(photos, len(photos)), FIRST_PHOTOS * (name not in missing)
        first, rest = first + shuffled[:count], rest + shuffled[count:]
    pool, tested = rng.sample(rest, trial.pool), len(_flat(split.test))
    start = _learn(first, _flat(split.test))
    model, result = str(start.model), {}
    for way, shares in (("ranked", RANKED_SHARES), ("random", RANDOM_SHARES)):
        birt_engine.use_version(model, 1)
        curve, labels = {0: _accuracy(start, tested)}, 0
        for share in shares:
            count = round(share * trial.budget)
            if way == "ranked":  # those that it has been taught come last
                picked = [Path(photo.path) for photo in _sort(model, pool)[: count - labels]]
            else:
                picked = pool[labels:count]
            summary = _teach(model, picked, way == "ranked" and share != shares[-1])
            curve[count], labels = _accuracy(summary, tested), count
        result[way] = curve
    return result


def new_kinds(split: Split, folder: Sequence[Path], untaught: int, seed: int) -> Result:
    """How a model of all the other classes ranks and groups the photos of untaught ones."""
    missing = random.Random(seed).sample(sorted(split.spare), untaught)
    model = _learn(_flat(split.spare, missing), _flat(split.test, missing)).model
    photos = _sort(str(model), folder)
    classes, groups = [Path(photo.path).parent.name for photo in photos], defaultdict(list)
    for photo, name in zip(photos, classes, strict=True):
        if photo.group:
            groups[photo.group].append(name)
    of_new = [each for each in groups.values() if statistics.mode(each) in missing]
    counts = sorted((each.count(name := statistics.mode(each)), name) for each in of_new)
    largest, own = {name: count for count, name in counts}, sum(count for count, _ in counts)
    return {
        "photos": len(photos),
        "new": (new := sum(name in missing for name in classes)),
        "new at the top": sum(name in missing for name in classes[:TOP]),
        "classes found": len(largest),
        "% in a class's largest group": round(100 * sum(largest.values()) / new),
        "groups of a found class": round(len(of_new) / max(len(largest), 1), 1),
        "% of those groups that is of the class": round(100 * own / max(sum(map(len, of_new)), 1)),
        "in other groups": sum(map(len, groups.values())) - sum(map(len, of_new)),
    }


def draw(results: Sequence[Result], file: Path) -> None:
    from matplotlib.figure import Figure

    from birt_engine.studies.reports.plot_style import figure_style

    with figure_style():
        figure = Figure(figsize=(7, 2.8))
        for axes, name in zip(figure.subplots(1, len(TRIALS)), TRIALS, strict=True):
            for way in ("ranked", "random"):
                seeds = [each[way] for each in results if each["set"] == name and way in each]
                labels = list(map(int, seeds[0]))
                values = list(zip(*(curve.values() for curve in seeds), strict=True))
                means = list(map(statistics.mean, values))
                axes.plot(labels, means, "o-", label=way, markersize=3)
                axes.fill_between(labels, [*map(min, values)], [*map(max, values)], alpha=0.15)
                print(name, way, {n: round(mean, 1) for n, mean in zip(labels, means, strict=True)})
            axes.axhline(means[-1], color="grey", linestyle=":", linewidth=0.8)
            axes.set(title=name, xlabel="Labels given", ylabel="Test accuracy (%)")
            axes.legend(loc="lower right")
        figure.savefig(file)


def measure(root: Path, name: str, part: str, seed: int) -> Result:
    trial, whole = TRIALS[name], SETS[name](root)
    spare = {n: photos[: round(trial.used * len(photos))] for n, photos in whole.spare.items()}
    split = Split(whole.test, spare)
    if part == "curves":
        return curves(split, trial, seed)
    # A model's own test photos are never asked about, so none of them may be in the folder.
    if name == "trash":
        apart = Split(
            {n: p[50:POOL] for n, p in whole.spare.items()},
            {n: p[:50] for n, p in whole.spare.items()},
        )
        return new_kinds(apart, _flat(split.test), 1, seed)
    apart = Split({n: photos[:3] for n, photos in split.test.items()}, spare)
    folder = sorted({*root.glob("grocery/dataset/test/**/*.jpg")} - {*_flat(apart.test)})
    return new_kinds(apart, folder, trial.missing, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--sets", nargs="*", default=list(TRIALS))
    parser.add_argument("--parts", nargs="*", default=["curves", "new-kinds"])
    parser.add_argument("--seeds", nargs="*", type=int, default=SEEDS)
    parser.add_argument("--cache", type=Path, help="a cache folder to keep using")
    parser.add_argument("--figure", type=Path, help="where to draw the curves of both sets")
    arguments, results = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as home:
        os.environ["BIRT_TUI_HOME"] = home
        if arguments.cache:
            Path(home, "cache").symlink_to(arguments.cache.resolve())
        for part, name, seed in product(arguments.parts, arguments.sets, arguments.seeds):
            result = measure(arguments.root.resolve(), name, part, seed)
            results.append({"set": name, "seed": seed} | result)
            print(json.dumps(results[-1]), flush=True)
    if arguments.figure:
        draw(results, arguments.figure)


if __name__ == "__main__":
    main()
