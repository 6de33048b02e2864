"""What a finished run keeps: its headline model, that model's answers, and what a lesson needs."""

import math

import torch
from torch import Tensor

from birt_engine.common.files import replace_text
from birt_engine.common.randomness import generator_for
from birt_engine.common.tensor_files import digests_tensor, flattened, write_tensors
from birt_engine.data.images.image_set import Images
from birt_engine.runs.assessment import Assessment
from birt_engine.runs.events import WeightsSaved
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import write_image_record
from birt_engine.training.learner.encoding import encoded
from birt_engine.training.learner.known_images import trained_identities, untrained_rows
from birt_engine.training.learner.scoring import answer, threshold_for, verdicts_on
from birt_engine.training.loop.trainer import Trainer
from birt_engine.training.reload_check import check_saved_model
from birt_engine.training.setup import Setup

_ROWS_FOR_A_THRESHOLD = 200


@torch.no_grad()
def save_artifacts(run: Run, trainer: Trainer, setup: Setup) -> WeightsSaved:
    preset, backbone, poll = run.preset, trainer.backbone, trainer.host.poll
    names, images, models = (
        setup.stream.class_names,
        trainer.evaluation_images,
        trainer.models(),
    )
    headline = models[preset.headline_model]
    with trainer.hardware.autocast():
        answers = answer(headline, encoded(backbone, images, torch.arange(len(images)), poll))
    unseen = untrained_rows(images, trained_identities(setup.record))
    each = max(preset.keep.held_out, math.ceil(_ROWS_FOR_A_THRESHOLD / len(names)))
    threshold = threshold_for(
        answers.familiarity[_sample(images, unseen, each)], preset.keep.unknown_share
    )
    held_out = {}
    if len(rows := _sample(images, unseen, preset.keep.held_out)):
        tokens = torch.cat([chunk.half() for chunk in encoded(backbone, images, rows, poll)])
        digests = images.digests()
        held_out = {
            "tokens": tokens,
            "labels": images.labels[rows],
            "digests": digests_tensor([digests[row] for row in rows]),
        }
    assessment = Assessment(
        class_names=names,
        verdicts=verdicts_on(images, names, answers, names, threshold),
        source=f"the {preset.evaluated_on} images of run {run.id}"
        + ", with those kept of earlier classes" * bool(run.record.inherited),
        warnings=setup.stream.warnings,
        trained_on=None if setup.record.unrecorded_run else len(images) - len(unseen),
    )
    replace_text(run.evaluation_path, assessment.model_dump_json())
    if run.record.records_images:
        in_memory = map(bytes.hex, trainer.learner.memory.digests)
        write_image_record(run.path, setup.record.holding(setup.record.images, in_memory))
    weights = {"encoder": backbone.encoder.state_dict(), "classifier": headline.state_dict()}
    for_later = {
        "learner": trainer.learner.state_dict(),
        "tuned": trainer.tuned.state_dict() if trainer.tuned else {},
        "held_out": held_out,
        **{f"models.{name}": model.state_dict() for name, model in models.items()},
    }
    saved = WeightsSaved(
        sha256=write_tensors(run.weights_path, flattened(weights)),
        learner_sha256=write_tensors(run.learner_path, flattened(for_later)),
        held_out_bytes=sum(tensor.nbytes for tensor in held_out.values()),
        unknown_below=threshold,
    )
    check_saved_model(run, saved, trainer, headline, images)
    return saved


def _sample(images: Images, among: list[int], each: int) -> Tensor:
    """Up to that many rows of each class. At random, as neighbouring photos are often alike."""
    allowed = torch.tensor(among, dtype=torch.int64)
    by_class = {label: images.rows_of(label, allowed) for label in images.labels.unique().tolist()}
    orders = {
        label: generator_for(label, "kept").permutation(len(r)) for label, r in by_class.items()
    }
    return torch.cat([rows[orders[label][:each]] for label, rows in by_class.items()])
