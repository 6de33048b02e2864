"""A model's answers: the class of each image, and whether it is like any class at all.

An image's familiarity is the cosine between its features and the nearest class's weights in the
head. Unlike a probability, it is low for an image that is far from every class. A model
that `learn` made compares it with the stored rows instead.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from birt_engine.backbones.classifier import Classifier
from birt_engine.config.schema.lessons import Keep
from birt_engine.data.images.image_set import Images
from birt_engine.runs.assessment import Verdict
from birt_engine.runs.promise import Outcome, Promise, certify
from birt_engine.training.learner.novelty import NearestRow, unit_features

_FEWEST_FOR_A_THRESHOLD = 4
_DEVIATIONS = 3
_FOLDS = 5
_LIKELIEST = 5


class Answers(NamedTuple):
    logits: Tensor
    familiarity: Tensor
    features: Tensor = torch.empty(0)  # of unit length, by which images are compared

    def taking(self, rows: Tensor) -> "Answers":
        return Answers(self.logits[rows], self.familiarity[rows])

    def unknown(self, threshold: float | None) -> list[bool | None]:
        flags = self.familiarity.tolist()
        return [None if threshold is None else value < threshold for value in flags]

    def doubtful(self, unknown_below: float | None, doubtful_below: float) -> Tensor:
        is_unsure = self.logits.softmax(dim=1).amax(dim=1) < doubtful_below
        return (
            is_unsure if unknown_below is None else is_unsure | (self.familiarity < unknown_below)
        )


@torch.no_grad()
def answer(
    classifier: Classifier,
    chunks: Iterable[Tensor],
    nearest_row: NearestRow | None = None,
    temperature: float = 1.0,
    with_features: bool = False,
) -> Answers:
    """For chunks of g's outputs, on the host. Features can be large, so they must be asked for."""
    columns = 3 if with_features else 2
    answers = [
        answer_chunk(classifier, each, nearest_row, temperature)[:columns] for each in chunks
    ]
    return Answers(*(torch.cat(column).float().cpu() for column in zip(*answers, strict=True)))


def answer_chunk(
    classifier: Classifier, tokens: Tensor, nearest_row: NearestRow | None, temperature: float
) -> Answers:
    """On the device, in operations that ONNX can express."""
    features = classifier.features(tokens)
    logits = classifier.head(features) / temperature
    if nearest_row:
        untrained = unit_features(nearest_row.untrained, tokens)
        return Answers(logits, nearest_row(untrained), untrained)
    return Answers(logits, classifier.head.familiarity(features), F.normalize(features))


def likeliest_classes(probabilities: Tensor, names: Sequence[str]) -> list[dict[str, float]]:
    """For each row, its few highest probabilities by class, the highest first."""
    values, labels = probabilities.topk(min(_LIKELIEST, len(names)))
    return [
        {names[label]: value for label, value in zip(*row, strict=True)}
        for row in zip(labels.tolist(), values.tolist(), strict=True)
    ]


def threshold_for(familiarity: Tensor, share: float) -> float | None:
    """Below it lies at most that share of images like these, which were never trained on."""
    count = len(familiarity)
    if not share or count < _FEWEST_FOR_A_THRESHOLD:
        return None
    if rank := int(share * (count + 1)):  # the conformal quantile
        return float(familiarity.kthvalue(rank).values)
    # Too few to have that quantile, so keep well below them.
    return float(min(familiarity.min(), familiarity.mean() - _DEVIATIONS * familiarity.std()))


def unknown_across_folds(familiarity: Tensor, folds: Tensor, share: float) -> dict[int, bool]:
    """By row, for the images that set a threshold: each is judged by that of the other folds.

    By their own threshold, the share that is unknown would be `share` whatever they look like.
    """
    thresholds = {n: threshold_for(familiarity[folds != n], share) for n in folds.unique().tolist()}
    pairs = enumerate(zip(familiarity.tolist(), map(thresholds.get, folds.tolist()), strict=True))
    return {row: value < threshold for row, (value, threshold) in pairs if threshold is not None}


def held_out_threshold(
    answers: Answers, sample: Tensor, share: float
) -> tuple[float | None, dict[int, bool]]:
    """The threshold that a sample of the rows sets, and by row whether those are unknown."""
    familiarity = answers.familiarity[sample]
    flags = unknown_across_folds(familiarity, torch.arange(len(sample)) % _FOLDS, share)
    return threshold_for(familiarity, share), {int(sample[n]): flag for n, flag in flags.items()}


def promise_for(
    answers: Answers,
    labels: Tensor,
    groups: Sequence[object] | None,
    class_names: Sequence[str],
    unknown_below: float | None,
    max_error: float | None,
) -> Promise | None:
    """From the answers for images that the fit did not see. A group of None is an image alone."""
    if max_error is None:
        return None
    confidences, predicted = answers.logits.softmax(dim=1).max(dim=1)
    # The binomial bound needs independent images, so one stands for its whole group.
    numbered = enumerate(groups or [None] * len(labels))
    chosen = {(row,) if group is None else group: row for row, group in numbered}
    unknown, is_right = answers.unknown(unknown_below), predicted == labels
    rows = [row for row in chosen.values() if not unknown[row]]
    outcomes = map(Outcome, confidences[rows].tolist(), is_right[rows].tolist()) if rows else []
    promise = certify(list(outcomes), max_error)
    if promise.doubtful_below is not None:
        answered = 100 * (~answers.doubtful(unknown_below, promise.doubtful_below)).double()
        promise.answered = float(answered.mean())
        promise.answered_by_class = {
            class_names[label]: float(answered[labels == label].mean())
            for label in labels.unique().tolist()
        }
    return promise


def held_out_promise(
    images: Images,
    answers: Answers,
    class_names: Sequence[str],
    unseen: Sequence[int],
    unknown_below: float | None,
    max_error: float | None,
) -> Promise | None:
    rows = torch.tensor(unseen, dtype=torch.int64)
    groups = images.groups and [images.groups[row] for row in unseen]
    own, labels = answers.taking(rows), images.labels[rows]
    return promise_for(own, labels, groups, class_names, unknown_below, max_error)


def score_held_out(
    images: Images,
    answers: Answers,
    class_names: Sequence[str],
    keep: Keep,
    unseen: Sequence[int],
    sample: Tensor,
) -> tuple[dict[str, Any], list[Verdict]]:
    """Where there is no cross-validation: the fields of WeightsSaved, and each image's verdict.

    The `unseen` rows make the promise, and a `sample` of them sets the threshold for unknown.
    """
    threshold, flags = held_out_threshold(answers, sample, keep.unknown_share)
    verdicts = verdicts_on(images, class_names, answers, class_names, threshold, flags)
    promise = held_out_promise(images, answers, class_names, unseen, threshold, keep.max_error)
    return {"unknown_below": threshold, "promise": promise}, verdicts


def verdicts_on(
    images: Images,
    truths: Sequence[str],
    answers: Answers,
    class_names: Sequence[str],
    threshold: float | None,
    flags: Mapping[int, bool] = {},
) -> list[Verdict]:
    """`truths` names the images' labels. `flags` say of some rows whether they are unknown."""
    confidences, predicted = answers.logits.softmax(dim=1).max(dim=1)
    columns = (
        [file or None for file in images.files or [""] * len(images)],
        [truths[label] for label in images.labels.tolist()],
        [class_names[label] for label in predicted.tolist()],
        [round(confidence, 6) for confidence in confidences.tolist()],
        [flags.get(row, flag) for row, flag in enumerate(answers.unknown(threshold))],
    )
    return list(map(Verdict, *columns))
