"""A lesson's setup: its parent's learner, with a larger head and g frozen.

Its first task is all that the parent knew. That has no images to train on, and is evaluated on g's
outputs for the held-out images that the parent kept. Its second is the lesson's folder.
"""

from dataclasses import replace

import torch

from birt_engine.backbones.factory import build_backbone
from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.common.task import Task
from birt_engine.common.tensor_files import read_tensors
from birt_engine.data.images.image_set import Images
from birt_engine.data.layouts.table import counted
from birt_engine.data.tasks.other_paths import load_lesson
from birt_engine.data.tasks.stream import TaskStream
from birt_engine.runs.folder import INHERITED_FOLDER, Run
from birt_engine.runs.image_record import ImageRecord, read_image_record
from birt_engine.runs.lineage import Inheritance
from birt_engine.training.hardware import Hardware
from birt_engine.training.learner.encoded_cache import encode_once
from birt_engine.training.learner.encoding import encoded, with_channels
from birt_engine.training.learner.known_images import identified, trained_identities, untrained_rows
from birt_engine.training.learner.method_modules import add_method_modules
from birt_engine.training.learner.parent import Parent, restore_parent
from birt_engine.training.setup import Checks, Setup, recorded


def set_up_lesson(run: Run, hardware: Hardware, checks: Checks, progress: Progress) -> Setup:
    preset, inherited = run.preset, run.record.inherited
    assert inherited
    lesson = load_lesson(preset.data, progress, mapped=bool(inherited.pretrained))
    lesson = _renumbered(lesson, inherited)
    progress("Loading the parent's model", 0, 0)
    parent = _load_parent(run, inherited, hardware.device)
    train, evaluation = identified(parent.record, lesson.train, lesson.evaluation)
    lesson = replace(lesson, train=train, evaluation=evaluation)
    if run.record.records_images:  # a lesson of format 2 resumes with the images that it had
        lesson = _without_leaks(lesson, parent.record)
    checks.stream(lesson)
    learner, backbone, names = parent.learner, parent.learner.backbone, lesson.class_names
    learner.grow(len(names))
    if parent.tuned:
        parent.tuned.head.grow(len(names))
    train, evaluation = lesson.train, lesson.evaluation
    # Before any step, or replay would go on teaching the label that was corrected.
    learner.memory.relabel(dict(zip(train.identities(), train.labels.tolist(), strict=True)))
    if backbone.is_frozen:
        train, evaluation = encode_once(backbone, [train, evaluation], progress)
    backbone.freeze_encoder()  # or the kept outputs of g would go stale
    with torch.no_grad():
        rows = torch.arange(len(evaluation))
        chunks = encoded(backbone, evaluation, rows, lambda: progress("Encoding images", 0, 0))
        evaluation = replace(evaluation, pixels=torch.cat([c.half().cpu() for c in chunks]))
    record = recorded(parent.record, lesson, run)
    stream = _after_earlier_classes(replace(lesson, evaluation=evaluation), parent.held_out)
    relabelled = sum(
        old.class_name != record.by_digest[old.digest].class_name for old in parent.record.images
    )
    inputs = replace(stream, train=train)
    return Setup(stream, inputs, learner, inherited.pretrained, record, parent.tuned, relabelled)


def _load_parent(run: Run, parent: Inheritance, device: torch.device) -> Parent:
    kept = read_tensors(run.inherited(run.learner_path), parent.learner_sha256)
    names = parent.class_names
    backbone = build_backbone(run.preset, parent.channels, len(names), parent.pretrained)
    add_method_modules(backbone, run.preset)
    weights = read_tensors(run.inherited(run.weights_path), parent.weights_sha256)
    try:
        backbone.load_state_dict(weights)
    except RuntimeError as error:
        remedy = f"Keep the settings and the code that shaped the modules of {run.preset.method}."
        raise InputError("The parent's weights do not fit", f"{remedy}\n{error}") from error
    record = ImageRecord(unrecorded_run=parent.chain[-1].id)
    if parent.has_record:
        record = read_image_record(run.path / INHERITED_FOLDER)
    return restore_parent(backbone.to(device), kept, record, names)


def _renumbered(lesson: TaskStream, parent: Inheritance) -> TaskStream:
    """With the parent's classes first, and its channels."""
    taught = [parent.aliases.get(name, name) for name in lesson.class_names]
    names = list(dict.fromkeys([*parent.class_names, *taught]))
    numbers = torch.tensor([names.index(name) for name in taught])
    train, evaluation = (
        replace(with_channels(images, parent.channels), labels=numbers[images.labels])
        for images in (lesson.train, lesson.evaluation)
    )
    task = replace(
        lesson.tasks[0], classes=numbers.unique().tolist(), known=len(parent.class_names), name=None
    )
    fingerprint = parent.joined_with(lesson.fingerprint)
    return replace(
        lesson,
        class_names=names,
        warnings=[*lesson.warnings, *parent.warnings],
        tasks=[task],
        train=train,
        evaluation=evaluation,
        fingerprint=fingerprint,
        has_test_split=False,
    )


def _without_leaks(lesson: TaskStream, record: ImageRecord) -> TaskStream:
    """An evaluation image that an earlier run trained on is learnt again, and not scored."""
    (task,), own, earlier = lesson.tasks, lesson.evaluation, trained_identities(record)
    again = [row for row, identity in enumerate(own.identities()) if identity in earlier]
    train = lesson.train.joined(own.taking(again)) if again else lesson.train
    evaluation = own.taking(untrained_rows(own, set(train.identities())))
    warnings = [*lesson.warnings, *record.gaps]
    if again:
        count = counted(len(again), "image")
        warnings.append(f"No figure counts {count} that an earlier run was trained on.")
    task = replace(task, train=torch.arange(len(train)), evaluation=torch.arange(len(evaluation)))
    return replace(lesson, tasks=[task], train=train, evaluation=evaluation, warnings=warnings)


def _after_earlier_classes(lesson: TaskStream, held_out: Images) -> TaskStream:
    (task,), own = lesson.tasks, lesson.evaluation
    again = {*lesson.train.identities(), *own.identities()}  # these must not count, or not twice
    held_out = held_out.taking(untrained_rows(held_out, again))
    rows = torch.arange(len(held_out))
    if not len(held_out):
        if not len(own):
            raise InputError(
                "The lesson has nothing to be measured on",
                "All of its images have been trained on, and the parent kept no others. Add new "
                "images.",
            )
        unmeasured = "The parent kept no held-out images, so the figures cover only this lesson's."
        return replace(lesson, warnings=[*lesson.warnings, unmeasured])
    tasks = [replace(task, evaluation=rows, scores_earlier=True)]
    if len(own):
        earlier = Task(torch.arange(0), rows, list(range(task.known)), known=0)
        tasks = [earlier, replace(task, evaluation=task.evaluation + len(rows))]
    sampled = (
        f"Earlier classes are measured on the {len(rows):,} held-out images that were kept of "
        "them. `birt-tui evaluate RUN PATH` measures them on a whole test set."
    )
    evaluation = held_out.joined(own) if len(own) else held_out
    return replace(lesson, tasks=tasks, evaluation=evaluation, warnings=[*lesson.warnings, sampled])
