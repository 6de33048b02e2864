"""Fetching an archive with progress, a timeout, retries, cancelling and a checksum."""

import logging
from pathlib import Path

import pooch

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.common.transfer import Transfer

TIMEOUT_SECONDS = 15.0
ATTEMPTS = 3
_CHUNK_BYTES = 2**15


def download(url: str, md5: str, target: Path, progress: Progress) -> None:
    """`target` appears only once it is whole and its checksum holds. Its folder is its own."""
    for left_by_a_kill in target.parent.glob("tmp*"):
        left_by_a_kill.unlink(missing_ok=True)
    pooch.get_logger().setLevel(logging.ERROR)  # it would print, under the app's screen too
    sums, urls = {target.name: f"md5:{md5}"}, {target.name: url}
    store = pooch.Pooch(target.parent, "", sums, urls, retry_if_failed=ATTEMPTS - 1)
    transfer = Transfer()

    def attempt(*arguments: object) -> None:
        transfer.done = 0
        transfer.update(0)  # raises if the download was stopped between two attempts
        pooch.HTTPDownloader(transfer, _CHUNK_BYTES, timeout=TIMEOUT_SECONDS)(*arguments)

    def fetch() -> None:
        try:
            store.fetch(target.name, downloader=attempt)
        except (OSError, ValueError) as error:  # requests' errors are OSErrors
            raise InputError(
                f"Cannot download {url}",
                f"{error}\nTry again, or fetch it another way and set data.path to its folder.",
            ) from error

    activity = f"Downloading {target.name}"
    progress(activity, 0, 0)
    transfer.run(fetch, activity, progress)
    progress(activity, transfer.done, transfer.total)
