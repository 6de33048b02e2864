"""Finding photos: those at a path with their classes, and one that a model already knows."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from birt_engine.backbones.sizes import settled
from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.common.text import counted, some
from birt_engine.config.presets.other_images import for_other_images
from birt_engine.config.presets.preset import Preset
from birt_engine.config.schema.data import Data
from birt_engine.data.images.digests import content_digest, digest_of
from birt_engine.data.images.formats import is_picture
from birt_engine.data.layouts.checks import NO_TRAINING_IMAGES, training_faults
from birt_engine.data.layouts.survey import survey_images, survey_path
from birt_engine.models.change import Photo
from birt_engine.models.class_names import checked_name
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import ImageRecord, KnownImage

_SHORTEST_DIGEST = 6


def is_one_photo(path: str | Path) -> bool:
    return is_picture(str(path)) and not os.path.isdir(path)


def photos_to_learn(
    path: str | Path,
    data: Data,
    warnings: list[str],
    progress: Progress,
    known: Collection[str] = (),
    class_name: str | None = None,
) -> list[Photo]:
    """The path's training photos, and those of its test split. Its warnings are appended."""
    if class_name is not None:
        survey = survey_images(path, data, progress, checked_name(class_name))
        survey.refuse()
        warnings += survey.cautions
        return [
            Photo(r.file, r.class_name, "train", r.group, is_one_photo(path)) for r in survey.rows
        ]
    if is_one_photo(path) and os.path.exists(path):
        raise InputError(f"{path} is one photo", "Say what it shows, with --class NAME.")
    survey = survey_path(path, data, progress, known)
    if known:  # in a lesson, a class folder may have been emptied by sorting
        warnings += [f"The {f}." for f in survey.faults if f.endswith(NO_TRAINING_IMAGES)]
        survey.faults = [f for f in survey.faults if not f.endswith(NO_TRAINING_IMAGES)]
    survey.refuse(training_faults(survey, fewest_classes=1 if known else 2))
    warnings += survey.cautions
    if unused := sum(row.split == "validation" for row in survey.rows):
        split = survey.split_names["validation"]
        warnings.append(f"The {counted(unused, 'photo')} of {split} are neither learnt nor scored.")
    return [
        Photo(row.file, row.class_name, "train" if row.split == "train" else "test", row.group)
        for row in survey.rows
        if row.split != "validation"
    ]


def photos_to_test(
    path: str | Path,
    preset: Preset,
    settings: Mapping[str, Any],
    warnings: list[str],
    progress: Progress,
    known: Collection[str],
) -> list[Photo]:
    """The path's test split if it has one, and otherwise all of its photos."""
    reading = {
        key: settings[key]
        for key in ("data.classes", "data.exclude", "data.group")
        if key in settings
    }
    survey = survey_path(path, for_other_images(preset, path, reading).data, progress, known)
    survey.refuse()
    warnings += survey.cautions
    rows = [row for row in survey.rows if row.split == "test"] or survey.rows
    return [Photo(row.file, row.class_name, "test", row.group) for row in rows]


def content_digests(photos: Sequence[Photo], progress: Progress) -> dict[str, str]:
    """By file."""
    digests = {}
    for done, photo in enumerate(photos):
        progress("Reading the photos", done, len(photos))
        with suppress(OSError):  # decoding reports it
            digests[photo.file] = content_digest(photo.file).hex()
    return digests


def without_erased(
    photos: Sequence[Photo], digests: Mapping[str, str], record: ImageRecord
) -> list[Photo]:
    """A photo that was erased comes back only if the user names it. `digests` are by file."""
    erased = record.erased_among(digests.values())
    return [photo for photo in photos if photo.is_named or digests.get(photo.file) not in erased]


def left_out_warning(count: int) -> list[str]:
    text = (
        f"Left out {counted(count, 'photo')} that had been erased from the model. To learn one "
        "again, name its file, with --class."
    )
    return [text] if count else []


def find_image(run: Run, record: ImageRecord, reference: str | Path) -> KnownImage:
    """By its file, wherever that lies now, by the path that it came from, or by its digest."""
    if image := record.find(text := str(reference)):
        return image
    path = os.path.abspath(os.path.expanduser(text))
    if os.path.isfile(path) and (image := _by_content(run, record, path)):
        return image
    found = [image for image in record.images if image.path in (path, text)]
    if len(text) >= _SHORTEST_DIGEST:
        found += [image for image in record.images if image.digest.startswith(text.lower())]
    if len(found) > 1:
        digests = some(image.digest for image in found)
        raise InputError(f"Several photos go by {text}", f"Give the digest of one: {digests}.")
    if not found:
        message = f"`birt-tui images {run.record.model}` lists the photos that it knows."
        raise InputError(f"The model knows no photo {text}", " ".join([message, *record.gaps]))
    return found[0]


def _by_content(run: Run, record: ImageRecord, path: str) -> KnownImage | None:
    from birt_engine.data.images.pictures import UnreadablePictureError, read_picture  # slow

    if image := record.find(content_digest(path).hex()):
        return image
    try:
        data = settled(run.preset, run.finished().prepared.pretrained).data
        pixels = read_picture(path, data.image_size, data=data)
    except UnreadablePictureError:
        return None
    return record.find(digest_of(pixels.tobytes()).hex())
