"""Fetching an archive with progress, a timeout, cancelling and a checksum."""

from pathlib import Path

import pooch

from birt_engine.data.source import Progress
from birt_engine.errors import InputError

TIMEOUT_SECONDS = 15.0
_CHUNK_BYTES = 2**15


class _ProgressBar:
    """The part of tqdm's interface that pooch calls."""

    def __init__(self, activity: str, progress: Progress) -> None:
        self.total = 0
        self._done = 0
        self._activity = activity
        self._progress = progress

    def update(self, count: int) -> None:
        self._done += count
        self._progress(self._activity, min(self._done, self.total or self._done), self.total)

    def reset(self) -> None:
        self._done = 0

    def close(self) -> None:
        """Nothing is held open."""


def download(url: str, md5: str, target: Path, progress: Progress) -> None:
    """`target` appears only once it is whole and its checksum holds."""
    bar = _ProgressBar(f"Downloading {target.name}", progress)
    bar.update(0)
    store = pooch.Pooch(target.parent, "", {target.name: f"md5:{md5}"}, {target.name: url})
    try:
        store.fetch(
            target.name,
            downloader=pooch.HTTPDownloader(bar, _CHUNK_BYTES, timeout=TIMEOUT_SECONDS),
        )
    except (OSError, ValueError) as error:  # requests' errors are OSErrors
        raise InputError(
            f"Cannot download {url}",
            f"{error}\nTry again, or fetch it another way and set data.path to its folder.",
        ) from error
