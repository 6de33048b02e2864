"""A model's answer for each of some labelled images, and every figure that follows from them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from birt_engine.common.text import format_percent
from birt_engine.runs.events import Message
from birt_engine.runs.intervals import wilson_interval
from birt_engine.runs.promise import Promise, doubtful_below

CALIBRATION_BINS = 15


class Verdict(NamedTuple):
    file: Message | None
    truth: str
    predicted: str
    confidence: float  # the predicted class's probability
    unknown: bool | None  # None where the run has no threshold

    @property
    def is_right(self) -> bool:
        return self.truth == self.predicted


class Confusion(NamedTuple):
    truth: str
    predicted: str
    verdicts: list[Verdict]


class Bin(NamedTuple):
    images: int
    confidence: float
    accuracy: float


class ClassFigures(NamedTuple):
    """The shares are percentages of the class's images, but for precision."""

    name: str
    images: int
    recall: float
    precision: float | None  # None if no image was given this class
    doubtful: float
    unknown: float | None


def _percent(flags: list[bool]) -> float:
    return 100 * sum(flags) / len(flags)


def _unknown(verdicts: Iterable[Verdict]) -> float | None:
    flags = [verdict.unknown for verdict in verdicts if verdict.unknown is not None]
    return _percent(flags) if flags else None


class Assessment(BaseModel):
    """Figures are percentages, and cover the images of the classes that the model knows."""

    model_config = ConfigDict(defer_build=True)

    class_names: list[str]
    verdicts: list[Verdict]
    source: Message  # which images these are
    corruptions: dict[str, float] = {}  # accuracy by corruption, with "none" on the same images
    warnings: list[Message] = []
    trained_on: int | None = None  # how many of the images; None where the run cannot know
    digests: list[str] = []  # of each verdict's image, in a run's own evaluation
    promise: Promise | None = None  # the model's, which says what answers are doubtful

    @cached_property
    def by_class(self) -> dict[str, list[Verdict]]:
        """In the order of learning, without the classes that have no image."""
        groups = defaultdict(list)
        for verdict in self.verdicts:
            groups[verdict.truth].append(verdict)
        return {name: groups[name] for name in self.class_names if name in groups}

    @cached_property
    def counted(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.truth in self.by_class]

    @property
    def accuracy(self) -> float:
        return _percent([verdict.is_right for verdict in self.counted])

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        return wilson_interval(sum(v.is_right for v in self.counted), len(self.counted))

    @property
    def class_accuracy(self) -> dict[str, float]:
        return {name: _percent([v.is_right for v in own]) for name, own in self.by_class.items()}

    @property
    def balanced_accuracy(self) -> float:
        return fmean(self.class_accuracy.values())

    @property
    def confusion(self) -> dict[str, dict[str, int]]:
        """From the true name to the predicted name to a count, without the zeros."""
        return {n: dict(Counter(v.predicted for v in own)) for n, own in self.by_class.items()}

    @property
    def confusions(self) -> list[Confusion]:
        """The mistakes, the commonest first, each with its surest images first."""
        pairs = defaultdict(list)
        for verdict in sorted(self.counted, key=lambda verdict: -verdict.confidence):
            if not verdict.is_right:
                pairs[verdict.truth, verdict.predicted].append(verdict)
        found = [Confusion(*pair, verdicts) for pair, verdicts in pairs.items()]
        return sorted(found, key=lambda confusion: -len(confusion.verdicts))

    @property
    def calibration(self) -> list[Bin]:
        """Equally wide bins of confidence, without the empty ones."""
        bins = defaultdict(list)
        for v in self.counted:
            bins[min(int(v.confidence * CALIBRATION_BINS), CALIBRATION_BINS - 1)].append(v)
        return [
            Bin(
                len(own),
                100 * fmean(v.confidence for v in own),
                _percent([v.is_right for v in own]),
            )
            for _, own in sorted(bins.items())
        ]

    @property
    def calibration_error(self) -> float:
        """The mean gap between confidence and accuracy, in points (Guo and others, 2017)."""
        bins = self.calibration
        return fmean([abs(b.confidence - b.accuracy) for b in bins], [b.images for b in bins])

    def flagged(self, of_known_classes: bool = True) -> float | None:
        """The share called unknown, among the images of the model's classes or of others."""
        return _unknown(v for v in self.verdicts if (v.truth in self.by_class) == of_known_classes)

    def is_doubtful(self, verdict: Verdict) -> bool:
        return bool(verdict.unknown) or verdict.confidence < doubtful_below(self.promise)

    @property
    def doubtful(self) -> float:
        return _percent([self.is_doubtful(verdict) for verdict in self.counted])

    @property
    def answered_error(self) -> float | None:
        """The share of the answers that are not doubtful which are wrong."""
        wrong = [not v.is_right for v in self.counted if not self.is_doubtful(v)]
        return _percent(wrong) if wrong else None

    @property
    def class_figures(self) -> list[ClassFigures]:
        given = Counter(verdict.predicted for verdict in self.counted)
        figures = []
        for name, own in self.by_class.items():
            right = sum(verdict.is_right for verdict in own)
            precision = 100 * right / given[name] if given[name] else None
            doubtful = _percent([self.is_doubtful(verdict) for verdict in own])
            recall = 100 * right / len(own)
            figures.append(ClassFigures(name, len(own), recall, precision, doubtful, _unknown(own)))
        return figures

    def class_table(self) -> tuple[list[str], list[list[str]]]:
        """Its headings and its rows, with the lowest recall first."""
        worst_first = sorted(self.class_figures, key=lambda each: each.recall)
        rows = [[c.name, f"{c.images:,}", *map(format_percent, c[2:])] for c in worst_first]
        return ["Class", *map(str.capitalize, ClassFigures._fields[1:])], rows

    def headline(self) -> Iterator[tuple[str, str]]:
        """The main figures in words, for the terminal and for the report."""
        low, high = self.accuracy_interval
        yield "Images", f"{len(self.counted):,}: {self.source}"
        yield "Accuracy", f"{self.accuracy:.2f}% (95% interval: {low:.1f} to {high:.1f})"
        yield "Balanced", f"{self.balanced_accuracy:.2f}%, the mean over classes"
        yield "Calibration", f"confidence is {self.calibration_error:.2f} points off the accuracy"
        error = self.answered_error
        others = "" if error is None else f", and {error:.2f}% of the others are wrong"
        yield "Doubtful", f"{self.doubtful:.2f}% of the answers{others}"
        for of_known, whose in ((True, "these images"), (False, "the images of other classes")):
            if (share := self.flagged(of_known)) is not None:
                yield "Called unknown", f"{share:.2f}% of {whose}"
        if self.promise:
            yield "Promise", self.promise.describe()

    def figures(self) -> dict[str, Any]:
        """The JSON of `birt-tui evaluate`."""
        classes = self.class_figures
        return {
            "source": self.source,
            "images": len(self.counted),
            "trained_on": self.trained_on,
            "accuracy": self.accuracy,
            "accuracy_interval": self.accuracy_interval,
            "balanced_accuracy": self.balanced_accuracy,
            "class_accuracy": self.class_accuracy,
            "class_precision": {each.name: each.precision for each in classes},
            "class_doubtful": {each.name: each.doubtful for each in classes},
            "class_flagged_unknown": {each.name: each.unknown for each in classes},
            "confusion": self.confusion,
            "confusions": [
                {"true": truth, "predicted": predicted, "files": [v.file for v in verdicts]}
                for truth, predicted, verdicts in self.confusions
            ],
            "calibration_error": self.calibration_error,
            "calibration": [each._asdict() for each in self.calibration],
            "flagged_unknown": self.flagged(),
            "flagged_unknown_of_other_classes": self.flagged(of_known_classes=False),
            "doubtful": self.doubtful,
            "answered_error": self.answered_error,
            "promise": self.promise and self.promise.model_dump(),
            "corruptions": self.corruptions,
            "warnings": self.warnings,
        }
