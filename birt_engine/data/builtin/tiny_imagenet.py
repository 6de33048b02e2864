"""Tiny ImageNet in its own layout. Its test/ has no labels, so val/ is the test set."""

from pathlib import Path

from natsort import natsorted

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.data.layouts.archives import is_archive, unpacked
from birt_engine.data.layouts.table import Row, Survey, counted, some

_FOLDER = "tiny-imagenet-200"
_ANNOTATIONS = "val/val_annotations.txt"
_OFFICIAL_COUNTS = (200, 100_000, 10_000)  # classes, training images and test images


def survey_tiny_imagenet(path: Path, progress: Progress) -> Survey:
    """`path` is its folder, the one around that, or its archive. Classes go by their ids."""
    archive = unpacked(path, progress) if is_archive(path) else None
    root = archive.root if archive else path
    root = root / _FOLDER if (root / _FOLDER).is_dir() else root
    try:
        names = sorted(set((root / "wnids.txt").read_text(encoding="ascii").split()))
        lines = (root / _ANNOTATIONS).read_text(encoding="ascii").splitlines()
        tested = {file: name for file, name, *_ in map(str.split, filter(str.strip, lines))}
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Tiny ImageNet in {path}",
            f"data.path must hold wnids.txt, train/ and {_ANNOTATIONS} ({error}). "
            "For class folders, set data.dataset to folder.",
        ) from error
    survey = Survey(str(path), str(root), class_names=names, archive=archive)
    survey.split_names = {"train": "train", "test": "val"}
    for done, name in enumerate(names):
        progress("Listing the images", done, len(names))
        files = natsorted(map(str, (root / "train" / name / "images").glob("[!.]*.JPEG")))
        survey.rows += [Row(file, name, "train") for file in files]
        if not files:
            survey.faults.append(f"train/{name}/images has no .JPEG files")
    trained, images = len(survey.rows), root / "val" / "images"
    survey.rows += [Row(str(images / file), tested[file], "test") for file in natsorted(tested)]
    if missing := [file for file in tested if not (images / file).is_file()]:
        survey.faults.append(f"val/images lacks {some(missing)}")
    if (len(names), trained, len(tested)) != _OFFICIAL_COUNTS:
        survey.warnings.append(
            f"This is not the whole of Tiny ImageNet: it has {counted(len(names), 'class')}, "
            f"{counted(trained, 'training image')} and {counted(len(tested), 'test image')}."
        )
    return survey
