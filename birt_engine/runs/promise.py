"""Which answers are doubtful, and the promise of an error rate for all the others.

The promise follows Learn then Test (Angelopoulos and others, 2021). Photos that the fit did not see
are ranked by confidence. Ever lower thresholds are each given an exact binomial test, and the last
one before the first failure is taken. Tests in a fixed order need no correction for their number.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, count, takewhile
from typing import NamedTuple, Self

from pydantic import BaseModel, ConfigDict

CONFIDENCE = 0.9
DOUBTFUL_BELOW = 0.8  # the probability under which an answer is doubtful, without a promise
_NAMED_CLASSES = 12
_MOST_MISTAKES = 1000  # that an estimate of the photos needed reckons with


class Promise(BaseModel):
    model_config = ConfigDict(defer_build=True)

    max_error: float
    photos: int  # that the tests used: one of each group, and none that is unknown
    doubtful_below: float | None = None  # None if nothing can be promised
    photos_needed: int | None = None  # if it cannot, and more photos would do
    answered: float = 0.0  # the percentage of answers that are not doubtful
    answered_by_class: dict[str, float] = {}

    def renamed(self, names: Mapping[str, str]) -> Self:
        shares = {names.get(name, name): share for name, share in self.answered_by_class.items()}
        return self.model_copy(update={"answered_by_class": shares})

    def describe(self) -> str:
        rate = f"{100 * self.max_error:g}%"
        if self.doubtful_below is None:
            reason = "Even the model's surest answers are wrong too often."
            if self.photos_needed:
                reason = (
                    f"That needs at least {self.photos_needed:,} unrelated photos to test on, and "
                    f"the model has {self.photos:,}."
                )
            return (
                f"An error rate of {rate} cannot be promised, so every answer is doubtful. {reason}"
            )
        lowest = sorted(self.answered_by_class.items(), key=lambda pair: pair[1])
        shares = ", ".join(f"{name} {share:.0f}%" for name, share in lowest[:_NAMED_CLASSES])
        return (
            f"With {CONFIDENCE:.0%} confidence, at most {rate} of the answers that are not "
            f"doubtful are wrong, on photos like those that it learnt. It answers about "
            f"{self.answered:.0f}% of them: {shares}"
            f"{', and more of every other class' if lowest[_NAMED_CLASSES:] else ''}."
        )


def doubtful_below(promise: Promise | None) -> float:
    """The probability under which an answer is doubtful. An unknown image's always is."""
    if promise is None:
        return DOUBTFUL_BELOW
    return math.inf if promise.doubtful_below is None else promise.doubtful_below


class Outcome(NamedTuple):
    """Of one photo that the fit did not see."""

    confidence: float
    is_right: bool


def certify(outcomes: Sequence[Outcome], max_error: float) -> Promise:
    """The promise that these photos allow. They must be independent of each other."""
    promise = Promise(max_error=max_error, photos=len(outcomes))
    ranked = sorted(outcomes, key=lambda outcome: -outcome.confidence)
    # Only the sizes at which one more mistake is allowed are worth a test, and then all photos.
    sizes = list(takewhile(lambda size: size <= len(ranked), _sufficient_sizes(max_error)))
    if not sizes:
        promise.photos_needed = next(_sufficient_sizes(max_error))
        return promise
    sizes.append(len(ranked))
    # The tests start where the model's own probabilities expect the clearest pass. That choice
    # looks at no label, and keeps one early mistake from ending a promise that many photos allow.
    expected = [0, *accumulate(1 - outcome.confidence for outcome in ranked)]
    first = min(sizes, key=lambda size: _p_value(expected[size], size, max_error))
    mistakes = [0, *accumulate(not outcome.is_right for outcome in ranked)]
    for size in sizes[sizes.index(first) :]:
        threshold = ranked[size - 1].confidence
        answered = bisect_right(ranked, -threshold, key=lambda outcome: -outcome.confidence)  # ties
        if _p_value(mistakes[answered], answered, max_error) > 1 - CONFIDENCE:
            break
        promise.doubtful_below = threshold
    if promise.doubtful_below is None and (needed := _needed(mistakes[first] / first, max_error)):
        promise.photos_needed = max(math.ceil(needed * len(ranked) / first), len(ranked) + 1)
    return promise


def _p_value(mistakes: float, photos: int, rate: float) -> float:
    """The binomial chance of at most so many mistakes, if the true error rate is `rate`."""
    from scipy.special import betainc  # slow to import, and only a promise needs it

    return float(betainc(photos - mistakes, mistakes + 1, 1 - rate)) if mistakes < photos else 1.0


def _sufficient_sizes(rate: float) -> Iterator[int]:
    """The fewest photos that certify this rate with no mistake, with one, with two, and so on."""
    from scipy.special import bdtrin

    return (math.ceil(bdtrin(mistakes, 1 - CONFIDENCE, rate)) for mistakes in count())


def _needed(observed: float, rate: float) -> int | None:
    """How many answers would certify `rate`, if they went on being wrong at the observed one."""
    sizes = zip(range(_MOST_MISTAKES), _sufficient_sizes(rate), strict=False)
    return next((size for mistakes, size in sizes if mistakes >= observed * size), None)
