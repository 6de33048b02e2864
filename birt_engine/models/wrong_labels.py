"""What a model that never saw a training photo makes of its label."""

from typing import NamedTuple

import torch

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.inference.explanation import SIMILAR_PHOTOS, similar_photos
from birt_engine.inference.prediction import SortedPhoto
from birt_engine.models.cross_validation import FoldFitter
from birt_engine.models.folds import folds_of
from birt_engine.models.next_learner import labels_of
from birt_engine.models.parent import Parent, coded_images
from birt_engine.runs.folder import Run
from birt_engine.runs.promise import DOUBTFUL_BELOW
from birt_engine.training.hardware import Hardware, restoring_torch_settings
from birt_engine.training.learner.saved_model import load_saved_model
from birt_engine.training.learner.scoring import likeliest_classes


class Opinion(NamedTuple):
    suggested: str
    label_probability: float
    likeliest: dict[str, float]  # probabilities by class, the highest first


def second_opinions(run: Run, progress: Progress) -> dict[str, Opinion]:
    """By digest, for each photo that has a row and is not alone in its class."""
    if not run.finished().saved.refits:
        raise InputError(
            "Only a model that `birt-tui learn` made can doubt its labels",
            "That takes the untrained weights, which a plain run does not keep.",
        )
    hardware = Hardware.choose(run.preset.runtime)
    with restoring_torch_settings():
        hardware.configure(run.preset.runtime.threads)
        stored = Parent.load(run, run.preset, hardware.device)
        assert stored.untrained
        held = [
            image for image in stored.record.images if bytes.fromhex(image.digest) in stored.rows
        ]
        record = stored.record.holding(held)
        names = sorted(record.class_counts)
        images = coded_images(
            stored.rows, labels_of(record, "train", names), stored.row_codec, record
        )
        digests = images.identities()
        folds = folds_of(
            torch.stack([stored.features[d] for d in digests]), images.labels, images.groups
        )
        # Few steps, since longer fits learn the wrong labels of other folds too.
        training = run.preset.training.model_copy(update={"min_steps": 50, "epochs": 2})
        brief = run.preset.model_copy(update={"training": training})
        scores = FoldFitter(brief, stored.untrained, hardware, progress).out_of_fold(images, folds)
    probabilities = scores.logits.softmax(dim=1)
    own = probabilities.gather(1, images.labels[scores.rows, None]).flatten().tolist()
    columns = scores.rows.tolist(), likeliest_classes(probabilities, names), own
    return {
        digests[row].hex(): Opinion(next(iter(best)), p, best)
        for row, best, p in zip(*columns, strict=True)
    }


def doubtful_labels(run: Run, progress: Progress) -> list[SortedPhoto]:
    """For a review, the photos that it labels otherwise, the likeliest wrong first."""
    opinions, record = second_opinions(run, progress), run.image_record()
    ranked = sorted(opinions, key=lambda digest: opinions[digest].label_probability)
    images = [record.by_digest[digest] for digest in ranked]
    images = [image for image in images if opinions[image.digest].suggested != image.class_name]
    if not images:
        return []
    stored = load_saved_model(run, *run.finished()).nearest_row
    assert stored
    places = [stored.digests.index(bytes.fromhex(image.digest)) for image in images]
    nearest = similar_photos(record, stored, stored.rows[places], SIMILAR_PHOTOS + 1)
    return [
        SortedPhoto(
            path=image.path or "",
            likeliest=opinions[image.digest].likeliest,
            unknown=False,
            doubtful=max(opinions[image.digest].likeliest.values()) < DOUBTFUL_BELOW,
            novelty=max(0.0, 1 - near[1].similarity),  # the nearest row is its own
            group=None,
            label=image.class_name,
            nearest=[other for other in near if other.digest != image.digest],
            digest=image.digest,
            pixels=image.pixels,
        )
        for image, near in zip(images, nearest, strict=True)
    ]
