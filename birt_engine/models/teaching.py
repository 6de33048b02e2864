"""Teaching whatever a user names: a model gets its next version, and a plain run a lesson."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress, no_progress
from birt_engine.models.lessons import LessonPlan, plan_lesson
from birt_engine.models.packing import add_copy
from birt_engine.models.planning import VersionPlan, plan_teaching
from birt_engine.runs.folder import Run
from birt_engine.runs.lookup import open_finished_run


def teachable(reference: Run | str | Path) -> Run | str | Path:
    """A version's folder that was copied here alone first becomes a model of this home."""
    run = reference if isinstance(reference, Run) else open_finished_run(reference)
    if run.record.model and not run.listing_model():
        run.finished()
        return str(add_copy(run, None).record.model)
    return reference if run.record.model else run


def plan_any_lesson(
    parent: Run | str | Path,
    paths: Sequence[str | Path],
    overrides: Mapping[str, Any] | None = None,
    *,
    aliases: Mapping[str, str] | None = None,
    class_name: str | None = None,
    test: str | Path | None = None,
    force: bool = False,
    progress: Progress = no_progress,
) -> LessonPlan | VersionPlan:
    """`parent` is what `teachable` gave."""
    if not isinstance(parent, Run) or parent.record.model:
        return plan_teaching(
            parent,
            paths,
            overrides,
            class_name=class_name,
            aliases=aliases,
            test=test,
            force=force,
            progress=progress,
        )
    if len(paths) != 1 or test is not None or (class_name and Path(paths[0]).is_file()):
        raise InputError(
            f"Run {parent.id} is not a model",
            "A run is taught one folder. Single photos, several paths and --test need a model, "
            f"which `birt-tui models add {parent.reference}` makes of it.",
        )
    return plan_lesson(parent, paths[0], overrides, aliases, progress, class_name)
