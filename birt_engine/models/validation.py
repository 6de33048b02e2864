"""What a version learns about itself from its training rows: a temperature, and maybe its score."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from birt_engine.backbones.classifier import CHUNK_ROWS, Classifier
from birt_engine.common.progress import Progress
from birt_engine.config.presets.preset import Preset
from birt_engine.data.images.image_set import Images
from birt_engine.models.cross_validation import FoldFitter, OutOfFold, best_temperature
from birt_engine.models.folds import FOLDS, familiarity_across_folds, folds_of
from birt_engine.models.next_learner import NextLearner
from birt_engine.models.stored_version import StoredVersion
from birt_engine.training.hardware import Hardware
from birt_engine.training.learner.novelty import unit_features

_GROWTH_TO_CALIBRATE = 1.25


@dataclass(frozen=True)
class Validation:
    features: dict[bytes, Tensor]  # of each row, under the untrained f
    temperature: float
    familiarity: Tensor | None = None  # of each training photo, to those of the other folds
    out_of_fold: OutOfFold | None = None  # if that is the version's score


def validate(
    preset: Preset,
    parent: StoredVersion,
    upcoming: NextLearner,
    is_tested: bool,
    hardware: Hardware,
    progress: Progress,
) -> Validation:
    """With test photos to score on, one fold is enough to calibrate."""
    train, untrained = upcoming.train, parent.untrained
    if untrained is None:
        return Validation({}, parent.temperature)
    features = _with_features(dict(parent.features), untrained, train, progress)
    if not upcoming.rows:  # its weights have seen every fold
        return Validation(features, parent.temperature)
    stacked = torch.stack([features[digest] for digest in train.identities()]).float()
    folds = folds_of(stacked, train.labels)
    familiarity = familiarity_across_folds(stacked, folds)
    if is_tested and not _has_outgrown(parent, len(train)):
        return Validation(features, parent.temperature, familiarity)
    fitter = FoldFitter(preset, untrained, hardware, progress)
    scores = fitter.out_of_fold(train, folds, 1 if is_tested else FOLDS)
    temperature = best_temperature(scores.logits, train.labels[scores.rows])
    is_score = len(scores.rows) and not is_tested
    return Validation(features, temperature, familiarity, scores if is_score else None)


@torch.no_grad()
def _with_features(
    features: dict[bytes, Tensor], untrained: Classifier, images: Images, progress: Progress
) -> dict[bytes, Tensor]:
    digests = images.identities()
    missing = [row for row, digest in enumerate(digests) if digest not in features]
    for start in range(0, len(missing), CHUNK_ROWS):
        progress("Comparing the photos", start, len(missing))
        rows = missing[start : start + CHUNK_ROWS]
        tokens = images.pixels[torch.tensor(rows)].to(untrained.head.weight.device)
        found = unit_features(untrained, tokens).half().cpu()
        features |= zip((digests[row] for row in rows), found, strict=True)
    return features


def _has_outgrown(parent: StoredVersion, photos: int) -> bool:
    """Calibrating takes a fit of its own, so a small lesson keeps its parent's temperature."""
    before = parent.record.class_counts.total()
    return not before or len({int(math.log(n, _GROWTH_TO_CALIBRATE)) for n in (before, photos)}) > 1
