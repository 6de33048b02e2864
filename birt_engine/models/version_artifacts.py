"""What a model's finished version saves: f, its record and answers, and links to what it shares."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from birt_engine.backbones.classifier import Classifier
from birt_engine.common.files import link_or_copy, replace_text
from birt_engine.common.tensor_files import flattened, write_tensors
from birt_engine.models.comparison import compare
from birt_engine.models.notices import held_back, past_budget
from birt_engine.models.stored_version import ROW_KEYS
from birt_engine.models.version_setup import VersionSetup
from birt_engine.runs import events as ev
from birt_engine.runs.assessment import Assessment
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import write_image_record
from birt_engine.runs.lineage import version_cost
from birt_engine.runs.version_files import BASE_FILE, FEATURES, MEMORY, ROWS_FOLDER, TEST
from birt_engine.training.learner.encoding import encoded
from birt_engine.training.learner.novelty import NearestRow, headless_state
from birt_engine.training.learner.scoring import Answers, answer, threshold_for, verdicts_on
from birt_engine.training.loop.trainer import Trainer
from birt_engine.training.reload_check import check_saved_model

_FEWEST_TEST_IMAGES = 20  # for a threshold


def save_version(run: Run, trainer: Trainer, setup: VersionSetup) -> Iterator[ev.Event]:
    memory, headline = setup.learner.memory, trainer.models()[run.preset.headline_model]
    record, change, features = setup.record, setup.change, setup.validation.features
    features = {digest: features[digest] for digest in memory.digests} if features else {}
    write_image_record(run.path, record.holding(record.images, map(bytes.hex, memory.digests)))
    threshold, assessment = _score(run, trainer, setup, headline, features)
    if assessment:
        replace_text(run.evaluation_path, assessment.model_dump_json())
    warnings = []
    if not change.is_first:
        before = _parent_answers(trainer, setup)
        yield (compared := compare(setup.parent, change, record, assessment, before))
        if version_cost(compared).is_clearly_worse and not change.force:
            warnings.append(held_back(str(run.record.model), run.record.version))
    if setup.all_rows and len(memory) < len(setup.stream.train):
        warnings.append(past_budget(len(memory)))
    yield from (ev.Noted(level="warning", text=text, about_results=True) for text in warnings)
    saved = _write_tensors(run, trainer, setup, headline, features)
    saved.unknown_below, saved.temperature = threshold, setup.validation.temperature
    if images := setup.stream.evaluation or setup.stream.train:
        check_saved_model(run, saved, trainer, headline, images)
    yield saved


@torch.no_grad()
def _score(
    run: Run,
    trainer: Trainer,
    setup: VersionSetup,
    headline: Classifier,
    features: Mapping[bytes, Tensor],
) -> tuple[float | None, Assessment | None]:
    """The threshold for unknown images, and the answers on the test rows or out of fold."""
    parent, validation, images = setup.parent, setup.validation, setup.stream.evaluation
    familiarity, names = validation.familiarity, setup.stream.class_names
    if len(images):
        chunks = encoded(trainer.backbone, images, torch.arange(len(images)), trainer.host.poll)
        nearest = NearestRow(parent.untrained, features) if parent.untrained else None
        answers, kind = answer(headline, chunks, nearest, validation.temperature), "test photos"
        if familiarity is None or len(images) >= _FEWEST_TEST_IMAGES:
            familiarity = answers.familiarity
    elif (scores := validation.out_of_fold) and familiarity is not None:
        images, kind = setup.stream.train.taking(scores.rows.tolist()), "cross-validated photos"
        answers = Answers(scores.logits / validation.temperature, familiarity[scores.rows])
    else:
        return parent.run.finished().saved.unknown_below if parent.run else None, None
    threshold = threshold_for(familiarity, run.preset.keep.unknown_share)
    digests = [digest.hex() for digest in images.identities()]
    images = replace(images, files=[setup.record.by_digest[d].path or "" for d in digests])
    return threshold, Assessment(
        class_names=names,
        verdicts=verdicts_on(images, names, answers, names, threshold),
        source=f"the {kind} of {run.record.model}@{run.record.version}",
        warnings=setup.stream.warnings,
        trained_on=None if setup.record.unrecorded_run else 0,
        digests=digests,
    )


@torch.no_grad()
def _parent_answers(trainer: Trainer, setup: VersionSetup) -> dict[str, str]:
    """By digest, the class that the parent gave each image that it had not been trained on."""
    parent, images = setup.parent, setup.stream.evaluation
    stored, answers = parent.run.evaluation() if parent.run else None, {}
    if stored:
        answers = {d: v.predicted for d, v in zip(stored.digests, stored.verdicts, strict=True)}
    digests = [digest.hex() for digest in images.identities()]
    if rows := [row for row, digest in enumerate(digests) if digest not in answers]:
        chunks = encoded(trainer.backbone, images, torch.tensor(rows), trainer.host.poll)
        labels = answer(setup.parent_classifier, chunks).logits.argmax(dim=1).tolist()
        answers |= {digests[r]: parent.class_names[n] for r, n in zip(rows, labels, strict=True)}
    return answers


def _write_tensors(
    run: Run,
    trainer: Trainer,
    setup: VersionSetup,
    headline: Classifier,
    features: Mapping[bytes, Tensor],
) -> ev.WeightsSaved:
    parent, memory, tuned = setup.parent, setup.learner.memory, trainer.tuned
    shutil.rmtree(run.path / ROWS_FOLDER, ignore_errors=True)  # as a kill may have left it
    state = flattened(
        {"learner": setup.learner.state_dict(), "tuned": tuned.state_dict() if tuned else {}}
    )
    rows: dict[bytes, Tensor] = {}
    for key in state.keys() & ROW_KEYS:
        rows, state[key] = dict(zip(memory.digests, state[key], strict=True)), state[key][:0]
    if setup.all_rows and len(memory) == len(setup.stream.train):
        state = {}  # the next version is fitted afresh
    if parent.run and (base_sha256 := parent.run.finished().saved.base_sha256):
        link_or_copy(parent.run.path / BASE_FILE, run.path / BASE_FILE)
    else:
        untrained = headless_state(parent.untrained) if parent.untrained else {}
        base = {"encoder": trainer.backbone.encoder.state_dict(), "untrained": untrained}
        base_sha256 = write_tensors(run.path / BASE_FILE, flattened(base))
    return ev.WeightsSaved(
        sha256=write_tensors(run.weights_path, flattened({"classifier": headline.state_dict()})),
        learner_sha256=write_tensors(run.learner_path, state),
        held_out_bytes=sum(row.nbytes for row in setup.test_rows.values()),
        base_sha256=base_sha256,
        row_files={
            MEMORY: parent.rows.write_next(run.path, rows),
            TEST: parent.test_rows.write_next(run.path, setup.test_rows),
            FEATURES: parent.features.write_next(run.path, features),
        },
        refits=parent.untrained is not None,
    )
