"""The survey, which is the one way from a path to images.

The path may be a folder or an archive. Its files are listed, and `data.exclude` is applied. For
labelled images, further steps then explain the folders' names in turn: as splits, as wrappers, and
as classes, unless label files give those.
"""

import copy
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from natsort import natsorted

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress, no_progress
from birt_engine.common.text import counted, some
from birt_engine.config.schema.data import Data
from birt_engine.data.cache.archives import local_file
from birt_engine.data.images.formats import is_picture
from birt_engine.data.layouts import checks
from birt_engine.data.layouts.class_folders import (
    folder_ambiguities,
    join_spellings,
    name_classes,
    unwrap,
    with_evident_classes,
)
from birt_engine.data.layouts.exclusion import (
    exclude,
    mask_ambiguities,
    matcher,
    no_class_ambiguities,
    path_of,
)
from birt_engine.data.layouts.groups import read_groups
from birt_engine.data.layouts.label_search import LabelSearch
from birt_engine.data.layouts.labelling import Labelled, groups_in, label
from birt_engine.data.layouts.listing import (
    UNSPLIT,
    Folder,
    Subset,
    class_names_of,
    list_folders,
    subsets_of,
)
from birt_engine.data.layouts.names import EVERYTHING, Split, readable, split_of, tidy
from birt_engine.data.layouts.splits import choose_splits, find_split_folders, training_split
from birt_engine.data.layouts.table import Ambiguity, Option, Row, Setting, Survey
from birt_engine.data.layouts.unpacking import ARCHIVE_ENDINGS, folder_name, is_archive

_MOST_COVER_IMAGES = 3  # beside the archives that hold a set, such as its README's figures
_INNER_SHARE = 2 / 3  # of the images, for an inner folder to be the one that was meant
_DEEPEST_INNER = 4


def survey_path(
    path: str | Path,
    data: Data,
    progress: Progress = no_progress,
    known_classes: Collection[str] = (),
) -> Survey:
    """The labelled images at `path`, read by the settings in `data`, whose own path is ignored.

    `known_classes` are those of a model that is taught, which may be named like splits. Only a path
    that cannot be opened raises. All else is in the survey's faults and ambiguities.
    """
    path = os.path.abspath(os.path.expanduser(path))
    if not _holds_files(path):
        raise InputError(f"No folder {path}", _remedy_for(Path(path)))
    listed = Survey(path, path)
    folders = _list(listed, data, progress, _MOST_COVER_IMAGES)
    split_named = [f.parts for f in folders if f.images and f.parts and split_of(f.parts[0])]
    if (
        not data.train
        and split_named
        and all(p[0] in known_classes and not p[1:] for p in split_named)
    ):
        data = data.model_copy(update={"train": EVERYTHING})
    survey = _read(folders, data, listed, known_classes)
    _offer_inner_path(
        folders, survey, lambda inner: _read(inner, data, Survey(inner[0].path, inner[0].path), ())
    )
    return survey


def survey_images(
    path: str | Path, data: Data, progress: Progress = no_progress, class_name: str = ""
) -> Survey:
    """Every image at `path`, which may also be one file: unlabelled, or all of one class.

    A file that is named is listed even if it is missing or no image, as decoding will say why.
    """
    path = os.path.abspath(os.path.expanduser(path))
    if _holds_files(path):
        survey = Survey(path, path)
        folders = _list(survey, data, progress, 0)
    else:
        survey = Survey(path, os.path.dirname(path))
        folders = [Folder(survey.root, (), [path], [], is_leaf=True)]
        folders = exclude(folders, data.exclude, survey) if data.exclude else folders
    survey.rows = [Row(image, class_name, "train") for folder in folders for image in folder.images]
    subsets = [subset._replace(class_name=class_name) for subset in subsets_of(folders)]
    checks.check_files(folders, subsets, [], survey)
    if not survey.rows:
        survey.faults.append(checks.NO_IMAGES)
    if class_name:
        survey.class_names = [class_name]
        survey.ambiguities += mask_ambiguities(subsets, data, survey)
        found = LabelSearch(subsets, folders, data, Survey(path, survey.root), ()).found
        read_groups(survey, data, groups_in(found), is_lesson=True)
    return survey


def _holds_files(path: str) -> bool:
    return is_archive(Path(path)) or os.path.isdir(local_file(path))


def _remedy_for(path: Path) -> str:
    remedy = "Set data.path to the folder, or the zip or tar archive, that holds the images"
    if not os.path.isfile(path):
        return f"{remedy}."
    keys: dict[str, Setting] = {"data.path": str(path.parent)}
    keys |= {} if is_picture(path.name) else {"data.labels": path.name}
    return f"{remedy}: perhaps {Option('the images in its folder', keys)}."


def _list(survey: Survey, data: Data, progress: Progress, most_loose: int) -> list[Folder]:
    """Archives in the folder count as folders, unless more than `most_loose` images lie outside."""
    folders = list_folders(survey.root, progress)
    if not os.path.isdir(survey.root):
        survey.layout.append("an archive")
    elif sum(len(folder.images) for folder in folders) <= most_loose:
        is_excluded = matcher(data.exclude or [])
        folders = [each for f in folders for each in _with_archives(f, is_excluded, progress)]
    return exclude(folders, data.exclude, survey) if data.exclude else folders


def _with_archives(
    folder: Folder, is_excluded: Callable[[str], bool], progress: Progress
) -> Iterator[Folder]:
    packed = [path for path in folder.others if path.lower().endswith(ARCHIVE_ENDINGS)]
    packed = [p for p in packed if os.path.isfile(p) and not is_excluded(path_of(p, folder))]
    others = [path for path in folder.others if path not in packed]
    yield folder._replace(others=others, is_leaf=folder.is_leaf and not packed)
    for archive in packed:
        name = readable(folder_name(archive))
        yield from list_folders(archive, progress, (*folder.parts, name) if name else folder.parts)


def _read(folders: Sequence[Folder], data: Data, listed: Survey, known: Collection[str]) -> Survey:
    survey = copy.deepcopy(listed)
    subsets = (
        find_split_folders(subsets_of(folders), data) if any(f.images for f in folders) else []
    )
    train = training_split({subset.split for subset in subsets if subset.split}, data)
    subsets = unwrap(subsets, train)
    data = with_evident_classes(subsets, data)
    subsets = name_classes(subsets, data)
    trained = [subset for subset in subsets if subset.split in (train, UNSPLIT)]
    labelled = label(subsets, trained, LabelSearch(subsets, folders, data, survey, known))
    subsets = labelled.subsets
    if not labelled.sets and not data.train and (names := _splits_that_are_classes(subsets)):
        survey = _read(folders, data.model_copy(update={"train": EVERYTHING}), listed, known)
        option = Option("classes", {"data.train": EVERYTHING}, taken=True)
        text = f"The folders {some(names)} hold no class folders, like those beside them."
        survey.ambiguities.append(Ambiguity(text, [option]))
        return survey
    if labelled.by_folders:
        survey.ambiguities[:0] = folder_ambiguities(trained, data)
        survey.ambiguities[:0] = no_class_ambiguities(trained, subsets, folders, data)
    if not class_names_of(subsets) and not labelled.sets and data.scenario == "classes":
        subsets = _as_one_class(subsets, survey.root)
    train = training_split({subset.split for subset in subsets if subset.split}, data)
    subsets = join_spellings(subsets, train, survey)
    splits = choose_splits(subsets, data, survey)
    used = [s for s in subsets if s.split in splits and s.class_name and s.images]
    survey.ambiguities[:0] = mask_ambiguities(used, data, survey)
    survey.rows = _rows(used, splits, folders)
    survey.class_names = natsorted(sorted(class_names_of(used)))
    survey.layout += _layout(used, labelled, data)
    read_groups(survey, data, labelled.groups, is_lesson=bool(known))
    checks.check_subsets(subsets, splits, data, survey)
    label_files = [file.path for each in labelled.sets for file in each.files]
    checks.check_files(folders, subsets, label_files, survey)
    return survey


def _splits_that_are_classes(subsets: Sequence[Subset]) -> list[str]:
    """`train/1.jpg` and `test/2.jpg` show classes, if `bus/3.jpg` lies beside them."""
    filled = [subset for subset in subsets if subset.images]
    is_flat = len({s.folder.parts[:-1] for s in filled}) == 1
    if (
        is_flat
        and any(s.split is None for s in filled)
        and not class_names_of(s for s in filled if s.split)
    ):
        return [subset.split for subset in filled if subset.split]
    return []


def _as_one_class(subsets: Sequence[Subset], root: str) -> list[Subset]:
    """Loose images are of the class that their folder or archive is named for."""
    outermost = folder_name(root) if os.path.isfile(root) else os.path.basename(root)
    named = []
    for subset in subsets:
        names = [name for name in subset.folder.parts if name != subset.split]
        name = tidy(names[-1] if names else readable(outermost))
        named.append(subset._replace(class_name=name) if subset.images else subset)
    return named


def _rows(
    used: Sequence[Subset], splits: Mapping[str, Split], folders: Sequence[Folder]
) -> list[Row]:
    """In the order of the listing, which a label file's own order never changes."""
    subset_of = {image: subset for subset in used for image in subset.images}
    return [
        Row(image, subset.class_name or "", splits[subset.split or UNSPLIT], subset.domain)
        for folder in folders
        for image in folder.images
        if (subset := subset_of.get(image))
    ]


def _layout(used: Sequence[Subset], labelled: Labelled, data: Data) -> Iterator[str]:
    if used and labelled.by_folders:
        kind = "classes from file names" if data.classes == "filename" else "class folders"
        yield f"{kind}, such as {'/'.join(used[0].folder.parts) or used[0].class_name}"
    if sets := labelled.sets:
        yield f"{sets[0].reader.name} labels from {some(each.name for each in sets)}".strip()


def _offer_inner_path(
    folders: Sequence[Folder], survey: Survey, read: Callable[[Sequence[Folder]], Survey]
) -> None:
    """Names the folder that holds the images, in a path that also holds code or figures.

    It does so only where `survey` is refused or unsure of its classes, and `read` does better.
    """
    is_refused, nesting = _is_refused(survey), _about_classes(survey)
    for inside in _fullest_folders(folders) if is_refused or nesting else []:
        found = read(inside)
        if _is_refused(found) or (_about_classes(found) and not is_refused):
            continue
        classes = f"{counted(len(found.class_names), 'class')}: {some(found.class_names)}"
        options = [
            Option(classes, {"data.path": found.root}),
            *([] if is_refused else nesting[0].options),
        ]
        kept = [ambiguity for ambiguity in survey.ambiguities if ambiguity not in nesting]
        if is_refused:  # what is merely ambiguous can wait until the path is right
            kept = [each for each in kept if not any(option.taken for option in each.options)]
            survey.warnings.clear()
        text = f"Most of the images are in {survey.relative(found.root)}."
        survey.ambiguities = [Ambiguity(text, options), *kept]
        return


def _is_refused(survey: Survey) -> bool:
    return bool(survey.faults or any(checks.training_faults(survey)))


def _about_classes(survey: Survey) -> list[Ambiguity]:
    return [ambiguity for ambiguity in survey.ambiguities if ambiguity.offers("data.classes")]


def _fullest_folders(folders: Sequence[Folder]) -> Iterator[list[Folder]]:
    """Each folder on the way down that holds most of the images, as if it had been listed alone."""
    total = sum(len(folder.images) for folder in folders)
    for _ in range(_DEEPEST_INNER):
        counts: Counter[str] = Counter()
        for folder in folders:
            counts.update(dict.fromkeys(folder.parts[:1], len(folder.images)))
        name, count = max(counts.items(), key=lambda item: item[1], default=("", 0))
        if count <= _INNER_SHARE * total or split_of(name):
            return
        folders = [f._replace(parts=f.parts[1:]) for f in folders if f.parts[:1] == (name,)]
        yield folders
