"""Accounting for all that is not in the table, so that nothing is dropped in silence."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from birt_engine.common.text import at_most, counted, some
from birt_engine.config.schema.data import Data
from birt_engine.data.images.formats import HEIC_ENDINGS, ending, is_unread_picture
from birt_engine.data.layouts.listing import UNSPLIT, Folder, Subset, class_names_of, images_of
from birt_engine.data.layouts.names import NONE, Split, spelling
from birt_engine.data.layouts.table import Survey
from birt_engine.data.layouts.unpacking import ARCHIVE_ENDINGS

NO_TRAINING_IMAGES = "has no training images"
NO_IMAGES = "it has no images"
HEIC_REMEDY = "To read HEIC, install the extra heic, or pip install pillow-heif."


def check_subsets(
    subsets: Sequence[Subset], splits: Mapping[str, Split], data: Data, survey: Survey
) -> None:
    used = [subset for subset in subsets if subset.split in splits]
    if not survey.rows:
        survey.faults.append("it has no images with a class" if images_of(subsets) else NO_IMAGES)
    trained = [subset for subset in used if splits[subset.split or UNSPLIT] == "train"]
    hollow = {s.class_name for s in trained if s.class_name and not s.folder.fault}
    for name in sorted(hollow - set(class_names_of(trained))):
        survey.faults.append(f"class {name} {NO_TRAINING_IMAGES}")
    if unlabelled := images_of(subset for subset in used if not subset.class_name):
        survey.warnings.append(_left_out(unlabelled, "with no class", survey))
    if data.scenario == "domains":
        if homeless := [row.file for row in survey.rows if row.domain is None]:
            survey.faults.append(f"no domain is given for {survey.some_files(homeless)}")
        elif not survey.rows:
            survey.faults.append("data.scenario=domains needs folders like DOMAIN/CLASS")
    unused = [subset for subset in subsets if subset.split not in splits]
    survey.warnings += at_most(list(_unused_splits(unused, data, survey)), "split")
    survey.warnings += at_most(list(_alike(survey.class_names)), "pair")


def _left_out(images: Sequence[str], why: str, survey: Survey) -> str:
    survey.skipped += images
    return f"Left out {counted(len(images), 'image')} {why}: {survey.some_files(images)}."


def _unused_splits(unused: Sequence[Subset], data: Data, survey: Survey) -> Iterator[str]:
    by_split = defaultdict(list)
    for subset in unused:
        by_split[subset.split].append(subset)
    for split, subsets in by_split.items():
        if not (images := images_of(subsets)):
            continue
        if split is None:
            survey.skipped += images
            places = some(dict.fromkeys(map(_place, (s for s in subsets if s.images))))
            yield f"Left out {counted(len(images), 'image')} beside the others, in {places}."
        elif not class_names_of(subsets):
            yield _left_out(images, f"of {split}, which have no class", survey)
        elif data.train or data.test or data.validation == NONE:  # so it is meant
            survey.notes.append(_left_out(images, f"of the split {split}", survey))
        else:
            yield _left_out(images, f"of the split {split}", survey)


def _place(subset: Subset) -> str:
    """The outermost folder that was left out."""
    parts = subset.folder.parts
    return "/".join(parts[: len(parts) - len(subset.parts) + 1]) or "the top folder"


def _alike(names: Iterable[str]) -> Iterator[str]:
    by_spelling = defaultdict(list)
    for name in names:
        by_spelling[spelling(name)].append(repr(name))
    for alike in by_spelling.values():
        if len(alike) > 1:
            yield f"The classes {' and '.join(alike[:3])} differ only by case, spacing or zeros."


def check_files(
    folders: Sequence[Folder],
    subsets: Sequence[Subset],
    label_files: Collection[str],
    survey: Survey,
) -> None:
    beside = {subset.folder.path for subset in subsets if subset.split is None}
    by_parts = {folder.parts: folder for folder in folders}
    left_out = []
    for folder in folders:
        name = survey.relative(folder.path) if folder.fault or folder.path in beside else ""
        if folder.fault and (folder.path in beside or by_parts[folder.parts[:-1]].images):
            left_out.append(f"Left out {name}, which {folder.fault}.")
        elif folder.fault:
            survey.faults.append(f"{name} {folder.fault}")
        elif name and not folder.images and not folder.others:
            left_out.append(f"Left out the empty folder {name}.")
    survey.warnings += at_most(left_out, "folder")
    others = [path for folder in folders for path in folder.others]
    if unread := list(filter(is_unread_picture, others)):
        endings = sorted({ending(path) for path in unread})
        remedy = HEIC_REMEDY if HEIC_ENDINGS & set(endings) else "Convert them to PNG or JPEG."
        why = f"of a format that is not read ({', '.join(endings)})"
        survey.warnings.append(f"{_left_out(unread, why, survey)} {remedy}")
    if packed := [path for path in others if path.lower().endswith(ARCHIVE_ENDINGS)]:
        survey.skipped += packed
        remedy = "To read the images in one, unpack it, or give it as the path."
        if not os.path.isdir(survey.root):
            remedy = "An archive in an archive is not read, so unpack the outer one."
        count = counted(len(packed), "archive")
        survey.warnings.append(f"Left out {count}: {survey.some_files(packed)}. {remedy}")
    read = {*unread, *packed, *map(os.path.normpath, label_files)}
    if others := [path for path in others if path not in read]:
        survey.skipped += others
        count, examples = counted(len(others), "file"), survey.some_files(others)
        survey.notes.append(f"Skipped {count} of no image format: {examples}.")


def training_faults(survey: Survey, fewest_classes: int = 2) -> Iterator[str]:
    """What stands in the way of training, though not of evaluating."""
    trained = {row.class_name for row in survey.rows if row.split == "train"}
    if survey.rows and len(trained) < fewest_classes:
        found = f"has only {some(trained)}" if trained else "has no training images"
        needed = "a class folder or a label file's rows for each of at least 2 classes"
        yield f"it needs {needed}, and {found}"
        return
    strays = {(row.split, row.class_name) for row in survey.rows if row.class_name not in trained}
    for split, name in sorted(strays):
        if split == "test":
            yield f"test class {name} is not a class of training"
