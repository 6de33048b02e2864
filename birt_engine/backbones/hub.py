"""Finding a pretrained model's files: in a folder, in Hugging Face's cache, or by downloading.

Only JSON and safetensors are fetched, so no downloaded code runs.
"""

import hashlib
import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from birt_engine.backbones.architecture import (
    CONFIG_FILE,
    PREPROCESSOR_FILE,
    SHARDS_FILE,
    WEIGHTS_FILE,
    all_families,
    read_architecture,
    weight_files,
)
from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.common.transfer import Transfer


def local_folder(name: str) -> Path | None:
    """Without the network. A model that is in the cache is never updated, so runs stay alike."""
    if os.path.isdir(name):
        return Path(name)
    from huggingface_hub import try_to_load_from_cache  # slow to import

    with suppress(ValueError):  # it is no repository's name
        if isinstance(config := try_to_load_from_cache(name, CONFIG_FILE), str):
            folder = Path(config).parent
            # The cache also remembers that a model has no such file.
            is_known = try_to_load_from_cache(name, PREPROCESSOR_FILE) or not _has_preprocessor(
                folder
            )
            if is_known and all((folder / file).exists() for file in weight_files(folder)):
                return folder
    return None


def _has_preprocessor(folder: Path) -> bool:
    """It refuses a model that cannot be used, so that nobody waits for its weights."""
    return all_families()[read_architecture(folder).family].has_preprocessor


def fetch_model(name: str, progress: Progress, notice: str = "") -> Path:
    """The folder that holds it. `progress` shows the `notice`, and may raise to cancel."""
    if folder := local_folder(name):
        return folder
    if os.path.isabs(name):
        raise InputError(f"No folder {name}", "Set model.pretrained to the model's folder.")
    transfer = Transfer()
    return transfer.run(lambda: _download(name, transfer), f"Downloading {name}{notice}", progress)


def check_cached_model(name: str, folder: Path, sha256s: Mapping[str, str]) -> None:
    """In Hugging Face's cache, a file is a link to a blob that is named for the hub's hash."""
    for file in (CONFIG_FILE, PREPROCESSOR_FILE, SHARDS_FILE, *sha256s):
        path = folder / file
        if path.is_symlink() and path.readlink().name != sha256s.get(file):
            _check_hash(name, path, path.readlink().name)


def _check_hash(name: str, path: Path, stated: str) -> None:
    """The hub states a large file's SHA-256, and a small file's hash as an object of git."""
    if not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", stated):
        return  # a mirror's own kind of ETag
    contents, algorithm = path.read_bytes(), "sha1" if len(stated) == 40 else "sha256"
    headers = (b"", b"blob %d\0" % len(contents))
    if not any(hashlib.new(algorithm, each + contents).hexdigest() == stated for each in headers):
        raise InputError(
            f"The model {name} is damaged",
            f"{path} does not have the hash that Hugging Face states, {stated}. "
            f"Run `hf download {name} {path.name} --force-download`.",
        )


@contextmanager
def _over_plain_http() -> Iterator[None]:
    """Xet, the hub's default, counts the bytes twice and cannot be cancelled."""
    from huggingface_hub import constants

    before = constants.HF_HUB_DISABLE_XET, constants.HF_HUB_DISABLE_TELEMETRY
    constants.HF_HUB_DISABLE_XET = constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_XET, constants.HF_HUB_DISABLE_TELEMETRY = before


@_over_plain_http()
def _download_file(name: str, file: str, transfer: Transfer) -> Path:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.utils.tqdm import tqdm

    class SilentBar(tqdm):
        def __init__(self, total: int | None = None, initial: int = 0, **_: object) -> None:
            super().__init__(total=total, initial=initial, disable=True)  # type: ignore[no-untyped-call]
            transfer.done, transfer.total = initial, total or 0

        def update(self, n: float | None = 1) -> None:
            transfer.update(n or 0)

    path = Path(hf_hub_download(name, file, tqdm_class=SilentBar))
    if not path.is_symlink():  # as on Windows, where the cache does not keep the hash
        stated = get_hf_file_metadata(hf_hub_url(name, file, revision=path.parent.name)).etag
        try:
            _check_hash(name, path, stated or "")
        except InputError:
            path.unlink()
            raise
    return path


def _download(name: str, transfer: Transfer) -> Path:
    from huggingface_hub import errors

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # the engine prints nothing
    title = f"Cannot get the model {name}"
    try:
        folder = _download_file(name, CONFIG_FILE, transfer).parent
        if _has_preprocessor(folder):
            with suppress(errors.RemoteEntryNotFoundError):
                _download_file(name, PREPROCESSOR_FILE, transfer)
        try:
            _download_file(name, WEIGHTS_FILE, transfer)
        except errors.EntryNotFoundError:
            _download_file(name, SHARDS_FILE, transfer)
            for shard in weight_files(folder):
                _download_file(name, shard, transfer)
    except errors.RemoteEntryNotFoundError as error:
        message = f"Hugging Face has no {CONFIG_FILE} or no {WEIGHTS_FILE} under that name."
        raise InputError(title, f"{message} Check model.pretrained.") from error
    except errors.GatedRepoError as error:
        raise InputError(
            title,
            "It is gated: its terms must be accepted first. Accept them on its page at Hugging "
            "Face, and then run `hf auth login`.",
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            title,
            "It is neither a folder nor a model that Hugging Face shows you. Check "
            "model.pretrained, such as facebook/dinov2-small. A private one needs `hf auth login`.",
        ) from error
    except InputError:
        raise
    except Exception as error:  # its HTTP library has errors of its own
        raise InputError(
            title,
            f"{str(error).strip()}\nCheck the name in model.pretrained, and the network. Offline, "
            f"run `hf download {name} --local-dir FOLDER` elsewhere, and set that key to the copy.",
        ) from error
    return folder
