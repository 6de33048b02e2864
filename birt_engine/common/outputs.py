"""Writing the files that a user asked for, without ever replacing one of the user's own.

The home keeps a digest of each output. A file is replaced only if its contents have such a digest,
so a command can be run again, while a photo or an edited table of the same name is safe.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from birt_engine.common.errors import InputError
from birt_engine.common.files import file_sha256, replacing
from birt_engine.common.paths import runs_folder


def refuse_overwriting(paths: Iterable[Path]) -> None:
    for path in paths:
        if os.path.lexists(path) and not _is_our_output(path):
            message = "birt-tui did not write it, or it has changed since. Choose another place."
            raise InputError(f"{path} already exists", message)


@contextmanager
def writing_output(path: Path) -> Iterator[BinaryIO]:
    """The file appears whole, or not at all."""
    refuse_overwriting([path])
    try:
        with replacing(path) as file:
            yield file
            file.flush()
            _record(Path(file.name))
    except OSError as error:
        message = f"{error.strerror}. Choose another place."
        raise InputError(f"Cannot write {path}", message) from error


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """If any of the names is taken, none of the files is written."""
    refuse_overwriting(folder / name for name in files)
    for name, contents in files.items():
        with writing_output(folder / name) as file:
            file.write(contents)


def _digests_path() -> Path:
    return runs_folder().with_name("written.txt")


def _is_our_output(path: Path) -> bool:
    try:
        return path.is_file() and file_sha256(path).encode() in _digests_path().read_bytes()
    except OSError:
        return False


def _record(path: Path) -> None:
    with suppress(OSError):  # a home that is read-only must not stop an export
        _digests_path().parent.mkdir(parents=True, exist_ok=True)
        with _digests_path().open("a") as digests:
            digests.write(f"{file_sha256(path)}\n")
