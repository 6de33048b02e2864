"""Names for unfinished files and folders, and removing those whose writers were killed.

A name holds its writer's host and process, so a leftover is known at once on that host.
"""

import os
import re
import secrets
import shutil
import socket
import time
import zlib
from contextlib import suppress
from pathlib import Path

PARTIAL_SUFFIX = ".partial"
ABANDONED_SECONDS = 3600.0  # without a change, where the writer cannot be asked
_PARTIAL = re.compile(rf"\.([0-9a-f]{{8}})-(\d{{1,9}})-[0-9a-f]{{8}}\{PARTIAL_SUFFIX}")


def partial_beside(path: Path) -> Path:
    """Where to write what will be renamed to `path`. It first removes the folder's leftovers."""
    remove_leftovers(path.parent)
    return path.with_name(f".{_host()}-{os.getpid()}-{secrets.token_hex(4)}{PARTIAL_SUFFIX}")


def remove_leftovers(folder: Path) -> None:
    for path in folder.glob(f".*{PARTIAL_SUFFIX}"):
        with suppress(OSError):  # it was finished meanwhile, or is not ours to remove
            if not _is_abandoned(path):
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def _is_abandoned(path: Path) -> bool:
    import psutil  # slow to import, and only a leftover needs it

    if not (match := _PARTIAL.fullmatch(path.name)):
        return False
    if match[1] == _host():
        return not psutil.pid_exists(int(match[2]))
    changed = max(each.lstat().st_mtime for each in (path, *path.rglob("*")))
    return time.time() - changed >= ABANDONED_SECONDS


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"
