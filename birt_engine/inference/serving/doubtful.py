"""Keeping the photos that the model was unsure of, for someone to label."""

import logging
import math
import threading
import time
from contextlib import suppress
from pathlib import Path

from birt_engine.common.errors import InputError
from birt_engine.common.files import replacing
from birt_engine.common.text import format_bytes
from birt_engine.data.images.digests import digest_of
from birt_engine.data.images.formats import picture_formats
from birt_engine.inference.serving.limits import open_header

RECOUNT_SECONDS = 10.0
_USUAL_ENDINGS = {"JPEG": ".jpg", "MPO": ".jpg", "PNG": ".png", "TIFF": ".tif"}
log = logging.getLogger(__name__)


class DoubtfulPhotos:
    """Each is saved as it was sent, and named by its digest. Nothing is ever deleted."""

    def __init__(self, folder: Path, most_bytes: float) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            message = f"{error.strerror}. Choose another folder."
            raise InputError(f"Cannot keep photos in {folder}", message) from error
        self._folder, self._most_bytes = folder, most_bytes
        self._bytes, self._counted_at = 0, -math.inf
        self._lock, self._warned_at = threading.Lock(), -math.inf

    def keep(self, image: bytes) -> None:
        """A failure is logged, and never costs the request its answer."""
        with self._lock:
            try:
                self._keep(image)
            except OSError as error:
                self._warn(error.strerror or str(error))

    def _keep(self, image: bytes) -> None:
        path = self._folder / (digest_of(image).hex() + _ending_of(image))
        if path.exists():
            return
        if time.monotonic() - self._counted_at > RECOUNT_SECONDS:  # people take photos away
            self._bytes, self._counted_at = _bytes_under(self._folder), time.monotonic()
        if self._bytes + len(image) > self._most_bytes:
            self._warn(f"It would pass its limit of {format_bytes(self._most_bytes)}")
            return
        with replacing(path) as file:
            file.write(image)
        self._bytes += len(image)

    def _warn(self, cause: str) -> None:
        if time.monotonic() - self._warned_at > 3600:
            self._warned_at = time.monotonic()
            log.warning("Cannot keep a doubtful photo in %s: %s.", self._folder, cause)


def _ending_of(image: bytes) -> str:
    kind = open_header(image).format or ""
    endings = (ending for ending, name in picture_formats().items() if name == kind)
    return _USUAL_ENDINGS.get(kind) or next(endings)


def _bytes_under(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # it was moved meanwhile
            total += path.stat().st_size if path.is_file() else 0
    return total
