"""The guard: the reasons why a new version must not replace its parent.

It asks two things. Did any class that the parent knew lose accuracy, on photos that both versions
answered? And do the lesson's labels contradict what the photos show? The second question catches a
wrong lesson that is too small to move a score. `benchmarks/guard.py` counts the guard's mistakes.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from birt_engine.common.text import counted, some

FEWEST_TO_JUDGE = 5  # photos of a class
_FEWEST_LOST = 4  # photos, as fewer may be chance
_STANDARD_ERRORS = 2
_ALLOWED_LOSS = 0.05  # of all the photos
_ALLOWED_LOSS_OF_A_CLASS = 0.1
_ALLOWED_LOSS_TO_A_NEW_CLASS = 1 / 3
_SURE = 0.8  # a probability
_FEWEST_CONTRADICTED = 4
_ALLOWED_CONTRADICTED = 0.4  # of the photos that a class is given


class PairedAnswer(NamedTuple):
    """What the parent and the new version make of one photo of a class that both have."""

    truth: str
    before: str | None  # None if that class is removed
    after: str


class TaughtPhoto(NamedTuple):
    """A photo that is new, or has a new label."""

    label: str
    parent_answer: str | None
    parent_confidence: float
    probe_answer: str  # of a linear model that was fitted to all the other photos, the lesson's too

    @property
    def is_contradicted(self) -> bool:
        """The parent is sure of another class, and the rest of the lesson does not change that."""
        is_doubted = self.parent_confidence >= _SURE and self.parent_answer != self.label
        return is_doubted and self.probe_answer != self.label


class Evidence(NamedTuple):
    classes: list[str]  # that both versions have
    answers: list[PairedAnswer]
    taught: list[TaughtPhoto]


def objections(evidence: Evidence) -> list[str]:
    return [*_contradictions(evidence), *_losses(evidence)]


def _contradictions(evidence: Evidence) -> Iterator[str]:
    by_label = defaultdict(list)
    for photo in evidence.taught:
        by_label[photo.label].append(photo)
    for label, photos in by_label.items():
        others = Counter(str(photo.parent_answer) for photo in photos if photo.is_contradicted)
        if others.total() >= max(_FEWEST_CONTRADICTED, _ALLOWED_CONTRADICTED * len(photos)):
            yield (
                f"{others.total():,} of the {len(photos):,} photos taught as {label} look "
                f"like {some(name for name, _ in others.most_common())}. Check their labels: an "
                "unsorted folder, or one with the wrong name, does that."
            )


def _losses(evidence: Evidence) -> Iterator[str]:
    by_class: dict[str, list[PairedAnswer]] = {name: [] for name in evidence.classes}
    for answer in evidence.answers:
        by_class[answer.truth].append(answer)
    if unjudged := [name for name, answers in by_class.items() if not answers]:
        yield (
            f"Nothing shows whether it still knows {some(unjudged)}. Give it test photos of "
            f"{'them' if unjudged[1:] else 'that class'}, with `birt-tui teach --test`."
        )
    # More classes are harder to tell apart. So a new class may take some photos from its
    # neighbours, if it is a class of its own: one that the probe recognises.
    labels = Counter(photo.label for photo in evidence.taught if photo.label not in by_class)
    recognised = Counter(p.label for p in evidence.taught if p.probe_answer == p.label)
    distinct = {name for name, n in labels.items() if n > 1 and 2 * recognised[name] >= n}
    falls = [
        f"{name} {_fall(answers)}"
        for name, answers in by_class.items()
        if _is_worse(answers, _ALLOWED_LOSS_OF_A_CLASS, distinct)
        or _is_worse(answers, _ALLOWED_LOSS_TO_A_NEW_CLASS)
    ]
    if _is_worse(evidence.answers, _ALLOWED_LOSS, distinct):
        yield f"The earlier classes fell {_fall(evidence.answers)}."
    if falls:
        yield f"{counted(len(falls), 'class')} fell by more than chance explains: {some(falls)}."


def _is_worse(
    answers: Sequence[PairedAnswer], allowed: float, excused: Collection[str] = ()
) -> bool:
    """McNemar's test: only the photos on which the two versions differ are evidence."""
    lost = sum(a.before == a.truth != a.after and a.after not in excused for a in answers)
    gained = sum(a.after == a.truth != a.before for a in answers)
    chance = _STANDARD_ERRORS * math.sqrt(lost + gained)
    return lost - gained >= max(_FEWEST_LOST, allowed * len(answers), chance)


def _fall(answers: Sequence[PairedAnswer]) -> str:
    before = sum(answer.before == answer.truth for answer in answers) / len(answers)
    after = sum(answer.after == answer.truth for answer in answers) / len(answers)
    return f"from {before:.1%} to {after:.1%} on {counted(len(answers), 'photo')}"
