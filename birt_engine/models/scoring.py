"""Scoring a change, and setting the thresholds for unknown and doubtful answers.

Test photos give the score. Thresholds come from the training photos wherever those allow it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from birt_engine.backbones.classifier import Classifier
from birt_engine.models.folds import familiarity_across_folds, folds_of
from birt_engine.models.validation import keeps_answers
from birt_engine.runs.assessment import Assessment
from birt_engine.runs.folder import Run
from birt_engine.runs.promise import Promise
from birt_engine.training.learner.encoding import encoded
from birt_engine.training.learner.novelty import NearestRow
from birt_engine.training.learner.scoring import (
    Answers,
    answer,
    held_out_promise,
    held_out_threshold,
    threshold_for,
    unknown_across_folds,
    verdicts_on,
)
from birt_engine.training.loop.trainer import Trainer

if TYPE_CHECKING:
    from birt_engine.models.setup import ChangeSetup


class Scores(NamedTuple):
    assessment: Assessment | None
    calibration: dict[str, Any]  # the fields of WeightsSaved that shape its answers


@torch.no_grad()
def score(
    run: Run,
    trainer: Trainer,
    setup: "ChangeSetup",
    headline: Classifier,
    features: Mapping[bytes, Tensor],
) -> Scores:
    """`features` are those of the memory's rows."""
    parent, validation, images = setup.parent, setup.validation, setup.stream.evaluation
    names, temperature, kind = setup.stream.class_names, validation.temperature, "test photos"
    answers = Answers(torch.empty(0, len(names)), torch.empty(0))
    if len(images):
        chunks = encoded(trainer.backbone, images, torch.arange(len(images)), trainer.host.poll)
        nearest = NearestRow(parent.untrained, features) if parent.untrained else None
        answers = answer(headline, chunks, nearest, temperature)
    threshold, promise, flags = _thresholds(setup, answers, features)
    calibration = {"unknown_below": threshold, "promise": promise, "temperature": temperature}
    if scores := validation.out_of_fold:
        familiarity, folds = validation.familiarity[scores.rows], validation.folds[scores.rows]
        images, kind = setup.stream.train.taking(scores.rows.tolist()), "cross-validated photos"
        answers = Answers(scores.logits / temperature, familiarity)
        flags = unknown_across_folds(familiarity, folds, run.preset.keep.unknown_share)
    if not len(images):
        return Scores(None, calibration)
    digests = [digest.hex() for digest in images.identities()]
    images = replace(images, files=[setup.record.by_digest[d].path or "" for d in digests])
    owner = f"{run.record.model}@{run.record.version}" if run.record.model else f"run {run.id}"
    assessment = Assessment(
        class_names=names,
        verdicts=verdicts_on(images, names, answers, names, threshold, flags),
        source=f"the {kind} of {owner}",
        warnings=setup.stream.warnings,
        trained_on=None if setup.record.unrecorded_run else 0,
        digests=digests,
        promise=promise,
    )
    return Scores(assessment, calibration)


def _thresholds(
    setup: "ChangeSetup", tests: Answers, features: Mapping[bytes, Tensor]
) -> tuple[float | None, Promise | None, dict[int, bool]]:
    """The threshold for unknown, the promise, and by row the flags of test photos that set it."""
    parent, keep, names = setup.parent, setup.preset.keep, setup.stream.class_names
    saved = parent.run.finished().saved if parent.run else None
    if saved and keeps_answers(setup.preset, parent, setup.upcoming):
        renamed = dict(zip(parent.class_names, names, strict=True))
        return saved.unknown_below, saved.promise and saved.promise.renamed(renamed), {}
    if setup.upcoming.rows:
        threshold = threshold_for(setup.validation.familiarity, keep.unknown_share)
        return threshold, setup.validation.promise, {}
    # The weights have seen every training photo, so only test photos can make the promise.
    record, images = setup.record, setup.stream.evaluation
    flags: dict[int, bool] = {}
    if features:
        stacked = torch.stack(list(features.values())).float()
        groups = [record.by_digest[digest.hex()].group for digest in features]
        folds = folds_of(stacked, setup.learner.memory.labels.cpu(), groups)
        threshold = threshold_for(familiarity_across_folds(stacked, folds), keep.unknown_share)
    else:  # of the test photos, those that came with training photos are of the same kind
        sources = {record.unrecorded_run, *(image.run for image in record.with_role("train"))}
        came_with = [
            record.by_digest[digest.hex()].run in sources for digest in images.identities()
        ]
        sample = torch.tensor(came_with, dtype=torch.bool).nonzero().flatten()
        threshold, flags = held_out_threshold(tests, sample, keep.unknown_share)
    if threshold is None and keep.unknown_share and saved:  # too few photos
        threshold = saved.unknown_below
    promise = held_out_promise(images, tests, names, range(len(images)), threshold, keep.max_error)
    return threshold, promise, flags
