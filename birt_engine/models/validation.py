"""What a version learns about itself from its training rows, by cross-validation."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from birt_engine.backbones.classifier import CHUNK_ROWS, Classifier
from birt_engine.common.progress import Progress
from birt_engine.config.presets.preset import Preset
from birt_engine.data.images.image_set import Images
from birt_engine.models.cross_validation import FoldFitter, OutOfFold, best_temperature
from birt_engine.models.folds import FOLDS, familiarity_across_folds, folds_of_groups, group_numbers
from birt_engine.models.next_learner import NextLearner
from birt_engine.models.parent import Parent
from birt_engine.runs.promise import Promise
from birt_engine.training.hardware import Hardware
from birt_engine.training.learner.novelty import unit_features
from birt_engine.training.learner.scoring import Answers, promise_for, threshold_for

_GROWTH_TO_CALIBRATE = 1.25
_NO_ROWS = torch.empty(0)


@dataclass(frozen=True)
class Validation:
    features: dict[bytes, Tensor]  # of each row, under the untrained f
    temperature: float
    # The rest is only for a version that is fitted afresh.
    familiarity: Tensor = _NO_ROWS  # of each training photo, to those of the other folds
    folds: Tensor = _NO_ROWS
    promise: Promise | None = None
    out_of_fold: OutOfFold | None = None  # if that is the version's score
    second_share: float | None = None  # for the fit that follows, if it has a second encoder


def validate(
    preset: Preset,
    parent: Parent,
    upcoming: NextLearner,
    is_tested: bool,
    hardware: Hardware,
    progress: Progress,
) -> Validation:
    """A score or a promise takes every fold. For the temperature alone, one is enough."""
    train, untrained, keep = upcoming.train, parent.untrained, preset.keep
    if untrained is None:
        return Validation({}, parent.temperature)
    features = _with_features(dict(parent.features), untrained, train, progress)
    if not upcoming.rows:  # its weights have seen every fold
        return Validation(features, parent.temperature)
    stacked = torch.stack([features[digest] for digest in train.identities()]).float()
    numbers = group_numbers(stacked, train.labels, train.groups)
    folds = folds_of_groups(numbers, train.labels)
    familiarity = familiarity_across_folds(stacked, folds)
    needs_all = not is_tested or (keep.max_error and not keeps_answers(preset, parent, upcoming))
    needs_share = upcoming.is_trained and untrained.head.encoders > 1
    if not (needs_all or needs_share or _has_outgrown(parent, len(train))):
        return Validation(features, parent.temperature, familiarity, folds)
    fitter = FoldFitter(preset, untrained, hardware, progress)
    rows, logits, share = scores = fitter.out_of_fold(train, folds, FOLDS if needs_all else 1)
    labels, groups = train.labels[rows], numbers[rows]
    temperature = best_temperature(logits, labels) if upcoming.is_trained else parent.temperature
    answers = Answers(logits / temperature, familiarity[rows])
    threshold, names = threshold_for(familiarity, keep.unknown_share), upcoming.class_names
    promise = promise_for(answers, labels, groups.tolist(), names, threshold, keep.max_error)
    score = scores if len(rows) and not is_tested else None
    share = share if needs_share else None
    return Validation(features, temperature, familiarity, folds, promise, score, share)


def keeps_answers(preset: Preset, parent: Parent, upcoming: NextLearner) -> bool:
    """Whether a change, such as one of test photos alone, must leave every answer as it was."""
    is_alike = not upcoming.is_trained and len(upcoming.class_names) == len(parent.class_names)
    return is_alike and parent.run is not None and parent.run.preset.keep == preset.keep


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


def _has_outgrown(parent: Parent, photos: int) -> bool:
    """Calibrating takes a fit of its own, so a small lesson keeps its parent's temperature."""
    before = parent.record.class_counts.total()
    return not before or len({int(math.log(n, _GROWTH_TO_CALIBRATE)) for n in (before, photos)}) > 1
