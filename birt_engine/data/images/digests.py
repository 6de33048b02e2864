"""The 16-byte digests by which images are known."""

import hashlib
from pathlib import Path

from birt_engine.data.cache.archives import local_file


def digest_of(contents: bytes) -> bytes:
    return hashlib.sha256(contents).digest()[:16]


def content_digest(path: str | Path) -> bytes:
    """Identifies an image file, whatever its name and whatever size a model reads it at."""
    with open(local_file(path), "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:16]
