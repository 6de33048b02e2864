"""Saving a finished run, and restoring its learner. `runs/saved_files.py` lists the files."""

import copy
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.classifier import Classifier
from birt_engine.common.files import link_or_copy
from birt_engine.common.tensor_files import digests_from, flattened, under, write_tensors
from birt_engine.runs import events as ev
from birt_engine.runs.assessment import Assessment
from birt_engine.runs.folder import Run
from birt_engine.runs.saved_files import (
    BASE_FILE,
    FEATURES,
    MEMORY,
    ROWS_FOLDER,
    TEST,
    write_text_files,
)
from birt_engine.training.learner.learner import Learner
from birt_engine.training.learner.novelty import headless_state
from birt_engine.training.learner.row_files import StoredRows
from birt_engine.training.loop.trainer import Trainer
from birt_engine.training.reload_check import check_saved_model

if TYPE_CHECKING:
    from birt_engine.training.setup import Setup

Rows = Mapping[bytes, Tensor]  # by their images' digests


@dataclass(frozen=True)
class Outcome:
    """What a run saves beside its learner."""

    assessment: Assessment | None
    calibration: Mapping[str, Any]  # the fields of WeightsSaved that shape its answers
    test_rows: Rows
    # Only a change has the rest.
    features: Rows = field(default_factory=dict)
    untrained: Classifier | None = None
    keeps_learner: bool = True  # or its next version is fitted afresh to the rows
    parent: Run | None = None
    parent_rows: Mapping[str, StoredRows] = field(default_factory=dict)  # by kind
    events: Sequence[ev.Event] = ()


def save_run(run: Run, trainer: Trainer, setup: "Setup") -> list[ev.Event]:
    """Gives the events that end the run's log. No stop may come between them."""
    models, memory = trainer.models(), trainer.learner.memory
    headline = models[run.preset.headline_model]
    outcome = setup.outcome(run, trainer, headline)
    record = setup.record.holding(setup.record.images, map(bytes.hex, memory.digests))
    weights = {"classifier": headline.state_dict()}
    learner_state, memory_rows = _without_rows(trainer)
    if not run.record.model:  # an experiment stands alone, with all the models of its method
        weights["encoder"] = trainer.backbone.encoder.state_dict()
        learner_state |= flattened({f"models.{n}": f.state_dict() for n, f in models.items()})
    shutil.rmtree(run.path / ROWS_FOLDER, ignore_errors=True)  # as a kill may have left it
    rows = {MEMORY: memory_rows, TEST: outcome.test_rows, FEATURES: outcome.features}
    saved = ev.WeightsSaved(
        sha256=write_tensors(run.weights_path, flattened(weights)),
        base_sha256=_write_base(run, trainer.backbone, outcome) if run.record.model else None,
        learner_sha256=write_tensors(
            run.learner_path, learner_state if outcome.keeps_learner else {}
        ),
        row_files={
            kind: outcome.parent_rows.get(kind, StoredRows()).write_next(run.path, own)
            for kind, own in rows.items()
        },
        text_files=write_text_files(run.path, record, outcome.assessment),
        held_out_bytes=sum(row.nbytes for row in outcome.test_rows.values()),
        refits=outcome.untrained is not None,
        **outcome.calibration,
    )
    if images := trainer.evaluation_images or trainer.train_images:
        check_saved_model(run, saved, trainer, headline, images)
    return [*outcome.events, saved]


def _write_base(run: Run, backbone: Backbone, outcome: Outcome) -> str:
    if outcome.parent and (sha256 := outcome.parent.finished().saved.base_sha256):
        link_or_copy(outcome.parent.path / BASE_FILE, run.path / BASE_FILE)
        return sha256
    untrained = headless_state(outcome.untrained) if outcome.untrained else {}
    base = {"encoder": backbone.encoder.state_dict(), "untrained": untrained}
    return write_tensors(run.path / BASE_FILE, flattened(base))


def _rows_key(learner: Learner) -> str:
    return f"learner.memory.columns.{learner.method.stores}"


def _without_rows(trainer: Trainer) -> tuple[dict[str, Tensor], Rows]:
    """The learner's state, and apart from it the memory's rows."""
    learner, tuned = trainer.learner, trainer.tuned.state_dict() if trainer.tuned else {}
    state = flattened({"learner": learner.state_dict(), "tuned": tuned})
    if (key := _rows_key(learner)) not in state:
        return state, {}
    column, state[key] = state[key], state[key][:0]
    return state, dict(zip(learner.memory.digests, column, strict=True))


def restore_learner(
    backbone: Backbone, state: Mapping[str, Tensor], rows: Rows
) -> tuple[Learner, Classifier | None]:
    """From a run's learner file and its memory's rows. With it comes its fine-tuned f, if any."""
    learner, tuned = Learner(backbone.preset, backbone), None
    if rows:
        digests = digests_from(state["learner.memory.digests"])
        state = {**state, _rows_key(learner): torch.stack([rows[digest] for digest in digests])}
    learner.load_state_dict(under("learner", state))
    if weights := under("tuned", state):
        tuned = copy.deepcopy(backbone.classifier)
        tuned.load_state_dict(weights)
    return learner, tuned
