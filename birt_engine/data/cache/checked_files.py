"""Small JSON files in the caches, which start with their own checksum."""

import json
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest

from birt_engine.common.files import replace_text


def write_checked(path: Path, value: object) -> None:
    text = json.dumps(value)
    replace_text(path, f"{_checksum(path, text.encode())}\n{text}")


def read_checked(path: Path) -> Any:
    """None if the file is missing or damaged."""
    try:
        checksum, _, text = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return json.loads(text) if checksum == _checksum(path, text).encode() else None


def _checksum(path: Path, text: bytes) -> str:
    return xxh3_64_hexdigest(path.name.encode() + text)
