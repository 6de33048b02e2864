"""What a finished run hands on to a lesson: its learner, its held-out rows and its record."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor

from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.classifier import Classifier
from birt_engine.common.tensor_files import digests_from, under
from birt_engine.data.images.image_set import Images
from birt_engine.runs.image_record import ImageRecord, KnownImage
from birt_engine.training.learner.known_images import as_known
from birt_engine.training.learner.learner import Learner


@dataclass(frozen=True)
class Parent:
    learner: Learner
    tuned: Classifier | None  # its fine-tuned f_w
    held_out: Images  # as g's outputs
    record: ImageRecord


def restore_parent(
    backbone: Backbone, kept: Mapping[str, Tensor], record: ImageRecord, names: Sequence[str]
) -> Parent:
    """`backbone` has the parent's saved weights, and `kept` is its learner's file."""
    learner, tuned = Learner(backbone.preset, backbone), None
    learner.load_state_dict(under("learner", kept))
    if weights := under("tuned", kept):
        tuned = copy.deepcopy(backbone.classifier)
        tuned.load_state_dict(weights)
    held_out = Images.empty()
    if rows := under("held_out", kept):
        digests = digests_from(rows["digests"])
        known = [record.find(digest.hex()) for digest in digests]
        identities = [
            bytes.fromhex(k.digest) if k else d for k, d in zip(known, digests, strict=True)
        ]
        held_out = Images(rows["tokens"], rows["labels"], None, digests, identities)
    if record.unrecorded_run and not record.images:
        record = _made_up_record(record, learner, held_out, names)
    return Parent(learner, tuned, held_out, record)


def _made_up_record(
    empty: ImageRecord, learner: Learner, held_out: Images, names: Sequence[str]
) -> ImageRecord:
    """Of a run of format 2: its held-out images, and a stand-in for each row's image."""
    memory, run = learner.memory, str(empty.unrecorded_run)
    rows = zip(memory.digests, memory.labels.tolist(), strict=True)
    trained = [KnownImage(d.hex(), d.hex(), None, names[label], "train", run) for d, label in rows]
    return empty.extended([*trained, *as_known(held_out, names, "test", run)])
