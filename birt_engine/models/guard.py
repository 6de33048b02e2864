"""The guard."""

from typing import NamedTuple

FEWEST_TO_JUDGE = 5


class PairedAnswer(NamedTuple):
    truth: str
    before: str | None
    after: str


class TaughtPhoto(NamedTuple):
    label: str
    parent_answer: str | None
    parent_confidence: float
    probe_answer: str


class Evidence(NamedTuple):
    classes: list[str]
    answers: list[PairedAnswer]
    taught: list[TaughtPhoto]


def objections(evidence: Evidence) -> list[str]:
    lost = sum((a.before == a.truth) - (a.after == a.truth) for a in evidence.answers)
    if lost < max(4, 0.08 * len(evidence.answers)):
        return []
    return ["The earlier classes fell. An unsorted folder taught as one class often does that."]
