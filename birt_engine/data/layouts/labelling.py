"""Which label files count, and what they make of the images."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from birt_engine.data.layouts.groups import UNSPLIT, Group, class_names_of, images_of
from birt_engine.data.layouts.label_columns import same_grouping
from birt_engine.data.layouts.label_files import Label, LabelFile
from birt_engine.data.layouts.label_search import LabelSearch
from birt_engine.data.layouts.numbers import plain_number
from birt_engine.data.layouts.split_names import NONE, split_of
from birt_engine.data.layouts.table import Doubt, Reading, at_most, counted

_MOST_READINGS = 4


class Labelled(NamedTuple):
    groups: list[Group]
    files: list[LabelFile]  # those in use
    by_folders: bool  # whether folders still name the classes of training


def label(groups: list[Group], trained: Sequence[Group], search: LabelSearch) -> Labelled:
    """`groups` come with the classes that their folders give them."""
    if search.data.labels == NONE or search.data.classes == "filename":
        return Labelled(groups, [], by_folders=True)
    files = search.chosen()
    if files is None and len(class_names_of(trained)) > 1:
        return _beside_class_folders(groups, trained, search)
    if files is None and not (files := _in_place_of_class_folders(search)):
        return Labelled(groups, [], by_folders=True)
    if names_classes := any(file.class_names for file in files):
        groups = [group._replace(class_name=None) for group in groups]
    return Labelled(_apply(files, groups, search), files, not names_classes)


def _in_place_of_class_folders(search: LabelSearch) -> list[LabelFile]:
    found = search.found()
    files = [file for file in found if file.class_names]
    if not files:
        search.explain_unused(classless=found)
        return []
    if sum(len(file.labels) for file in files) > len({i for file in files for i in file.labels}):
        readings = list(map(_reading, files[:_MOST_READINGS]))
        search.survey.doubts.append(Doubt("Several files label the same images.", readings))
        search.survey.faults.append("data.labels must say which label file counts")
        return files[:1]
    return files + [file for file in found if not file.class_names and split_of(file.name)]


def _beside_class_folders(
    groups: list[Group], trained: Sequence[Group], search: LabelSearch
) -> Labelled:
    """A file may label a split that has no class folders. Any other is at most a doubt."""
    waiting = set(images_of(group for group in groups if group.split and not group.class_name))
    is_settled = search.data.classes is not None
    own_splits = {group.split for group in trained}
    is_split = any(g.split and g.class_name and g.split not in own_splits for g in groups)
    files = [] if is_settled and is_split and not waiting else search.found()
    if rivals := list(_rivals_of_folders(files, trained, is_settled, is_split)):
        readings = {_with_namesakes(file, files): file for file in rivals[:_MOST_READINGS]}
        kept = Reading("the folders alone", {"data.labels": NONE}, taken=True)
        offers = [_reading(file, name) for name, file in readings.items()]
        text = "A label file gives other classes or splits than the folders do."
        search.survey.doubts.append(Doubt(text, [kept, *offers]))
    elif not any(group.split for group in groups):
        search.explain_unused("train|split")
    spelt = plain_number if search.data.reading > 2 else str
    known = set(map(spelt, class_names_of(trained)))
    files = [
        f for f in files if f.labels.keys() <= waiting and known & {*map(spelt, f.class_names)}
    ]
    loose = [group for group in groups if waiting.intersection(group.images[:1])]
    kept_groups = [group for group in groups if not waiting.intersection(group.images[:1])]
    return Labelled(kept_groups + _apply(files, loose, search), files, True)


def _rivals_of_folders(
    files: Sequence[LabelFile], trained: Sequence[Group], is_settled: bool, is_split: bool
) -> Iterator[LabelFile]:
    """Files that sort the training images otherwise, or that split what folders do not."""
    folder_class = {image: group.class_name for group in trained for image in group.images}
    for file in files:
        labels = {image: label for image, label in file.labels.items() if image in folder_class}
        pairs = [(folder_class[image], name) for image, (name, _, _) in labels.items() if name]
        is_a_part = split_of(PurePath(file.name).name) == "train" and len(labels) < len(
            folder_class
        )
        splits = is_a_part or len({label.split for label in labels.values()}) > 1
        sorts_otherwise = not (is_settled or file.may_be_boxes or same_grouping(pairs))
        if labels and ((splits and not is_split) or sorts_otherwise):
            yield file


def _with_namesakes(file: LabelFile, files: Sequence[LabelFile]) -> str:
    """A pattern, where each folder has a label file of this name."""
    name = PurePath(file.name).name
    return f"*{name}" if sum(PurePath(f.name).name == name for f in files) > 1 else file.name


def _reading(file: LabelFile, pattern: str | None = None) -> Reading:
    if pattern and pattern != file.name:
        return Reading(f"what each {pattern[1:]} says", {"data.labels": pattern})
    classes = f", with {counted(len(file.class_names), 'class')}" * bool(file.class_names)
    return Reading(f"what {file.name} says{classes}", {"data.labels": file.name})


def _apply(files: Sequence[LabelFile], groups: Sequence[Group], search: LabelSearch) -> list[Group]:
    """Images that no file names lose their class."""
    labels, labelled = _joined(files, search), []
    for group in groups:
        by_label = defaultdict(list)
        for image in group.images:
            by_label[labels.get(image)].append(image)
        for stated, images in by_label.items():
            if stated is None:
                labelled.append(group._replace(images=images, class_name=None))
                continue
            name, split, domain = stated
            place = (
                split or group.split or UNSPLIT,
                name or group.class_name,
                domain or group.domain,
            )
            labelled.append(Group(group.folder, images, group.parts, *place))
    return labelled


def _joined(files: Sequence[LabelFile], search: LabelSearch) -> dict[str, Label]:
    """One file may give an image's class, and another its split."""
    labels: dict[str, Label] = {}
    survey, contradicted = search.survey, []
    survey.warnings += at_most([text for file in files for text in file.warnings], "warning", 5)
    for file in files:
        survey.faults += file.faults
        survey.doubts += file.doubts if file is files[0] else []
        split = _split_named_by(file, search)
        whole = {each: each._replace(split=each.split or split) for each in {*file.labels.values()}}
        for image, stated in file.labels.items():
            new = whole[stated]
            if old := labels.get(image):
                pairs = list(zip(old, new, strict=True))
                contradicted += [image] * any(a and b and a != b for a, b in pairs)
                new = Label(*(a or b for a, b in pairs))
            labels[image] = new
    if contradicted:
        survey.faults.append(f"the label files disagree on {survey.some_files(contradicted)}")
    return labels


def _split_named_by(file: LabelFile, search: LabelSearch) -> str | None:
    """A file's name tells its images' split, unless their folders do."""
    data, name = search.data, PurePath(file.name).name
    for setting in (data.train, data.validation, data.test):
        if setting and PurePath(setting).name == name:
            return PurePath(setting).as_posix()
    folders = {search.index.group_of[image].split or UNSPLIT for image in file.labels}
    if not split_of(name) or len(folders) > 1 or split_of(name) in map(split_of, folders):
        return None
    return split_of(name) if "*" in (data.labels or "") else name  # a pattern joins its files
