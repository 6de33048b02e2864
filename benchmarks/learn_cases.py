"""What `make bench-learn` measures. A case gives a table's row of figures for a seed."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple
from unittest.mock import patch

import birt_engine
from benchmarks.learn_script import NETWORKS, Script
from benchmarks.learn_sets import SETS, Photos, Split, linked

Figures = dict[str, float]

SHOTS = (3, 15, 50)
SCARCE, PLENTY = 3, 50
TITLES = {
    "shots": "Accuracy, by photos a class",
    "scarce": f"One class of {SCARCE} photos beside classes of {PLENTY}",
    "stated": f"The accuracy stated without a test split, at {PLENTY} photos a class",
    "whole": "All of train/, scored on all of test/",
    "time": "Seconds from nothing cached, to learn 15 photos a class and score the test photos",
}
_KINDS_OF_TRASH = ("cardboard", "glass", "metal", "paper", "plastic", "trash")


class Case(NamedTuple):
    table: str  # a key of TITLES
    set_name: str
    variant: str
    measure: Callable[[int], Figures]

    @property
    def label(self) -> str:
        return f"{self.set_name} {self.variant}".strip()


class Bench:
    def __init__(self, photos: Path, work: Path) -> None:
        self.photos, self.work = photos, work
        self.scripts = {n: Script(net, photos, work / "features") for n, net in NETWORKS.items()}
        self.split: Callable[[str], Split] = cache(lambda name: SETS[name](photos))

    def cases(self) -> Iterator[Case]:
        for name in SETS:
            for shots in SHOTS:
                yield Case("shots", name, str(shots), partial(self.shots, name, shots))
        for kind in _KINDS_OF_TRASH:
            yield Case("scarce", "trash", kind, partial(self.scarce, kind))
        for name in ("trash", "signs", "grocery"):
            yield Case("stated", name, "", partial(self.stated, name))
        yield Case("time", "trash", "", partial(self.time, "trash"))
        yield Case("whole", "grocery", "", self.whole_grocery)

    def shots(self, name: str, shots: int, seed: int) -> Figures:
        train, test = self._photos(name, shots, seed)
        theirs = {f"{n} script": each.score(train, test)[0] for n, each in self.scripts.items()}
        ours = self._score(train, test, seed)[0]
        return theirs | {
            "learn": ours,
            "ahead of SigLIP 2 by": ours - theirs["SigLIP 2 script"],
            "of the better by": ours - max(theirs.values()),
        }

    def scarce(self, kind: str, seed: int) -> Figures:
        train, test = self._photos("trash", PLENTY, seed)
        train[kind] = train[kind][:SCARCE]
        theirs, ours = self.scripts["SigLIP 2"].score(train, test), self._score(train, test, seed)
        return {
            "script, that class": theirs[1][kind],
            "learn, that class": ours[1][kind],
            "script, all": theirs[0],
            "learn, all": ours[0],
        }

    def stated(self, name: str, seed: int) -> Figures:
        train, test = self._photos(name, PLENTY, seed)
        with self._scratch() as folder:
            summary = birt_engine.learn(linked(train, folder / "train"), {"seed": seed})
            truth = birt_engine.evaluate(summary.id, linked(test, folder / "test")).accuracy
        stated = _accuracy(summary)
        return {"stated": stated, "on the test photos": truth, "too high by": stated - truth}

    def time(self, name: str, seed: int) -> Figures:
        """Each in a process of its own, so that loading counts."""
        with TemporaryDirectory(dir=self.work) as home:
            splits = zip(self._photos(name, 15, seed), ("train", "test"), strict=True)
            train, test = (str(linked(photos, Path(home, part))) for photos, part in splits)
            learn = ["birt_tui", "learn", train, "--test", test, "--headless"]
            commands = {"SigLIP 2 script": ["benchmarks.learn_script", train, test]}
            commands |= {"learn": learn, "learn --fast": [*learn, "--fast"]}
            seconds = {}
            for label, command in commands.items():
                environment = os.environ | {"BIRT_TUI_HOME": str(Path(home, label))}
                began, arguments = perf_counter(), [sys.executable, "-m", *command]
                subprocess.run(arguments, env=environment, check=True, capture_output=True)
                seconds[label] = perf_counter() - began
        return seconds

    def whole_grocery(self, seed: int) -> Figures:
        dataset = self.photos / "grocery/dataset"
        with self._scratch():
            summary = birt_engine.learn(dataset, {"seed": seed, "data.classes": "leaf"})
            return {
                "learn": _accuracy(summary),
                "calibration error": birt_engine.evaluate(summary.id).calibration_error,
                "MB of rows": summary.state_bytes / 1e6,
            }

    def _photos(self, name: str, shots: int, seed: int) -> tuple[Photos, Photos]:
        return self.split(name).draw(shots, seed), self.split(name).test

    def _score(self, train: Photos, test: Photos, seed: int) -> tuple[float, dict[str, float]]:
        """Of `learn`, as `Script.score` is of the script."""
        with self._scratch() as folder:
            taught, tested = linked(train, folder / "train"), linked(test, folder / "test")
            summary = birt_engine.learn(taught, {"seed": seed}, test=tested)
        return _accuracy(summary), summary.class_accuracy

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        """A folder that is also birt-tui's home for a while. Only its cache outlives it."""
        (self.work / "cache").mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self.work) as home, patch.dict(os.environ, BIRT_TUI_HOME=home):
            Path(home, "cache").symlink_to(self.work / "cache")
            yield Path(home)


def _accuracy(summary: birt_engine.RunSummary) -> float:
    if summary.last_accuracy is None:
        raise SystemExit(f"A run of learn ended as {summary.status}: {summary.cause}")
    return summary.last_accuracy
