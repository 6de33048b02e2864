"""Decoding a change's photos, which finds the unreadable, blank and repeated. Needs no torch."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from birt_engine.common.progress import Progress
from birt_engine.config.schema.data import Data
from birt_engine.data.cache.decoded import Decoded
from birt_engine.data.images.digests import content_digest
from birt_engine.data.layouts.table import Row, Survey
from birt_engine.data.overview import is_small
from birt_engine.data.picture_warnings import picture_warnings
from birt_engine.data.tasks.splitting import open_images
from birt_engine.models.change import Photo


class OpenedPhotos(NamedTuple):
    train: list[Row]
    test: list[Row]
    decoded: Decoded
    warnings: list[str]


def open_photos(photos: Sequence[Photo], data: Data, progress: Progress) -> OpenedPhotos:
    """Unreadable ones are refused together, unless `data.skip_unreadable` leaves them out."""
    survey = _survey_of(photos)
    decoded = open_images(survey, {"train", "test"}, data, progress)
    survey.refuse()
    train, test = ([row for row in survey.rows if row.split == role] for role in ("train", "test"))
    warnings = [*survey.warnings, *picture_warnings(train, test, decoded, survey, data)]
    return OpenedPhotos(train, test, decoded, warnings)


def check_photos(photos: Sequence[Photo], data: Data, progress: Progress) -> list[str]:
    """The warnings that learning them would give. Too many to open in a moment give none."""
    is_quick = photos and is_small(_survey_of(photos))
    return open_photos(photos, data, progress).warnings if is_quick else []


def is_unchanged(path: str, digest: str) -> bool:
    """Whether the photo with this digest still lies at the path that it came from."""
    try:
        return content_digest(path).hex() == digest
    except OSError:
        return False


def _survey_of(photos: Sequence[Photo]) -> Survey:
    root = os.path.commonpath([os.path.dirname(photo.file) for photo in photos])
    return Survey(root, root, [Row(*photo) for photo in photos])
