"""Scoring each training image with a model that was fitted without it and its near-duplicates."""

import copy
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.classifier import Classifier
from birt_engine.common.progress import Progress
from birt_engine.common.task import Task
from birt_engine.config.presets.preset import Preset
from birt_engine.data.images.image_set import Images
from birt_engine.models.blending import blended, folds_for_share
from birt_engine.models.folds import FOLDS, NO_FOLD
from birt_engine.training.hardware import Hardware
from birt_engine.training.learner.encoding import encoded
from birt_engine.training.learner.learner import Learner
from birt_engine.training.loop.fit import Fit
from birt_engine.training.loop.objectives import LearnTask
from birt_engine.training.loop.passes import point_at_new_classes, second_encoder_apart


class OutOfFold(NamedTuple):
    rows: Tensor  # those that were scored
    logits: Tensor
    second_share: float | None = None  # the best one for a second encoder's answers


@dataclass(frozen=True)
class FoldFitter:
    """Fits copies of `start` to g's outputs, as a first task is fitted."""

    preset: Preset
    start: Classifier
    hardware: Hardware
    progress: Progress
    activity: str = "Cross-validating"

    def out_of_fold(self, images: Images, folds: Tensor, most_folds: int = FOLDS) -> OutOfFold:
        classes, numbers = int(images.labels.max()) + 1, folds[folds != NO_FOLD].unique()
        if (encoders := self.start.head.encoders) > 1:
            most_folds = max(most_folds, folds_for_share(len(images)))
        numbers, rows = numbers[:most_folds], [folds[:0]]
        logits = [torch.empty(0, encoders, classes)]
        for done, fold in enumerate(numbers):
            rows.append((folds == fold).nonzero().flatten())
            trained = (folds != fold).nonzero().flatten()
            backbone = self.fitted(images, trained, classes, done, len(numbers))
            chunks = encoded(backbone, images, rows[-1], lambda: None)
            logits.append(torch.cat([_unblended(backbone.classifier, each) for each in chunks]))
        order = torch.cat(rows).argsort()
        scored, parts = torch.cat(rows)[order], torch.cat(logits)[order]
        if encoders == 1:
            return OutOfFold(scored, parts[:, 0])
        return OutOfFold(scored, *blended(parts, images.labels[scored], folds[scored], len(images)))

    def fitted(
        self, images: Images, rows: Tensor, classes: int, done: int = 0, fits: int = 1
    ) -> Backbone:
        """`done` of `fits` is only for the progress."""
        backbone = Backbone(self.preset, torch.nn.Identity(), fresh_copy(self.start, classes))
        backbone.freeze_encoder()
        learner = Learner(self.preset, backbone)
        learner.enter(Task(rows, rows[:0], list(range(classes)), known=0))
        with torch.no_grad():
            point_at_new_classes(learner, images, lambda: None)
        objective = LearnTask(learner.method, backbone.classifier, rows, images)
        fit = Fit(self.preset, self.hardware, objective, 0, "training")
        with second_encoder_apart(learner, [], images, lambda: None), fit.running():
            while fit.steps_done < fit.steps:
                self.progress(
                    self.activity, 100 * done + 100 * fit.steps_done // fit.steps, 100 * fits
                )
                fit.step()
        return backbone


@torch.no_grad()
def _unblended(classifier: Classifier, tokens: Tensor) -> Tensor:
    """Logits on the host: (rows, encoders, classes)."""
    logits = classifier.head.logits_by_encoder(classifier.features(tokens))
    return torch.stack(logits, dim=1).float().cpu()


def fresh_copy(start: Classifier, classes: int) -> Classifier:
    classifier = copy.deepcopy(start).requires_grad_()
    classifier.head.regroup([[]] * classes)
    return classifier


def best_temperature(logits: Tensor, labels: Tensor) -> float:
    """What to divide logits by, for the likeliest labels (Guo and others, 2017).

    The labels are smoothed by Laplace's rule, so that a few right answers do not claim certainty.
    It is at least 0.55, as photos of one occasion flatter the folds even when they are grouped.
    """
    if not len(labels):
        return 1.0
    temperatures, smoothing = 2 ** torch.linspace(-0.85, 2, 58), 1 / (len(labels) + 2)
    losses = [F.cross_entropy(logits / t, labels, label_smoothing=smoothing) for t in temperatures]
    return round(float(temperatures[torch.stack(losses).argmin()]), 3)
