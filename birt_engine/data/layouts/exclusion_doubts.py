"""Offering `data.exclude` where files look like masks, or a folder like no class."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from birt_engine.config.schema.data import Data
from birt_engine.data.layouts.class_folders import tidy
from birt_engine.data.layouts.exclusion import escaped, matcher, path_of
from birt_engine.data.layouts.groups import Group, class_names_of, images_of
from birt_engine.data.layouts.listing import Folder, Parts
from birt_engine.data.layouts.table import Doubt, Reading, Survey, counted, some

_MASK = r"masks?|gt|ground.?truths?|seg|segmentations?|labels?|annotations?|trimaps?"
_MASK_FOLDER = re.compile(_MASK, re.IGNORECASE)
_MASK_SUFFIX = re.compile(rf"[-_. ]({_MASK})$", re.IGNORECASE)
_NUMBERING = "-_0123456789"  # as in `scan_mask_2`
_LONGEST_SUFFIX = 16
_JPEG = (".jpg", ".jpeg")
_FEWEST_MASKS = 0.1  # as a share of the images; fewer share their names by chance
_NO_CLASS = re.compile(
    r"no.?(label|class)|un(labell?ed|sorted|categori[sz]ed|classified|assigned)|to.?(sort|label)"
    r"|(new|untitled) folder.*|duplicates|deleted|thumb(nail)?s"
    r"|examples?|samples?|images|figures|plots|docs|assets",
    re.IGNORECASE,
)
_MOST_PATTERNS = 8


def mask_doubts(used: Sequence[Group], data: Data, survey: Survey) -> Iterator[Doubt]:
    """A mask is named after its photo, with another ending, a suffix, or in a folder of masks."""
    masks: dict[str, list[str]] = defaultdict(list)  # by the pattern that matches them
    for pattern, image in (*_masks_beside_photos(used), *_masks_in_folders(used)):
        masks[pattern].append(image)
    count = len(images_of(used))
    common = [pattern for pattern in masks if len(masks[pattern]) >= max(2, _FEWEST_MASKS * count)]
    if patterns := _not_kept(common, data):
        files = list(dict.fromkeys(image for pattern in patterns for image in masks[pattern]))
        text = (
            f"{len(files):,} of {count:,} images look like masks or copies of others, "
            f"which have the same names: {survey.some_files(files)}."
        )
        is_matched = matcher(patterns)  # which may fit other images than these
        matched = sum(is_matched(path_of(i, group.folder)) for group in used for i in group.images)
        yield Doubt(text, _readings(patterns, counted(matched, "image"), "learning them", data))


def _masks_beside_photos(used: Sequence[Group]) -> Iterator[tuple[str, str]]:
    endings = defaultdict(list)  # by the path without its ending
    for image in images_of(used):
        stem, _, end = image.rpartition(".")
        endings[stem].append(f".{end}")
    for stem, ends in endings.items():
        unnumbered = stem.rstrip(_NUMBERING)
        suffix = _mask_suffix(unnumbered[-_LONGEST_SUFFIX:])
        if suffix and unnumbered.removesuffix(suffix) in endings:
            yield from ((f"*{suffix}*{end}", stem + end) for end in ends)
        elif len(ends) > 1:  # the photo is the JPEG, or else what is not a PNG
            ends.sort(key=lambda end: (end.lower() not in _JPEG, end.lower() == ".png"))
            yield from ((f"*{end}", stem + end) for end in ends[1:])


def _masks_in_folders(used: Sequence[Group]) -> Iterator[tuple[str, str]]:
    """`mask` may also be a class, but one of JPEG files, or of names of their own."""
    named = [(next(filter(_MASK_FOLDER.fullmatch, g.folder.parts), None), g) for g in used]
    if not any(name for name, _ in named):
        return
    photos = {_photo_name(image) for name, group in named if not name for image in group.images}
    for name, group in named:
        for image in group.images if name else []:
            if _photo_name(image) in photos and not image.lower().endswith(_JPEG):
                yield f"{name}/", image


@lru_cache  # without their numbers, most names in a folder end alike
def _mask_suffix(name: str) -> str:
    return suffix[0] if (suffix := _MASK_SUFFIX.search(name)) else ""


def _photo_name(image: str) -> str:
    stem = os.path.splitext(os.path.basename(image))[0]
    unnumbered = stem.rstrip(_NUMBERING)
    return unnumbered.removesuffix(suffix) if (suffix := _mask_suffix(unnumbered)) else stem


def no_class_doubts(
    trained: Sequence[Group], groups: Sequence[Group], folders: Sequence[Folder], data: Data
) -> Iterator[Doubt]:
    """Of class folders that hold no training image, or that are named as no class would be."""
    filled = set(class_names_of(trained))
    named = [group for group in trained if group.class_name and not group.folder.fault]
    empty = sorted({str(group.class_name) for group in named} - filled)
    if filled and (patterns := _folder_patterns(_of_classes(empty, groups), folders)):
        text = f"There is no image to train on in {some(empty)}."
        yield Doubt(text, _readings(patterns, "every such folder", None, data))
    plain = class_names_of(group for group in named if len(group.parts) == 1 or data.classes)
    odd = _of_classes(list(filter(_NO_CLASS.fullmatch, plain)), groups)
    if len(filled) > 1 and (patterns := _not_kept(_folder_patterns(odd, folders), data)):
        text = f"The name of the folder {some(class_names_of(odd))} does not look like a class."
        images = f"its {counted(len(images_of(odd)), 'image')}"
        yield Doubt(text, _readings(patterns, images, "a class", data))


def _of_classes(names: Sequence[str], groups: Sequence[Group]) -> list[Group]:
    return [group for group in groups if group.class_name in names]


def _folder_patterns(groups: Sequence[Group], folders: Sequence[Folder]) -> list[str]:
    """A class's name is enough, unless other folders have it too."""
    places: dict[str, dict[Parts, None]] = defaultdict(dict)
    for group in groups:
        parts = tuple(map(tidy, group.folder.parts))
        if group.class_name in parts:
            places[group.class_name][parts[: parts.index(group.class_name) + 1]] = None
    namesakes = Counter(tidy(folder.parts[-1]) for folder in folders[1:]) if places else Counter()
    patterns = []
    for name, found in places.items():
        paths = [name] if len(found) == namesakes[name] else ["/" + "/".join(p) for p in found]
        patterns += [f"{escaped(path)}/" for path in paths]
    return patterns[:_MOST_PATTERNS]


def _not_kept(patterns: Sequence[str], data: Data) -> list[str]:
    return [pattern for pattern in patterns if f"!{pattern}" not in (data.exclude or [])]


def _readings(patterns: Sequence[str], what: str, as_now: str | None, data: Data) -> list[Reading]:
    """A later pattern wins, so keeping these files brings back none that are already left out."""
    earlier = data.exclude or []
    readings = [Reading(f"leaving out {what}", {"data.exclude": [*earlier, *patterns]})]
    if as_now:
        kept = [*(f"!{pattern}" for pattern in patterns), *earlier]
        readings.append(Reading(as_now, {"data.exclude": kept}, taken=True))
    return readings
