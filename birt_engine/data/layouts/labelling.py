"""Whether folders or label files give the classes, and what the files make of the images."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from birt_engine.common.text import at_most, counted
from birt_engine.data.layouts.columns import same_grouping
from birt_engine.data.layouts.label_search import LabelSearch
from birt_engine.data.layouts.label_sets import Label, LabelSet
from birt_engine.data.layouts.listing import UNSPLIT, Subset, class_names_of, images_of
from birt_engine.data.layouts.names import NONE, are_containers, plain_number, split_of
from birt_engine.data.layouts.table import Ambiguity, Option

_MOST_OPTIONS = 4
_LEAST_COVERED = 0.9  # of the images, for a tool's labels to outrank folders that may be classes
_MOST_AGREEMENT = 0.8  # between those labels and the folders


class Labelled(NamedTuple):
    subsets: list[Subset]
    sets: list[LabelSet]  # those in use
    by_folders: bool  # whether folders still name the classes of training
    groups: dict[str, str]  # by image


def label(subsets: list[Subset], trained: Sequence[Subset], search: LabelSearch) -> Labelled:
    """`subsets` come with the classes that their folders give them."""
    data = search.data
    if data.labels == NONE:
        return Labelled(subsets, [], True, {})
    if data.classes == "filename":
        return Labelled(_with_named_splits(subsets, search), [], True, groups_in(search.found))
    if (sets := search.chosen()) is None:
        if len(class_names_of(trained)) > 1 and not _folders_are_no_classes(trained, search):
            return _beside_class_folders(subsets, trained, search)
        if not (sets := _in_place_of_class_folders(search)):
            return Labelled(subsets, [], True, groups_in(search.found))
    if names_classes := any(each.class_names for each in sets):
        subsets = [s._replace(class_name=None) for s in _with_named_splits(subsets, search)]
    # Another file may give the groups. A column that has to give the classes gives none.
    others = [] if data.labels else [each for each in search.found if each not in sets]
    groups = groups_in([*others, *(each for each in sets if not each.files[0].may_lack_classes)])
    return Labelled(_apply(sets, subsets, search), sets, not names_classes, groups)


def groups_in(sets: Sequence[LabelSet]) -> dict[str, str]:
    labels = (pair for each in sets for pair in each.labels.items())
    return {image: label.group for image, label in labels if label.group}


def _folders_are_no_classes(trained: Sequence[Subset], search: LabelSearch) -> bool:
    """They are named like `batch2`, or a labelling tool's classes cut right across them."""
    if search.data.classes is not None:
        return False
    folder_of = {image: str(s.class_name) for s in trained for image in s.images}
    sets = [each for each in search.found if not each.files[0].may_lack_classes]
    labels = {image: label for each in sets for image, label in each.labels.items()}
    pairs = Counter(
        (folder_of[image], name)
        for image, (name, *_) in labels.items()
        if name and image in folder_of
    )
    folders, classes = {folder for folder, _ in pairs}, {name for _, name in pairs}
    covered = sum(folder in folders for folder in folder_of.values()) / len(folder_of)
    if len(classes) < 2 or covered < _LEAST_COVERED or same_grouping(pairs):
        return False
    if are_containers(folders):
        return True
    commonest = {folder: count for (folder, _), count in reversed(pairs.most_common())}
    is_across = len(pairs) > len(classes) or len(folders) == 1
    is_exported = not any(each.reader.is_general for each in sets if each.class_names)
    if not (
        is_exported and is_across and sum(commonest.values()) < _MOST_AGREEMENT * pairs.total()
    ):
        return False
    exported = next(each for each in sets if each.class_names)
    options = [
        replace(_option(exported, sets), taken=True),
        Option("the folders alone", {"data.labels": NONE}),
    ]
    search.survey.ambiguities.append(
        Ambiguity("The labels give other classes than the folders do.", options)
    )
    return True


def _with_named_splits(subsets: list[Subset], search: LabelSearch) -> list[Subset]:
    """A folder that names no class is free to name a split, as `Validation_Images` does."""
    if search.data.train or any(subset.split for subset in subsets):
        return subsets
    return [s._replace(split=next(filter(split_of, s.parts), s.split)) for s in subsets]


def _in_place_of_class_folders(search: LabelSearch) -> list[LabelSet]:
    sets = [each for each in search.found if each.class_names]
    sets = [each for each in sets if not each.files[0].may_lack_classes] or sets
    if not sets:
        search.explain_unused(classless=search.found)
        return []
    stated = {(image, label.class_name) for each in sets for image, label in each.labels.items()}
    if len(stated) > len({image for image, _ in stated}):
        options = [_option(each, []) for each in sets[:_MOST_OPTIONS]]
        search.survey.ambiguities.append(Ambiguity("Several files label the same images.", options))
        search.survey.faults.append("data.labels must say which label file counts")
        return sets[:1]
    lists = [each for each in search.found if not each.class_names and split_of(each.name)]
    return sets + lists


def _beside_class_folders(
    subsets: list[Subset], trained: Sequence[Subset], search: LabelSearch
) -> Labelled:
    """A file may label a split that has no class folders. Any other is at most an ambiguity."""
    waiting = set(images_of(s for s in subsets if s.split and not s.class_name))
    own_splits, sets = {subset.split for subset in trained}, search.found
    is_split = any(s.split and s.class_name and s.split not in own_splits for s in subsets)
    if rivals := list(_rivals_of_folders(sets, trained, search.data.classes is not None, is_split)):
        offers = {
            str(option): option for option in (_option(r, sets) for r in rivals[:_MOST_OPTIONS])
        }
        kept = Option("the folders alone", {"data.labels": NONE}, taken=True)
        text = "A label file gives other classes or splits than the folders do."
        search.survey.ambiguities.append(Ambiguity(text, [kept, *offers.values()]))
    elif not any(subset.split for subset in subsets):
        search.explain_unused("train|split")
    known = set(map(plain_number, class_names_of(trained)))
    used = [
        s
        for s in sets
        if s.labels.keys() <= waiting and known & {*map(plain_number, s.class_names)}
    ]
    loose = [subset for subset in subsets if waiting.intersection(subset.images[:1])]
    classed = [subset for subset in subsets if not waiting.intersection(subset.images[:1])]
    return Labelled(classed + _apply(used, loose, search), used, True, groups_in(sets))


def _rivals_of_folders(
    sets: Sequence[LabelSet], trained: Sequence[Subset], is_settled: bool, is_split: bool
) -> Iterator[LabelSet]:
    """Files that sort the training images otherwise, or that split what folders do not."""
    folder_class = {image: subset.class_name for subset in trained for image in subset.images}
    for each in sets:
        labels = {image: label for image, label in each.labels.items() if image in folder_class}
        pairs = [(folder_class[image], name) for image, (name, *_) in labels.items() if name]
        is_training_list = split_of(PurePath(each.name).name) == "train"
        is_a_part = is_training_list and len(labels) < len(folder_class)
        splits = is_a_part or len({label.split for label in labels.values()}) > 1
        is_of_boxes = not each.reader.is_general and len(each.class_names) < 2
        is_idle = is_settled or is_of_boxes or each.files[0].may_lack_classes
        if labels and ((splits and not is_split) or not (is_idle or same_grouping(pairs))):
            yield each


def _option(chosen: LabelSet, sets: Sequence[LabelSet]) -> Option:
    """With a pattern, where several of the `sets` are files of its name in other folders."""
    name = PurePath(chosen.name).name
    if sum(PurePath(each.name).name == name for each in sets) > 1:
        return Option(f"what each {name} says", {"data.labels": f"*{name}"})
    classes = f", with {counted(len(chosen.class_names), 'class')}" if chosen.class_names else ""
    return Option(f"what {chosen.name} says{classes}", {"data.labels": chosen.name})


def _apply(
    sets: Sequence[LabelSet], subsets: Sequence[Subset], search: LabelSearch
) -> list[Subset]:
    """Images that no file names lose their class."""
    labels, labelled = _joined(sets, search), []
    for subset in subsets:
        by_label = defaultdict(list)
        for image in subset.images:
            by_label[labels[image][:3] if image in labels else None].append(image)
        for stated, images in by_label.items():
            if stated is None:
                labelled.append(subset._replace(images=images, class_name=None))
                continue
            name, split, domain = stated
            labelled.append(
                subset._replace(
                    images=images,
                    split=split or subset.split or UNSPLIT,
                    class_name=name or subset.class_name,
                    domain=domain or subset.domain,
                )
            )
    return labelled


def _joined(sets: Sequence[LabelSet], search: LabelSearch) -> dict[str, Label]:
    """One file may give an image's class, and another its split."""
    labels: dict[str, Label] = {}
    survey, contradicted = search.survey, []
    survey.warnings += at_most([text for each in sets for text in each.warnings], "warning", 5)
    survey.notes += [text for each in sets for text in each.notes][:1]
    survey.ambiguities += sets[0].files[0].ambiguities if sets else []
    for each in sets:
        survey.faults += each.faults
        split = _split_named_by(each, search)
        for image, new in each.labels.items():
            new = new._replace(split=split) if split and not new.split else new
            if old := labels.get(image):
                pairs = list(zip(old, new, strict=True))
                if any(one and other and one != other for one, other in pairs[:3]):
                    contradicted.append(image)
                new = Label(*(one or other for one, other in pairs))
            labels[image] = new
    if contradicted:
        survey.faults.append(f"the label files disagree on {survey.some_files(contradicted)}")
    return labels


def _split_named_by(labels: LabelSet, search: LabelSearch) -> str | None:
    """A file's name tells its images' split, unless their folders do."""
    data, name = search.data, PurePath(labels.name).name
    for setting in (data.train, data.validation, data.test):
        if setting and PurePath(setting).name == name:
            return PurePath(setting).as_posix()
    folders = {search.index.subset_of[image].split or UNSPLIT for image in labels.labels}
    if not split_of(name) or len(folders) > 1 or split_of(name) in map(split_of, folders):
        return None
    return split_of(name) if "*" in (data.labels or "") else name  # a pattern joins its files
