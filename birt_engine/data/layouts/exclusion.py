"""`data.exclude`: leaving files out by pattern, and offering patterns for masks and odd folders."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from birt_engine.common.text import counted, some
from birt_engine.config.schema.data import Data
from birt_engine.data.layouts.listing import Folder, Parts, Subset, class_names_of, images_of
from birt_engine.data.layouts.names import readable, tidy
from birt_engine.data.layouts.table import Ambiguity, Option, Survey

_MASK = r"masks?|gt|ground.?truths?|seg|segmentations?|labels?|annotations?|trimaps?"
_MASK_FOLDER = re.compile(_MASK, re.IGNORECASE)
_MASK_SUFFIX = re.compile(rf"[-_. ]({_MASK})$", re.IGNORECASE)
_NUMBERING = "-_0123456789"  # as in `scan_mask_2`
_LONGEST_SUFFIX = 16
_JPEG = (".jpg", ".jpeg")
_FEWEST_MASKS = 0.1  # as a share of the images; fewer share their names by chance
_NO_CLASS = re.compile(
    r"no.?class|un(sorted|categori[sz]ed|classified|assigned)|to.?(sort|label)"
    r"|(new|untitled) folder.*|duplicates|deleted|thumb(nail)?s"
    r"|examples?|samples?|images|figures|plots|docs|assets",
    re.IGNORECASE,
)
_MOST_PATTERNS = 8


def _escaped(name: str) -> str:
    """A pattern that matches just this name."""
    return re.sub(r"[\[\]*?!#\\]", r"\\\g<0>", name)


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Here `#` starts no comment, and `./` means the top, as a shell would complete it."""
    from pathspec import GitIgnoreSpec

    lines = [re.sub(r"^\./", "/", re.sub(r"^#", r"\\#", tidy(line))) for line in patterns]
    return GitIgnoreSpec.from_lines(lines).match_file


def path_of(file: str, folder: Folder) -> str:
    """As patterns see it. With no file, it is the folder's own path, which ends in a slash."""
    return tidy("/".join([*folder.parts, readable(os.path.basename(file))]))


def exclude(folders: Sequence[Folder], patterns: Sequence[str], survey: Survey) -> list[Folder]:
    """The folders without what the patterns match, which goes to `survey.excluded`."""
    try:
        is_excluded = matcher(patterns)
    except (ValueError, re.error) as error:
        survey.faults.append(f"data.exclude has a pattern that cannot be read: {error}")
        return list(folders)
    kept, paths = [], []
    for folder in folders:
        files = {file: path_of(file, folder) for file in folder.images + folder.others}
        paths += [path_of("", folder), *files.values()]
        gone = {file for file, path in files.items() if is_excluded(path)}
        images = [file for file in folder.images if file not in gone]
        others = [file for file in folder.others if file not in gone]
        survey.excluded += sorted(gone)
        is_emptied = not images and bool(folder.images or is_excluded(path_of("", folder)))
        if not (is_emptied and folder.is_leaf and folder.parts):  # or it would be an empty class
            kept.append(folder._replace(images=images, others=others))
    if idle := [p for p in patterns if p[0] != "!" and not any(map(matcher([p]), paths))]:
        survey.warnings.append(f"In data.exclude, nothing matches {some(idle)}.")
    if survey.excluded:
        survey.skipped += survey.excluded
        count, examples = counted(len(survey.excluded), "file"), survey.some_files(survey.excluded)
        survey.notes.append(f"data.exclude leaves out {count}: {examples}.")
    return kept


def mask_ambiguities(used: Sequence[Subset], data: Data, survey: Survey) -> Iterator[Ambiguity]:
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
        matched = sum(
            is_matched(path_of(i, subset.folder)) for subset in used for i in subset.images
        )
        yield Ambiguity(text, _options(patterns, counted(matched, "image"), "learning them", data))


def _masks_beside_photos(used: Sequence[Subset]) -> Iterator[tuple[str, str]]:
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


def _masks_in_folders(used: Sequence[Subset]) -> Iterator[tuple[str, str]]:
    """`mask` may also be a class, but one of JPEG files, or of names of their own."""
    named = [(next(filter(_MASK_FOLDER.fullmatch, s.folder.parts), None), s) for s in used]
    if not any(name for name, _ in named):
        return
    photos = {_photo_name(image) for name, subset in named if not name for image in subset.images}
    for name, subset in named:
        for image in subset.images if name else []:
            if _photo_name(image) in photos and not image.lower().endswith(_JPEG):
                yield f"{name}/", image


@lru_cache  # without their numbers, most names in a folder end alike
def _mask_suffix(name: str) -> str:
    return suffix[0] if (suffix := _MASK_SUFFIX.search(name)) else ""


def _photo_name(image: str) -> str:
    stem = os.path.splitext(os.path.basename(image))[0]
    unnumbered = stem.rstrip(_NUMBERING)
    return unnumbered.removesuffix(suffix) if (suffix := _mask_suffix(unnumbered)) else stem


def no_class_ambiguities(
    trained: Sequence[Subset], subsets: Sequence[Subset], folders: Sequence[Folder], data: Data
) -> Iterator[Ambiguity]:
    """Of class folders that hold no training image, or that are named as no class would be."""
    filled = set(class_names_of(trained))
    named = [subset for subset in trained if subset.class_name and not subset.folder.fault]
    empty = sorted({str(subset.class_name) for subset in named} - filled)
    if filled and (patterns := _folder_patterns(_of_classes(empty, subsets), folders)):
        text = f"There is no image to train on in {some(empty)}."
        yield Ambiguity(text, _options(patterns, "every such folder", None, data))
    plain = class_names_of(subset for subset in named if len(subset.parts) == 1 or data.classes)
    odd = _of_classes(list(filter(_NO_CLASS.fullmatch, plain)), subsets)
    is_minor = len(filled) > 1 and 2 * len(images_of(odd)) < len(images_of(subsets))
    if is_minor and (patterns := _not_kept(_folder_patterns(odd, folders), data)):
        text = f"The name of the folder {some(class_names_of(odd))} does not look like a class."
        images = f"its {counted(len(images_of(odd)), 'image')}"
        yield Ambiguity(text, _options(patterns, images, "a class", data))


def _of_classes(names: Sequence[str], subsets: Sequence[Subset]) -> list[Subset]:
    return [subset for subset in subsets if subset.class_name in names]


def _folder_patterns(subsets: Sequence[Subset], folders: Sequence[Folder]) -> list[str]:
    """A class's name is enough, unless other folders have it too."""
    places: dict[str, dict[Parts, None]] = defaultdict(dict)
    for subset in subsets:
        parts = tuple(map(tidy, subset.folder.parts))
        if subset.class_name in parts:
            places[subset.class_name][parts[: parts.index(subset.class_name) + 1]] = None
    namesakes = (
        Counter(tidy(folder.parts[-1]) for folder in folders if folder.parts)
        if places
        else Counter()
    )
    patterns = []
    for name, found in places.items():
        paths = [name] if len(found) == namesakes[name] else ["/" + "/".join(p) for p in found]
        patterns += [f"{_escaped(path)}/" for path in paths]
    return patterns[:_MOST_PATTERNS]


def _not_kept(patterns: Sequence[str], data: Data) -> list[str]:
    return [pattern for pattern in patterns if f"!{pattern}" not in (data.exclude or [])]


def _options(patterns: Sequence[str], what: str, as_now: str | None, data: Data) -> list[Option]:
    """A later pattern wins, so keeping these files brings back none that are already left out."""
    earlier = data.exclude or []
    options = [Option(f"leaving out {what}", {"data.exclude": [*earlier, *patterns]})]
    if as_now:
        kept = [*(f"!{pattern}" for pattern in patterns), *earlier]
        options.append(Option(as_now, {"data.exclude": kept}, taken=True))
    return options
