"""Gathering what the guard judges by: paired answers, and second opinions on new labels."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from birt_engine.backbones.classifier import Classifier
from birt_engine.data.images.image_set import Images
from birt_engine.models.folds import folds_of, probe
from birt_engine.models.guard import FEWEST_TO_JUDGE, Evidence, PairedAnswer, TaughtPhoto
from birt_engine.runs.assessment import Verdict
from birt_engine.training.learner.encoding import encoded
from birt_engine.training.learner.novelty import unit_features
from birt_engine.training.loop.trainer import Trainer
from birt_engine.training.setup import sample_by_class

if TYPE_CHECKING:
    from birt_engine.models.setup import ChangeSetup

_MOST_ROWS = 1500  # of the parent's, and of the lesson's
_MOST_OF_A_CLASS = 100


@torch.no_grad()
def gather_evidence(
    setup: "ChangeSetup",
    trainer: Trainer,
    headline: Classifier,
    verdicts: Mapping[str, Verdict],
    before: Mapping[str, str],
) -> Evidence:
    """`before` has the parent's answers by digest, for photos that it was not fitted to."""
    change, parent, names = setup.change, setup.parent, setup.stream.class_names
    known = [change.class_after(name) for name in parent.class_names]
    old_labels = {
        i.digest: change.class_after(i.class_name) for i in parent.record.with_role("train")
    }
    answers = [
        PairedAnswer(verdict.truth, change.class_after(before[digest]), verdict.predicted)
        for digest, verdict in verdicts.items()
        if digest in before
        and verdict.truth in known
        and old_labels.get(digest, verdict.truth) == verdict.truth
    ]

    def had_label(images: Images) -> list[bool]:
        pairs = zip(images.identities(), images.labels.tolist(), strict=True)
        return [old_labels.get(digest.hex()) == names[label] for digest, label in pairs]

    def ask(images: Images) -> tuple[Tensor, Tensor, Tensor]:
        """The parent's probabilities, the change's answers, and the features for the probe."""
        rows, plain = torch.arange(len(images)), parent.untrained or setup.parent_classifier
        parts = [
            (setup.parent_classifier(tokens), headline(tokens), unit_features(plain, tokens))
            for tokens in encoded(trainer.backbone, images, rows, trainer.host.poll)
        ]
        was, now, features = (torch.cat(part).cpu() for part in zip(*parts, strict=True))
        return (was / parent.temperature).softmax(dim=1), now.argmax(dim=1), features

    memory, train = _memory_images(trainer), trainer.train_images
    old = _sample(memory, [row for row, had in enumerate(had_label(memory)) if had])
    new = _sample(train, [row for row, had in enumerate(had_label(train)) if not had])
    taught: list[TaughtPhoto] = []
    if len(old):
        was, now, features = ask(old)
        counts = Counter(answer.truth for answer in answers)
        # A class with too few scored photos is judged on the rows that both versions have learnt.
        answers += [
            PairedAnswer(names[label], known[first], names[second])
            for label, first, second in zip(
                old.labels.tolist(), was.argmax(dim=1).tolist(), now.tolist(), strict=True
            )
            if counts[names[label]] < FEWEST_TO_JUDGE
        ]
        if len(new):
            was, _, new_features = ask(new)
            labels = torch.cat([old.labels, new.labels])
            digests = (*old.identities(), *new.identities())
            groups = [setup.record.by_digest[digest.hex()].group for digest in digests]
            features = torch.cat([features, new_features])
            probed = probe(features, labels, folds_of(features, labels, groups))[len(old) :]
            taught = [*_taught_photos(new.labels, was, probed, names, known)]
    classes = [name for name in dict.fromkeys(known) if name and name in setup.record.class_counts]
    return Evidence(classes, answers, taught)


def _taught_photos(
    labels: Tensor,
    probabilities: Tensor,
    probed: Tensor,
    names: Sequence[str],
    known: Sequence[str | None],
) -> Iterator[TaughtPhoto]:
    confidences, answers = probabilities.max(dim=1)
    columns = labels.tolist(), answers.tolist(), confidences.tolist(), probed.tolist()
    for label, answer, confidence, second in zip(*columns, strict=True):
        yield TaughtPhoto(names[label], known[answer], confidence, names[second])


def _memory_images(trainer: Trainer) -> Images:
    """A sample of the memory, as the trainer's images are: pictures, or g's outputs."""
    memory = trainer.learner.memory
    if not len(memory):
        return Images.empty()
    labelled = Images(memory.labels, memory.labels)
    each = max(FEWEST_TO_JUDGE, 2 * _MOST_ROWS // len(memory.counts))
    rows = sample_by_class(labelled, range(len(memory)), each)
    digests = [memory.digests[row] for row in rows]
    stored = memory.get(trainer.method.stores, rows).cpu()
    return Images(stored, memory.labels[rows], None, digests, digests)


def _sample(images: Images, among: Sequence[int]) -> Images:
    if not among:
        return Images.empty()
    each = max(FEWEST_TO_JUDGE, _MOST_ROWS // len(images.labels[among].unique()))
    return images.taking(sample_by_class(images, among, min(each, _MOST_OF_A_CLASS)).tolist())
