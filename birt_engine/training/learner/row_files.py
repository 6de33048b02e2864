"""A finished run's rows on disk, by their images' digests, in small files that later runs share.

A change links each file of its parent whose rows it still wants, and writes only the others. So the
file of a forgotten image is never linked.
"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from birt_engine.common.files import link_or_copy, retry_while_in_use
from birt_engine.common.tensor_files import (
    digests_from,
    digests_tensor,
    read_tensors,
    write_tensors,
)
from birt_engine.runs.events import WeightsSaved
from birt_engine.runs.saved_files import ROWS_FOLDER, row_file

_ROWS_PER_FILE = 256


class StoredRows(dict[bytes, Tensor]):
    """One kind of row of a finished run, or none."""

    def __init__(
        self, folder: Path = Path(), saved: WeightsSaved | None = None, kind: str = ""
    ) -> None:
        self._folder = folder
        self._files: dict[str, list[bytes]] = {}
        for sha256 in saved.row_files.get(kind, []) if saved else []:
            tensors = read_tensors(folder / row_file(sha256), sha256)
            self._files[sha256] = digests = digests_from(tensors["digests"])
            self.update(zip(digests, tensors["rows"], strict=True))

    def write_next(self, folder: Path, rows: Mapping[bytes, Tensor]) -> list[str]:
        """Store these as the next run's. Gives the SHA-256 of each of its files."""

        def is_wanted(digest: bytes) -> bool:
            """A method may have changed the rows in its memory."""
            return digest in rows and rows[digest].cpu().equal(self[digest])

        files = [sha256 for sha256, held in self._files.items() if all(map(is_wanted, held))]
        for sha256 in files:
            link_or_copy(self._folder / row_file(sha256), folder / row_file(sha256))
        others = sorted(rows.keys() - {d for sha256 in files for d in self._files[sha256]})
        for start in range(0, len(others), _ROWS_PER_FILE):
            digests, path = others[start : start + _ROWS_PER_FILE], folder / ROWS_FOLDER / "new"
            stacked = torch.stack([rows[digest].cpu() for digest in digests])
            files.append(write_tensors(path, {"digests": digests_tensor(digests), "rows": stacked}))
            retry_while_in_use(partial(path.replace, folder / row_file(files[-1])))
        return files
