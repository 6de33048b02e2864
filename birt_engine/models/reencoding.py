"""Moving a model to other encoders: a version that is learnt afresh from its photos' files."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress, no_progress
from birt_engine.common.text import counted, printable, some
from birt_engine.data.images.digests import content_digest
from birt_engine.data.layouts.survey import survey_images
from birt_engine.models.change import Photo
from birt_engine.models.downloads import download_notes
from birt_engine.models.opening import is_unchanged
from birt_engine.models.planning import ChangePlan, open_version
from birt_engine.models.settings import checked_settings, reencoded_preset
from birt_engine.runs.image_record import ImageRecord, KnownImage
from birt_engine.runs.lookup import RunReference

_MOST_NAMED = 20


def plan_reencoding(
    model: RunReference,
    overrides: Mapping[str, Any] | None = None,
    *,
    fast: bool = False,
    photos: str | Path | None = None,
    skip_missing: bool = False,
    force: bool = False,
    progress: Progress = no_progress,
) -> ChangePlan:
    """`photos` is a folder in which to look for those that have left their places."""
    parent, change = open_version(model)
    if (record := parent.image_record()).unrecorded_run:
        message = "It began with a run that kept no record of its photos. Use `birt-tui learn`."
        raise InputError(f"The model {parent.record.model} cannot be re-encoded", message)
    change.reencodes, change.force = True, force
    change.settings = checked_settings(overrides, fast)
    preset = reencoded_preset(parent, change.settings)
    files = _in_place(record, progress)
    if photos is not None:
        change.folders = [os.path.abspath(os.path.expanduser(photos))]
        found = survey_images(photos, preset.data, progress, "unlabelled")
        found.refuse()
        for done, row in enumerate(found.rows):
            progress("Looking for the photos", done, len(found.rows))
            with suppress(OSError):
                files.setdefault(content_digest(row.file).hex(), row.file)
    if missing := [image for image in record.images if image.digest not in files]:
        _refuse_missing(missing, record, skip_missing)
        count = counted(len(missing), "photo")
        change.warnings.append(f"Left out {count} that could not be found.")
    change.photos = [
        Photo(files[image.digest], image.class_name, image.role, image.group)
        for image in record.images
        if image.digest in files
    ]
    notes = [*(f"Left out: {_described(image)}" for image in missing), *download_notes(preset)]
    return ChangePlan(parent.record.model, parent, preset, change, notes=notes)


def _in_place(record: ImageRecord, progress: Progress) -> dict[str, str]:
    """The files that are where they were taught from, and unchanged, by digest."""
    files = {}
    for done, image in enumerate(record.images):
        progress("Looking for the photos", done, len(record.images))
        if image.path and is_unchanged(image.path, image.digest):
            files[image.digest] = os.path.abspath(image.path)
    return files


def _refuse_missing(missing: list[KnownImage], record: ImageRecord, is_allowed: bool) -> None:
    gone = {image.digest for image in missing}
    left = record.holding(image for image in record.images if image.digest not in gone).class_counts
    emptied = [name for name in record.class_counts if name not in left]
    if is_allowed and not emptied:
        return
    lines = [f"- {_described(image)}" for image in missing[:_MOST_NAMED]]
    if more := len(missing) - len(lines):
        lines.append(f"- and {more:,} more")
    remedy = (
        "Say where they are now, with --photos FOLDER, or do without them, with --skip-missing."
    )
    if emptied:
        remedy = (
            f"No photo is left of {some(emptied)}. Say where the photos are now, with --photos "
            "FOLDER, or first remove such a class, with `birt-tui edit --remove`."
        )
    title = f"Cannot find {len(missing):,} of the model's {len(record.images):,} photos"
    raise InputError(title, "\n".join([*lines, remedy]))


def _described(image: KnownImage) -> str:
    return printable(f"{image.path or image.digest} ({image.class_name})")
