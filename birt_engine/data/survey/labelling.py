"""Which label files count, and what they make of the images."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from birt_engine.data.survey.groups import UNSPLIT, Group, class_names_of, images_of
from birt_engine.data.survey.label_files import Label, LabelFile, same_grouping
from birt_engine.data.survey.label_search import LabelSearch
from birt_engine.data.survey.split_names import NONE, split_of
from birt_engine.data.survey.table import Doubt, Reading, counted, some


class Labelled(NamedTuple):
    groups: list[Group]
    files: list[str]  # the names of the label files in use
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
    return Labelled(_apply(files, groups, search), [f.name for f in files], not names_classes)


def _in_place_of_class_folders(search: LabelSearch) -> list[LabelFile]:
    found = search.found()
    files = [file for file in found if file.class_names]
    if not files:
        search.explain_unused()
        return []
    if sum(len(file.labels) for file in files) > len({i for file in files for i in file.labels}):
        readings = list(map(_reading, files))
        search.survey.doubts.append(Doubt("Several files label the same images.", readings))
        search.survey.faults.append("data.labels must say which label file counts")
        return files[:1]
    return files + [file for file in found if not file.class_names and split_of(file.name)]


def _beside_class_folders(
    groups: list[Group], trained: Sequence[Group], search: LabelSearch
) -> Labelled:
    """A file may label a split that has no class folders. Any other is at most a doubt."""
    waiting = set(images_of(group for group in groups if group.split and not group.class_name))
    is_settled, is_split = search.data.classes is not None, any(group.split for group in groups)
    files = [] if is_settled and is_split and not waiting else search.found()
    if readings := list(_rivals_of_folders(files, trained, is_settled, is_split)):
        kept = Reading("the folders alone", {"data.labels": NONE}, taken=True)
        text = "A label file gives other classes or splits than the folders do."
        search.survey.doubts.append(Doubt(text, [kept, *readings]))
    elif not is_split:
        search.explain_unused("train|split")
    known = set(class_names_of(trained))
    files = [file for file in files if file.labels.keys() <= waiting and file.class_names & known]
    loose = [group for group in groups if waiting.intersection(group.images[:1])]
    kept_groups = [group for group in groups if not waiting.intersection(group.images[:1])]
    return Labelled(kept_groups + _apply(files, loose, search), [f.name for f in files], True)


def _rivals_of_folders(
    files: Sequence[LabelFile], trained: Sequence[Group], is_settled: bool, is_split: bool
) -> Iterator[Reading]:
    """Files that sort the training images otherwise, or that split what folders do not."""
    folder_class = {image: group.class_name for group in trained for image in group.images}
    for file in files:
        labels = {image: label for image, label in file.labels.items() if image in folder_class}
        pairs = [(folder_class[image], name) for image, (name, _, _) in labels.items() if name]
        splits = split_of(file.name) == "train" or any(each.split for each in labels.values())
        if labels and ((splits and not is_split) or not (is_settled or same_grouping(pairs))):
            yield _reading(file)


def _reading(file: LabelFile) -> Reading:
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
    for file in files:
        survey.faults += file.faults
        survey.doubts += file.doubts if file is files[0] else []
        if file.missing:
            missing = f"{counted(len(file.missing), 'image')} that cannot be found"
            survey.warnings.append(f"{file.name} names {missing}: {some(file.missing)}.")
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
