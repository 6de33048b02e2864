"""What a run would read at a path, for people to look at before they train. Needs no torch."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from birt_engine.common.errors import PresetError
from birt_engine.common.progress import Progress, no_progress
from birt_engine.common.text import format_bytes
from birt_engine.config.presets.conflicts import task_conflicts
from birt_engine.config.presets.fields import flatten
from birt_engine.config.presets.loading import anchor_path, build_preset, load_preset
from birt_engine.config.schema.data import Data
from birt_engine.data.cache.archives import local_file
from birt_engine.data.layouts.checks import training_faults
from birt_engine.data.layouts.groups import join_groups
from birt_engine.data.layouts.survey import survey_path
from birt_engine.data.layouts.table import Survey
from birt_engine.data.tasks.curriculum import Curriculum, ImageCounts, arrange
from birt_engine.data.tasks.hold_out import split_rows

# A larger set takes minutes to decode, so its images are opened only on request.
MOST_OPENED_IMAGES = 10_000
MOST_OPENED_BYTES = 1_000_000_000


@dataclass(frozen=True)
class Overview:
    survey: Survey
    curriculum: Curriculum
    warnings: list[str]  # the ambiguities' texts come first
    notes: list[str]
    opened_images: bool

    @property
    def classes(self) -> dict[str, dict[str, int]]:
        """Each class's `train` and `evaluation` counts, in the order of learning."""
        plan = self.curriculum
        counts = zip(plan.class_names, plan.train_counts, plan.evaluation_counts, strict=True)
        return {name: {"train": train, "evaluation": tested} for name, train, tested in counts}


def survey_data(
    path: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    preset: str | Path | None = None,
    open_images: bool | None = None,
    progress: Progress = no_progress,
) -> Overview:
    """What a run would read at `path`: its classes, tasks and warnings.

    `overrides` are dotted preset keys. Without a `preset`, the others have their defaults, and
    `data.tasks` is `auto`. Opening the images finds duplicate, blank and unreadable ones; None
    opens them if they are few. Data that a run would refuse raises InputError.
    """
    settings = {"data.dataset": "folder", "data.path": path, **flatten(overrides or {})}
    if preset is None:
        anchored = anchor_path({"data.tasks": "auto"} | settings, Path.cwd())
        data = build_preset(anchored, "settings").data
    else:
        data = load_preset(preset, settings).data
    survey = survey_path(data.path or "", data, progress)
    survey.refuse(training_faults(survey))
    arranging = partial(_curriculum, survey.path, data)
    if open_images or (open_images is None and is_small(survey)):
        from birt_engine.data.tasks.splitting import split_files  # NumPy is slow to import

        split = split_files(survey, data, arranging, progress)
        return Overview(survey, split.curriculum, split.warnings, split.notes, opened_images=True)
    join_groups(survey, data)
    curriculum = split_rows(survey, data, arranging)[0]
    warnings, notes = [*survey.cautions, *curriculum.warnings], [*survey.notes, *curriculum.notes]
    if open_images is None:
        notes.append(
            f"No image was opened, as there are over {MOST_OPENED_IMAGES:,} or "
            f"{format_bytes(MOST_OPENED_BYTES)}. A run looks for copies and for blank or "
            "unreadable images, and so does --open-images."
        )
    return Overview(survey, curriculum, warnings, notes, opened_images=False)


def _curriculum(path: str, data: Data, counts: ImageCounts) -> Curriculum:
    if conflicts := list(task_conflicts(data, counts.class_names)):
        raise PresetError(f"for {path}", [conflict.problem for conflict in conflicts])
    curriculum = arrange(counts, data)
    curriculum.refuse_untested_tasks(data)
    return curriculum


def is_small(survey: Survey) -> bool:
    if len(survey.rows) > MOST_OPENED_IMAGES:
        return False
    size = 0
    for row in survey.rows:
        with suppress(OSError):  # opening it will say why
            size += os.path.getsize(local_file(row.file))
    return size <= MOST_OPENED_BYTES
