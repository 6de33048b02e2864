"""What the review screen runs in the app's second process."""

from pathlib import Path
from typing import NamedTuple

import birt_engine
from birt_engine import models
from birt_engine.common import Progress
from birt_engine.inference import SortedPhoto
from birt_engine.runs import Run


class Listing(NamedTuple):
    photos: list[SortedPhoto]
    unreadable: list[str]


def rank_photos(run: Path, folder: Path | None, progress: Progress) -> Listing:
    """Without a folder, the model's doubtful labels."""
    if folder is None:
        return Listing(models.doubtful_labels(Run(run), progress), [])
    unreadable: list[str] = []
    photos = birt_engine.sort(
        Run(run), folder, on_unreadable=lambda file, _: unreadable.append(file), progress=progress
    )
    return Listing([photo for photo in photos if photo.label is None], unreadable)
