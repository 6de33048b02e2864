"""Decoding a change's photos, which finds the unreadable, blank and repeated. Needs no torch."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from birt_engine.backbones.sizes import settled
from birt_engine.common.progress import Progress
from birt_engine.config.schema.data import Data
from birt_engine.data.cache.clearing import forget_images
from birt_engine.data.cache.decoded import Decoded
from birt_engine.data.images.digests import content_digest
from birt_engine.data.layouts.table import Row, Survey
from birt_engine.data.overview import is_small
from birt_engine.data.picture_warnings import picture_warnings
from birt_engine.data.tasks.splitting import open_images
from birt_engine.models.change import Photo
from birt_engine.models.erasing import note_cached
from birt_engine.models.photos import content_digests, left_out_warning, without_erased
from birt_engine.models.planning import ChangePlan
from birt_engine.runs.image_record import ImageRecord


class OpenedPhotos(NamedTuple):
    train: list[Row]
    test: list[Row]
    decoded: Decoded | None
    warnings: list[str]
    notes: list[str]


def open_photos(
    photos: Sequence[Photo], model: str | None, record: ImageRecord, data: Data, progress: Progress
) -> OpenedPhotos:
    """Unreadable photos are refused together, and those that were erased earlier are left out."""
    contents = content_digests(photos, progress) if model else {}
    wanted = without_erased(photos, contents, record)
    if model:
        note_cached(model, (contents[p.file] for p in wanted if p.file in contents))
    opened = _opened(wanted, data, progress)
    # A copy with other tags is recognised only by its pixels, which are in the cache by now.
    entries = opened.decoded.entries if opened.decoded and record.erased else {}
    pixels = {file: entry.digest.hex() for file, entry in entries.items()}
    if copies := set(wanted).difference(others := without_erased(wanted, pixels, record)):
        forget_images(set(), {entries[photo.file].digest for photo in copies})
        opened = _opened(wanted := others, data, progress)
    opened.warnings.extend(left_out_warning(len(photos) - len(wanted)))
    return opened


def _opened(photos: Sequence[Photo], data: Data, progress: Progress) -> OpenedPhotos:
    if not photos:
        return OpenedPhotos([], [], None, [], [])
    survey = _survey_of(photos)
    decoded = open_images(survey, {"train", "test"}, data, progress)
    survey.refuse()
    train, test = ([row for row in survey.rows if row.split == role] for role in ("train", "test"))
    warnings = [*survey.warnings, *picture_warnings(train, test, decoded, survey, data)]
    return OpenedPhotos(train, test, decoded, warnings, survey.notes)


def check_photos(plan: ChangePlan, progress: Progress) -> list[str]:
    """The warnings that learning them would give. Too many to open in a moment give none."""
    if not (photos := plan.change.photos) or not is_small(_survey_of(photos)):
        return []
    parent = plan.parent
    record = parent.image_record() if parent else ImageRecord()
    data = settled(plan.preset, parent.finished().prepared.pretrained if parent else None).data
    return open_photos(photos, plan.model if parent else None, record, data, progress).warnings


def is_unchanged(path: str, digest: str) -> bool:
    """Whether the photo with this digest still lies at the path that it came from."""
    try:
        return content_digest(path).hex() == digest
    except OSError:
        return False


def _survey_of(photos: Sequence[Photo]) -> Survey:
    root = os.path.commonpath([os.path.dirname(photo.file) for photo in photos])
    return Survey(root, root, [Row(p.file, p.class_name, p.role, group=p.group) for p in photos])
