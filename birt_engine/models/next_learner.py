"""The learner of a change, and the images that it is to learn.

While every training photo of a model has its row, a version is fitted afresh to those rows, so it
depends on nothing else. Past the budget, and in a run's lesson, it carries on from its parent's
weights, with replay.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from natsort import natsorted
from torch import Tensor

from birt_engine.backbones.classifier import CHUNK_ROWS, Classifier
from birt_engine.backbones.sizes import is_frozen_from_start
from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.data.images.image_set import Images
from birt_engine.memory.codecs import Codec
from birt_engine.memory.episodic import DROPPED
from birt_engine.models.change import Change
from birt_engine.models.cross_validation import fresh_copy
from birt_engine.models.new_photos import rows_of_photos
from birt_engine.models.parent import Parent, coded_images
from birt_engine.runs.image_record import ImageRecord, Role
from birt_engine.training.learner.encoded_cache import encode_once
from birt_engine.training.learner.learner import Learner

_NOT_OF_THE_FIT = ("keep.", "runtime.", "data.")


@dataclass(frozen=True)
class NextLearner:
    learner: Learner
    class_names: list[str]
    train: Images
    known: int = 0  # how many of the classes its weights already tell apart
    tuned: Classifier | None = None
    rows: Mapping[bytes, Tensor] | None = None  # of every training photo, if all have one
    keeps_weights: bool = False  # its parent was fitted to just these rows and labels

    @property
    def is_trained(self) -> bool:
        return bool(len(self.train)) and not self.keeps_weights


def labels_of(record: ImageRecord, role: Role, class_names: list[str]) -> dict[bytes, int]:
    """By digest, of the images whose class is among these."""
    numbers = {name: number for number, name in enumerate(class_names)}
    images = (image for image in record.with_role(role) if image.class_name in numbers)
    return {bytes.fromhex(image.digest): numbers[image.class_name] for image in images}


def next_learner(
    parent: Parent, record: ImageRecord, change: Change, new: Images, progress: Progress
) -> NextLearner:
    have_rows = {*parent.rows, *new.identities()}
    trained = (bytes.fromhex(image.digest) for image in record.with_role("train"))
    if parent.learner and not (parent.untrained and have_rows.issuperset(trained)):
        return _carried_on(parent, parent.learner, record, change, new, progress)
    assert parent.untrained
    backbone, codec, rows = parent.backbone, parent.row_codec, parent.test_rows | parent.rows
    if keeps_weights := _fits_as_it_is(parent, record, change):
        names = [str(change.class_after(name)) for name in parent.class_names]
    else:
        names = natsorted(sorted(record.class_counts))
        backbone.classifier = fresh_copy(parent.untrained, len(names))
    labels = labels_of(record, "train", names)
    rows |= rows_of_photos(backbone, new, labels.keys() - rows.keys(), codec, progress)
    learner, train = Learner(backbone.preset, backbone), coded_images(rows, labels, codec, record)
    return NextLearner(learner, names, train, rows=rows, keeps_weights=keeps_weights)


def _fits_as_it_is(parent: Parent, record: ImageRecord, change: Change) -> bool:
    """Whether the change leaves alone every training label, and every setting of the fit."""
    if parent.learner or not all(key.startswith(_NOT_OF_THE_FIT) for key in change.settings):
        return False
    names = [change.class_after(name) or "" for name in parent.class_names]
    before = labels_of(parent.record, "train", list(parent.class_names))
    is_same = labels_of(record, "train", names) == before
    return is_same and len(before) == record.class_counts.total()


def _carried_on(
    parent: Parent,
    learner: Learner,
    record: ImageRecord,
    change: Change,
    new: Images,
    progress: Progress,
) -> NextLearner:
    """Its task is the new photos, with the rows that were relabelled or whose class was merged."""
    memory, tuned, counts = learner.memory, parent.tuned, record.class_counts
    emptied = parent.record.class_counts.keys() - {
        n for n in parent.class_names if change.class_after(n) in counts
    }
    sources: dict[str, list[int]] = {}
    for label, name in enumerate(parent.class_names):
        if (after := change.class_after(name)) and name not in emptied:
            sources.setdefault(after, []).append(label)
    names = list(dict.fromkeys([*sources, *counts]))
    labels = labels_of(record, "train", names)
    revised = {
        digest
        for digest, old in zip(memory.digests, memory.labels.tolist(), strict=True)
        if digest in labels and sources.get(names[labels[digest]]) != [old]
    }
    if list(sources.values()) != [[label] for label in range(len(parent.class_names))]:
        if learner.method.kept or learner.method.extra_row_bytes(1):
            raise InputError(
                f"The method {learner.method.preset.method} cannot merge or remove classes",
                "It keeps figures for each class that only it understands. `birt-tui learn` makes "
                "a model that can be edited freely.",
            )
        for classifier in [*learner.classifiers, *filter(None, [tuned])]:
            classifier.head.regroup(list(sources.values()))
    if memory:
        memory.relabel(
            {digest: labels.get(digest, DROPPED) for digest in memory.digests}, len(names)
        )
        if not memory:
            raise InputError("The edit would empty the model's memory", "Learn the photos again.")
    learner.grow(len(names))
    if tuned:
        tuned.head.grow(len(names))
    train = _task_images(parent, learner, new, revised, labels, progress)
    if unlearnable := set(range(len(sources), len(names))) - set(train.labels.tolist()):
        raise InputError(
            f"The class {names[min(unlearnable)]} would have nothing to learn from",
            "The model is past its budget, and keeps no row of its photos. Give their files.",
        )
    return NextLearner(learner, names, train, len(sources), tuned)


@torch.no_grad()
def _task_images(
    parent: Parent,
    learner: Learner,
    new: Images,
    revised: set[bytes],
    labels: Mapping[bytes, int],
    progress: Progress,
) -> Images:
    """The new photos as they came. With rows among them, all are as the memory holds those."""
    backbone, memory, stores = learner.backbone, learner.memory, learner.method.stores
    if len(new) and revised.issubset(new.identities()) and not parent.untrained:
        new = replace(new, labels=torch.tensor([labels[digest] for digest in new.identities()]))
        is_frozen = is_frozen_from_start(backbone.preset)
        return encode_once(backbone, [new], progress)[0] if is_frozen else new
    if stores == "representations" or is_frozen_from_start(backbone.preset):
        rows = rows_of_photos(backbone, new, set(new.identities()), parent.row_codec, progress)
    else:
        pictures = new.pixels[torch.arange(len(new))]
        rows = dict(zip(new.identities(), pictures, strict=True))
    places = [place for place, digest in enumerate(memory.digests) if digest in revised]
    for chunk in torch.tensor(places, dtype=torch.int64).split(CHUNK_ROWS) if places else []:
        recalled = memory.get(stores, chunk).cpu()
        recalled = parent.row_codec.encode(recalled) if recalled.ndim == 3 else recalled
        rows |= zip((memory.digests[place] for place in chunk), recalled, strict=True)
    are_pictures = any(row.ndim == 3 for row in rows.values())
    codec = Codec(backbone.preset.memory) if are_pictures else parent.row_codec
    return coded_images(rows, {digest: labels[digest] for digest in rows}, codec)
