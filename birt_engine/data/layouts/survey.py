"""The survey's steps, in their order."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from natsort import natsorted

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress, no_progress
from birt_engine.config.schema.data import Data
from birt_engine.data.images.formats import is_picture
from birt_engine.data.layouts import checks
from birt_engine.data.layouts.archives import is_archive, unpacked
from birt_engine.data.layouts.class_folders import (
    folder_doubts,
    name_classes,
    tidy,
    with_evident_classes,
)
from birt_engine.data.layouts.exclusion import exclude
from birt_engine.data.layouts.exclusion_doubts import mask_doubts, no_class_doubts
from birt_engine.data.layouts.groups import UNSPLIT, Group, class_names_of, groups_of
from birt_engine.data.layouts.inner_path import offer_inner_path
from birt_engine.data.layouts.label_search import LabelSearch
from birt_engine.data.layouts.labelling import label
from birt_engine.data.layouts.legacy_reading import read_legacy
from birt_engine.data.layouts.listing import Folder, list_folders
from birt_engine.data.layouts.numbers import join_spellings
from birt_engine.data.layouts.split_choice import choose_splits, training_split
from birt_engine.data.layouts.split_folders import find_split_folders
from birt_engine.data.layouts.table import Reading, Row, Setting, Split, Survey, readable, some
from birt_engine.data.layouts.wrappers import unwrap


def survey_path(path: str | Path, data: Data, progress: Progress = no_progress) -> Survey:
    """Read `path` by the settings in `data`, whose own path is ignored.

    Only a path that cannot be opened raises. All else is in the survey's faults and doubts.
    """
    path = Path(os.path.abspath(os.path.expanduser(path)))
    archive = unpacked(path, progress, data.reading > 2) if is_archive(path) else None
    root = archive.root if archive else path
    if not os.path.isdir(root):
        raise InputError(f"No folder {path}", _remedy_for(path))
    survey = Survey(str(path), str(root), layout=["an archive"] * (root != path), archive=archive)
    folders = list_folders(root, progress, skips_system_folders=data.reading > 2)
    if data.exclude:
        folders = exclude(folders, data.exclude, survey)
    if data.reading == 1:
        read_legacy(folders, survey)
        return survey

    def read_inside(inner: Sequence[Folder]) -> Survey:
        return _read(inner, data, Survey(inner[0].path, inner[0].path))

    offer_inner_path(folders, data, _read(folders, data, survey), read_inside)
    return survey


def _remedy_for(path: Path) -> str:
    remedy = "Set data.path to the folder, or the zip or tar archive, that holds the images"
    if not os.path.isfile(path):
        return f"{remedy}."
    keys: dict[str, Setting] = {"data.path": str(path.parent)}
    keys |= {} if is_picture(path.name) else {"data.labels": path.name}
    return f"{remedy}: perhaps {Reading('the images in its folder', keys)}."


def _read(folders: Sequence[Folder], data: Data, survey: Survey) -> Survey:
    groups = find_split_folders(groups_of(folders), data) if any(f.images for f in folders) else []
    train = training_split({group.split for group in groups if group.split}, data)
    groups = unwrap(groups, train)
    data = with_evident_classes(groups, data)
    groups = name_classes(groups, data)
    trained = [group for group in groups if group.split in (train, UNSPLIT)]
    groups, label_files, by_folders = label(
        groups, trained, LabelSearch(groups, folders, data, survey)
    )
    if by_folders:
        survey.doubts[:0] = folder_doubts(trained, data)
        survey.doubts[:0] = no_class_doubts(trained, groups, folders, data)
    if not class_names_of(groups) and not label_files and data.scenario == "classes":
        groups = _as_one_class(groups, survey.root)
    if data.reading > 2:
        train = training_split({group.split for group in groups if group.split}, data)
        groups = join_spellings(groups, train, survey)
    splits = choose_splits(groups, data, survey)
    used = [g for g in groups if g.split in splits and g.class_name and g.images]
    survey.doubts[:0] = mask_doubts(used, data, survey)
    survey.rows = _rows(used, splits, folders)
    survey.class_names = natsorted(sorted(class_names_of(used)))
    survey.layout += _layout(used, [file.name for file in label_files], by_folders, data)
    checks.check_groups(groups, splits, data, survey)
    checks.check_files(folders, groups, [p for file in label_files for p in file.paths], survey)
    return survey


def _as_one_class(groups: Sequence[Group], root: str) -> list[Group]:
    """Loose images are of the class that their folder is named for."""
    named = []
    for group in groups:
        names = [name for name in group.folder.parts if name != group.split]
        name = tidy(names[-1] if names else readable(os.path.basename(root)))
        named.append(group._replace(class_name=name) if group.images else group)
    return named


def _rows(
    used: Sequence[Group], splits: Mapping[str, Split], folders: Sequence[Folder]
) -> list[Row]:
    """In the order of the listing, which a label file's own order never changes."""
    group_of = {image: group for group in used for image in group.images}
    return [
        Row(image, group.class_name or "", splits[group.split or UNSPLIT], group.domain)
        for folder in folders
        for image in folder.images
        if (group := group_of.get(image))
    ]


def _layout(
    used: Sequence[Group], label_files: Sequence[str], by_folders: bool, data: Data
) -> list[str]:
    phrases = [f"labels from {some(label_files)}"] if label_files else []
    if used and by_folders:
        kind = "classes from file names" if data.classes == "filename" else "class folders"
        phrases.insert(0, f"{kind}, such as {'/'.join(used[0].folder.parts) or used[0].class_name}")
    return phrases
