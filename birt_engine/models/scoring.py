"""Scoring a change: its answers on the test rows or out of fold, and the thresholds that follow."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from birt_engine.backbones.classifier import Classifier
from birt_engine.runs.assessment import Assessment
from birt_engine.runs.folder import Run
from birt_engine.training.learner.encoding import encoded
from birt_engine.training.learner.novelty import NearestRow
from birt_engine.training.learner.scoring import Answers, answer, threshold_for, verdicts_on
from birt_engine.training.loop.trainer import Trainer

if TYPE_CHECKING:
    from birt_engine.models.setup import ChangeSetup

_FEWEST_TEST_IMAGES = 20  # for a threshold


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
    familiarity, names = validation.familiarity, setup.stream.class_names
    temperature = validation.temperature
    if len(images):
        chunks = encoded(trainer.backbone, images, torch.arange(len(images)), trainer.host.poll)
        nearest = NearestRow(parent.untrained, features) if parent.untrained else None
        answers, kind = answer(headline, chunks, nearest, temperature), "test photos"
        if familiarity is None or len(images) >= _FEWEST_TEST_IMAGES:
            familiarity = answers.familiarity
    elif (scores := validation.out_of_fold) and familiarity is not None:
        images, kind = setup.stream.train.taking(scores.rows.tolist()), "cross-validated photos"
        answers = Answers(scores.logits / temperature, familiarity[scores.rows])
    else:
        threshold = parent.run.finished().saved.unknown_below if parent.run else None
        return Scores(None, {"unknown_below": threshold, "temperature": temperature})
    threshold = threshold_for(familiarity, run.preset.keep.unknown_share)
    digests = [digest.hex() for digest in images.identities()]
    images = replace(images, files=[setup.record.by_digest[d].path or "" for d in digests])
    owner = f"{run.record.model}@{run.record.version}" if run.record.model else f"run {run.id}"
    assessment = Assessment(
        class_names=names,
        verdicts=verdicts_on(images, names, answers, names, threshold),
        source=f"the {kind} of {owner}",
        warnings=setup.stream.warnings,
        trained_on=None if setup.record.unrecorded_run else 0,
        digests=digests,
    )
    return Scores(assessment, {"unknown_below": threshold, "temperature": temperature})
