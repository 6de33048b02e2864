"""What a lesson would teach a finished run, and making its run. Needs no torch."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from birt_engine.common.errors import InputError, PresetError, Problem
from birt_engine.common.files import file_sha256
from birt_engine.common.progress import Progress, no_progress
from birt_engine.common.text import printable
from birt_engine.config.presets.conflicts import memory_conflicts
from birt_engine.config.presets.fields import flatten
from birt_engine.config.presets.other_images import for_other_images
from birt_engine.config.presets.preset import Preset
from birt_engine.data.layouts.checks import training_faults
from birt_engine.data.layouts.survey import survey_path
from birt_engine.data.tasks.curriculum import ImageCounts, arrange
from birt_engine.models.class_names import Naming, match_names, other_reading
from birt_engine.runs.folder import PRESET_FILE, Run
from birt_engine.runs.image_record import IMAGES_FILE
from birt_engine.runs.lineage import Inheritance
from birt_engine.training.plan import Plan


@dataclass(frozen=True)
class LessonPlan:
    parent: Run
    plan: Plan  # of the lesson's one task, among all the classes
    new: list[str]
    known: list[str]  # those of which the folder has more images
    naming: Naming
    warnings: list[str]
    notes: list[str]

    def make_run(self) -> Run:
        return make_lesson(self)


def plan_lesson(
    parent: Run,
    path: str | Path,
    overrides: Mapping[str, Any] | None = None,
    aliases: Mapping[str, str] | None = None,
    progress: Progress = no_progress,
    class_name: str | None = None,
) -> LessonPlan:
    """`aliases` says which class a name in the folder stands for; itself, if it is a new one."""
    earlier, overrides = classes_of_teachable(parent), flatten(overrides or {})
    preset = _lesson_preset(parent, path, overrides)
    survey = survey_path(path, preset.data, progress)
    survey.refuse(training_faults(survey, fewest_classes=1))
    curriculum = arrange(ImageCounts.of_survey(survey), preset.data)
    found, aliases, notes = curriculum.class_names, dict(aliases or {}), []
    if class_name:
        naming = match_names([class_name], earlier, aliases, parent.aliases)
        meant = naming.aliases.get(class_name, class_name)
        naming = naming._replace(aliases=naming.aliases | dict.fromkeys(found, meant))
    else:
        naming = match_names(found, earlier, aliases, parent.aliases)
        notes = other_reading(path, found, earlier, bool(aliases) or "data.classes" in overrides)
    if not sum(curriculum.evaluation_counts):
        message = "A class needs two or more: some to learn from, and one to measure the lesson on."
        raise InputError(f"Too few images in {path}", message)
    taught = [naming.aliases.get(name, name) for name in found]
    names = list(dict.fromkeys([*earlier, *taught]))
    if conflicts := list(memory_conflicts(preset, len(names))):
        raise PresetError(preset.name, [conflict.problem for conflict in conflicts])
    train, evaluation = [0] * len(names), [0] * len(names)
    for name, trained, evaluated in zip(
        taught, curriculum.train_counts, curriculum.evaluation_counts, strict=True
    ):
        train[names.index(name)] += trained
        evaluation[names.index(name)] += evaluated
    held = list(parent.summary().buffer.values())
    plan = Plan(
        preset,
        names,
        train,
        evaluation,
        parent.finished().prepared.channels,
        [{label: count for label, count in enumerate(train) if count}],
        inherited_rows=held or [0] * len(earlier),
    )
    return LessonPlan(
        parent,
        plan,
        new=names[len(earlier) :],
        known=[name for name in earlier if name in taught],
        naming=naming,
        notes=notes,
        warnings=[*survey.cautions, *curriculum.warnings, *_memory_warnings(plan)],
    )


def classes_of_teachable(parent: Run) -> list[str]:
    prepared, saved = parent.finished()
    if saved.learner_sha256 is None:
        raise InputError(
            f"Run {parent.id} cannot be taught",
            "It is of format 1, which kept no memory. Train it again, and teach that: "
            f"birt-tui run {shlex.quote(str(parent.path / PRESET_FILE))}",
        )
    parent.record.require_method()
    return prepared.class_names


def _lesson_preset(parent: Run, path: str | Path, overrides: dict[str, Any]) -> Preset:
    folder = os.path.basename(os.path.abspath(path))
    rate = overrides.get("lesson.learning_rate", parent.preset.lesson.learning_rate)
    settings = {
        "name": _shortened(f"{parent.record.name} + {printable(folder)}"),
        "augment.flip": parent.preset.flip_probability,  # its default depends on the data set
        "data.hold_out": "name",
        "training.learning_rate": rate or parent.preset.training.learning_rate,
        "finetune.source": "memory",
    }
    preset = for_other_images(parent.preset, path, settings | overrides)
    if preset.finetune.source != "memory":
        problem = Problem("finetune.source", "must be memory, as a lesson has no old images")
        raise PresetError(preset.name, [problem])
    return preset


def _shortened(name: str) -> str:
    return name if len(name) <= 200 else f"{name[:60]}…{name[-139:]}"


def _memory_warnings(plan: Plan) -> list[str]:
    """Only where the lesson takes rows from a class, or leaves the new ones as few."""
    is_full = plan.memory_rows // len(plan.class_names) <= max(plan.inherited_rows)
    return [plan.crowding] if plan.crowding and is_full else []


def make_lesson(lesson: LessonPlan) -> Run:
    """A queued run, with its own copy of what it needs from its parent."""
    lesson.naming.refuse_doubts()
    parent = lesson.parent
    prepared, saved = parent.finished()
    assert saved.learner_sha256
    inherited = Inheritance(
        chain=parent.summary().chain,
        class_names=prepared.class_names,
        channels=prepared.channels,
        pretrained=prepared.pretrained,
        data_fingerprint=prepared.data_fingerprint,
        weights_sha256=saved.sha256,
        learner_sha256=saved.learner_sha256,
        aliases=lesson.naming.aliases,
        rows_held=lesson.plan.inherited_rows,
        warnings=_memory_warnings(lesson.plan),
        has_record=parent.record.records_images,
    )
    files = {parent.weights_path: saved.sha256, parent.learner_path: saved.learner_sha256}
    for file, sha256 in files.items():
        if not file.is_file() or file_sha256(file) != sha256:
            message = f"{file} is missing or damaged. Copy the run again."
            raise InputError(f"Run {parent.id} cannot be taught", message)
    parent.image_record()  # so that a damaged one is named where it lies
    copied = [*files, *[parent.path / IMAGES_FILE] * inherited.has_record]
    return Run.create(lesson.plan.preset, inherited=inherited, inherited_files=copied)
