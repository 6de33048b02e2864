"""The public functions that make and change models. Each imports torch on its first call."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from birt_engine.common.control import Control
from birt_engine.common.progress import Progress, no_progress
from birt_engine.models.execution import train_new
from birt_engine.models.images import ModelImage, images_of_run
from birt_engine.models.packing import add_copy, add_packed, pack_version
from birt_engine.models.planning import (
    open_version,
    plan_adoption,
    plan_edit,
    plan_learning,
    plan_teaching,
    teachable,
)
from birt_engine.models.reencoding import plan_reencoding
from birt_engine.runs.folder import Run
from birt_engine.runs.lookup import RunReference, as_finished_run
from birt_engine.runs.recorder import EventSink
from birt_engine.runs.summary import RunSummary


def learn(
    path: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
    test: str | Path | None = None,
    fast: bool = False,
    on_event: EventSink | None = None,
    control: Control | None = None,
) -> RunSummary:
    """Make a named model from the labelled photos at `path`. It is named after them by default.

    With `fast` it has the small encoder alone.
    """
    plan = plan_learning(path, overrides, name=name, test=test, fast=fast)
    return train_new(plan.make_run(), on_event=on_event, control=control)


def teach(
    run: RunReference,
    path: str | Path | Sequence[str | Path] = (),
    overrides: Mapping[str, Any] | None = None,
    *,
    aliases: Mapping[str, str] | None = None,
    class_name: str | None = None,
    test: str | Path | None = None,
    force: bool = False,
    on_event: EventSink | None = None,
    control: Control | None = None,
) -> RunSummary:
    """Teach the images at `path` to a model, as its next version, or to a run, as a new run.

    `aliases` says which class a name at `path` stands for; itself, if it is a new one. With
    `class_name` all images are of that class, and `path` may list image files.
    """
    paths = [path] if isinstance(path, str | Path) else path
    plan = plan_teaching(
        teachable(run),
        paths,
        overrides,
        aliases=aliases,
        class_name=class_name,
        test=test,
        force=force,
    )
    return train_new(plan.make_run(), on_event=on_event, control=control)


def edit(
    model: RunReference,
    *,
    rename: Mapping[str, str] | None = None,
    remove: Iterable[str] = (),
    relabel: Mapping[str | Path, str] | None = None,
    forget: Iterable[str | Path] = (),
    force: bool = False,
    on_event: EventSink | None = None,
    control: Control | None = None,
) -> RunSummary:
    """Make a model's next version, with classes renamed or removed and photos relabelled or gone.

    Renaming onto a class merges the two. A photo is its file, its first path or its digest.
    """
    plan = plan_edit(
        model, rename=rename, remove=remove, relabel=relabel, forget=forget, force=force
    )
    return train_new(plan.make_run(), on_event=on_event, control=control)


def reencode(
    model: RunReference,
    overrides: Mapping[str, Any] | None = None,
    *,
    fast: bool = False,
    photos: str | Path | None = None,
    skip_missing: bool = False,
    force: bool = False,
    on_event: EventSink | None = None,
    control: Control | None = None,
) -> RunSummary:
    """Make a model's next version from its photos' files, with the encoders that `learn` would use.

    `photos` is a folder in which to look for files that have moved.
    """
    plan = plan_reencoding(
        model, overrides, fast=fast, photos=photos, skip_missing=skip_missing, force=force
    )
    return train_new(plan.make_run(), on_event=on_event, control=control)


def list_images(
    model: RunReference,
    class_name: str | None = None,
    *,
    doubtful: bool = False,
    progress: Progress = no_progress,
) -> list[ModelImage]:
    """The photos that a model knows. With `doubtful`, the likeliest wrong label comes first."""
    return images_of_run(as_finished_run(model), class_name, doubtful, progress)


def pack_model(model: RunReference, file: str | Path) -> Path:
    """Write a version as one file, from which `add_model` makes a model on any machine."""
    return pack_version(open_version(model)[0], Path(file))


def add_model(source: RunReference, name: str | None = None) -> RunSummary:
    """Make a model from a file that `pack_model` wrote, or from a finished run."""
    if not isinstance(source, Run) and Path(source).is_file():
        return add_packed(Path(source), name).summary()
    run = as_finished_run(source)
    if run.record.model:
        return add_copy(run, name).summary()
    return train_new(plan_adoption(run, name).make_run())
