"""A model's answers: the class of each image, and whether it is like any class at all.

An image's familiarity is the cosine between its features and the nearest class's weights in the
head. Unlike a probability, it is low for an image that is far from every class. A model
that `learn` made compares it with the stored rows instead.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from birt_engine.backbones.classifier import Classifier
from birt_engine.data.images.image_set import Images
from birt_engine.runs.assessment import Verdict
from birt_engine.training.learner.novelty import NearestRow

_FEWEST_FOR_A_THRESHOLD = 4
_DEVIATIONS = 3
_LIKELIEST = 5


class Answers(NamedTuple):
    logits: Tensor  # on the host
    familiarity: Tensor

    def unknown(self, threshold: float | None) -> list[bool | None]:
        flags = self.familiarity.tolist()
        return [None if threshold is None else value < threshold for value in flags]


@torch.no_grad()
def answer(
    classifier: Classifier,
    chunks: Iterable[Tensor],
    nearest_row: NearestRow | None = None,
    temperature: float = 1.0,
) -> Answers:
    """For chunks of g's outputs."""
    answers = [answer_chunk(classifier, tokens, nearest_row, temperature) for tokens in chunks]
    return Answers(*(torch.cat(column).float().cpu() for column in zip(*answers, strict=True)))


def answer_chunk(
    classifier: Classifier, tokens: Tensor, nearest_row: NearestRow | None, temperature: float
) -> tuple[Tensor, Tensor]:
    """Logits and familiarity, on the device."""
    features = classifier.features(tokens)
    logits = classifier.head(features) / temperature
    if nearest_row:
        return logits, nearest_row(tokens)
    return logits, classifier.head.familiarity(features)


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


def verdicts_on(
    images: Images,
    truths: Sequence[str],
    answers: Answers,
    class_names: Sequence[str],
    threshold: float | None,
) -> list[Verdict]:
    """`truths` names the images' labels, and `class_names` the model's."""
    confidences, predicted = answers.logits.softmax(dim=1).max(dim=1)
    columns = (
        [file or None for file in images.files or [""] * len(images)],
        [truths[label] for label in images.labels.tolist()],
        [class_names[label] for label in predicted.tolist()],
        [round(confidence, 6) for confidence in confidences.tolist()],
        answers.unknown(threshold),
    )
    return list(map(Verdict, *columns))
