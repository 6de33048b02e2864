"""Tiny ImageNet in its own layout. Its test/ has no labels, so val/ is the test set."""

from pathlib import Path

from natsort import natsorted

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.common.text import counted, some
from birt_engine.data.cache.archives import local_file
from birt_engine.data.layouts.listing import list_folders
from birt_engine.data.layouts.table import Row, Survey

_FOLDER = "tiny-imagenet-200"
_ANNOTATIONS = "val/val_annotations.txt"
_OFFICIAL_COUNTS = (200, 100_000, 10_000)  # classes, training images and test images


def survey_tiny_imagenet(path: Path, progress: Progress) -> Survey:
    """`path` is its folder, the one around that, or its archive. Classes go by their ids."""
    root = path / _FOLDER if Path(local_file(path / _FOLDER)).is_dir() else path
    try:
        names = sorted(set(_text(root / "wnids.txt").split()))
        lines = _text(root / _ANNOTATIONS).splitlines()
        tested = {file: name for file, name, *_ in map(str.split, filter(str.strip, lines))}
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Tiny ImageNet in {path}",
            f"data.path must hold wnids.txt, train/ and {_ANNOTATIONS} ({error}). "
            "For class folders, set data.dataset to folder.",
        ) from error
    survey = Survey(str(path), str(root), class_names=names)
    survey.split_names = {"train": "train", "test": "val"}
    listed = {folder.parts: folder.images for folder in list_folders(str(root), progress)}
    for name in names:
        files = natsorted(listed.get(("train", name, "images"), []))
        survey.rows += [Row(file, name, "train") for file in files]
        if not files:
            survey.faults.append(f"train/{name}/images has no .JPEG files")
    trained, images = len(survey.rows), root / "val" / "images"
    survey.rows += [Row(str(images / file), tested[file], "test") for file in natsorted(tested)]
    if missing := natsorted(
        tested.keys() - {Path(f).name for f in listed.get(("val", "images"), [])}
    ):
        survey.faults.append(f"val/images lacks {some(missing)}")
    if (len(names), trained, len(tested)) != _OFFICIAL_COUNTS:
        survey.warnings.append(
            f"This is not the whole of Tiny ImageNet: it has {counted(len(names), 'class')}, "
            f"{counted(trained, 'training image')} and {counted(len(tested), 'test image')}."
        )
    return survey


def _text(path: Path) -> str:
    return Path(local_file(path)).read_text(encoding="ascii")
