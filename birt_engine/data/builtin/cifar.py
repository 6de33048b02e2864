"""CIFAR-10 and CIFAR-100 in their official layout, downloaded or under `data.path`."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from torchvision.datasets import CIFAR10, CIFAR100
from torchvision.datasets.utils import check_integrity, extract_archive

from birt_engine.common.errors import InputError
from birt_engine.common.paths import cache_folder
from birt_engine.common.progress import Progress
from birt_engine.config.presets.known_data import KNOWN_DATA
from birt_engine.data.builtin.download import download
from birt_engine.data.builtin.source import LabelledImages, Source
from birt_engine.data.cache.folders import make_room
from birt_engine.data.cache.lock import InUse, cache_lock

_DATASETS = {"cifar10": CIFAR10, "cifar100": CIFAR100}
_SIDE = 32


def load_cifar(name: str, path: Path | None, progress: Progress) -> Source:
    """`path` holds the official files, their folder or their archive. None downloads them."""
    official, class_names = _DATASETS[name], KNOWN_DATA[name].class_names
    progress(f"Reading {name}", 0, 0)
    folder = _unpacked_folder(official, path) if path else None
    folder, _in_use = (folder, None) if folder else _cached_folder(official, path, progress)
    if folder.name == official.base_folder and _is_official(official, folder):
        splits = [official(folder.parent, train=train) for train in (True, False)]
        images = [LabelledImages(s.data.transpose(0, 3, 1, 2), np.array(s.targets)) for s in splits]
    else:
        lists = (official.train_list, official.test_list)
        images = [_read_unofficial(folder, files, len(class_names)) for files in lists]
    if any(len(np.unique(split.labels)) < len(class_names) for split in images):
        raise InputError(f"Too few images in {folder}", "Each class needs some in both splits.")
    return Source(class_names, *images)


def _unpacked_folder(official: Any, path: Path) -> Path | None:
    first_file = official.train_list[0][0]
    candidates = (path / official.base_folder, path)
    return next((folder for folder in candidates if (folder / first_file).is_file()), None)


def _is_official(official: Any, folder: Path) -> bool:
    """The checksums are what makes torchvision's plain unpickling safe."""
    meta = (official.meta["filename"], official.meta["md5"])
    files = [*official.train_list, *official.test_list, meta]
    return all(check_integrity(folder / name, md5) for name, md5 in files)


def _cached_folder(official: Any, path: Path | None, progress: Progress) -> tuple[Path, InUse]:
    archive = (path or cache_folder() / "downloads" / official.base_folder) / official.filename
    if path and not check_integrity(archive, official.tgz_md5):
        raise InputError(
            f"No {official.__name__} in {path}",
            f"data.path must hold {official.base_folder}/, a whole {official.filename}, "
            "or train/ and test/ class folders.",
        )
    folder: Path = cache_folder() / official.base_folder
    with cache_lock(folder, progress):
        in_use = InUse(folder)
        if not _is_official(official, folder):
            if not path:
                with cache_lock(archive.parent, progress):
                    _archive_in_use = InUse(archive.parent)
                download(official.url, official.tgz_md5, archive, progress)
            progress(f"Unpacking {official.filename}", 0, 0)
            extract_archive(archive, folder.parent)
            make_room()
    return folder, in_use


class _ArraysOnly(pickle.Unpickler):
    """Rebuilds NumPy arrays and plain containers, and runs nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if f"{module}.{name}" not in {
            "numpy.ndarray",
            "numpy.dtype",
            "numpy._core.multiarray._reconstruct",
            "numpy._core.numeric._frombuffer",
        }:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not an array")
        return super().find_class(module, name)


def _read_unofficial(folder: Path, files: list[list[str]], classes: int) -> LabelledImages:
    batches = [_read_batch(folder / name, classes) for name, _ in files]
    return LabelledImages(
        np.concatenate([batch.pixels for batch in batches]),
        np.concatenate([batch.labels for batch in batches]),
    )


def _read_batch(path: Path, classes: int) -> LabelledImages:
    try:
        with path.open("rb") as file:
            batch = _ArraysOnly(file, encoding="latin1").load()
        labels = np.array(batch["labels" if classes == 10 else "fine_labels"], np.int64)
        pixels = batch["data"].reshape(len(labels), 3, _SIDE, _SIDE)
        if pixels.dtype != np.uint8 or not np.isin(labels, range(classes)).all():
            raise ValueError("its pixels or labels are not CIFAR's")
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(f"Cannot read {path}", f"{error}. Check data.path.") from error
    return LabelledImages(pixels, labels)
