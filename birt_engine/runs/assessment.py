"""A model's answer for each of some labelled images, and every figure that follows from them."""

from collections import Counter, defaultdict
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from birt_engine.runs.events import Message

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


def _percent(flags: list[bool]) -> float:
    return 100 * sum(flags) / len(flags)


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
        own = (v for v in self.verdicts if (v.truth in self.by_class) == of_known_classes)
        flags = [verdict.unknown for verdict in own if verdict.unknown is not None]
        return _percent(flags) if flags else None

    def figures(self) -> dict[str, Any]:
        """The JSON of `birt-tui evaluate`."""
        return {
            "source": self.source,
            "images": len(self.counted),
            "trained_on": self.trained_on,
            "accuracy": self.accuracy,
            "balanced_accuracy": self.balanced_accuracy,
            "class_accuracy": self.class_accuracy,
            "confusion": self.confusion,
            "confusions": [
                {"true": truth, "predicted": predicted, "files": [v.file for v in verdicts]}
                for truth, predicted, verdicts in self.confusions
            ],
            "calibration_error": self.calibration_error,
            "calibration": [each._asdict() for each in self.calibration],
            "flagged_unknown": self.flagged(),
            "flagged_unknown_of_other_classes": self.flagged(of_known_classes=False),
            "corruptions": self.corruptions,
            "warnings": self.warnings,
        }
