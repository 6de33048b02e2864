"""Naming the folder that holds the images, in a path that also holds code, figures or samples."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from birt_engine.config.schema.data import Data
from birt_engine.data.layouts.checks import training_faults
from birt_engine.data.layouts.exclusion import escaped
from birt_engine.data.layouts.listing import Folder
from birt_engine.data.layouts.split_names import split_of
from birt_engine.data.layouts.table import Doubt, Reading, Setting, Survey, counted, some

_LEAST_SHARE = 2 / 3  # of the images, for a folder to be the one that was meant
_DEEPEST = 4


def offer_inner_path(
    folders: Sequence[Folder],
    data: Data,
    survey: Survey,
    read: Callable[[Sequence[Folder]], Survey],
) -> None:
    """Only where `survey` is refused or doubts its classes, and `read` does better inside."""
    is_refused, nesting = _is_refused(survey), _class_doubts(survey)
    if not is_refused and not nesting:
        return
    for inside in _fullest_folders(folders):
        found = read(inside)
        if _is_refused(found) or (_class_doubts(found) and not is_refused):
            continue
        place = survey.relative(found.root)
        classes = f"{counted(len(found.class_names), 'class')}: {some(found.class_names)}"
        reading = Reading(classes, _keys_for(found.root, data, survey))
        others = [] if is_refused else nesting[0].readings
        survey.doubts = [doubt for doubt in survey.doubts if doubt not in nesting]
        if is_refused:  # what is merely doubtful can wait until the path is right
            survey.doubts = [d for d in survey.doubts if not any(r.taken for r in d.readings)]
            survey.warnings.clear()
        survey.doubts.insert(0, Doubt(f"Most of the images are in {place}.", [reading, *others]))
        return


def _is_refused(survey: Survey) -> bool:
    return bool(survey.faults or any(training_faults(survey)))


def _class_doubts(survey: Survey) -> list[Doubt]:
    return [doubt for doubt in survey.doubts if doubt.offers("data.classes")]


def _fullest_folders(folders: Sequence[Folder]) -> Iterator[list[Folder]]:
    """Each folder on the way down that holds most of the images, as if it had been listed alone."""
    total = sum(len(folder.images) for folder in folders)
    for _ in range(_DEEPEST):
        counts: Counter[str] = Counter()
        for folder in folders[1:]:
            counts[folder.parts[0]] += len(folder.images)
        name, count = max(counts.items(), key=lambda item: item[1], default=("", 0))
        if count <= _LEAST_SHARE * total or split_of(name):
            return
        folders = [f._replace(parts=f.parts[1:]) for f in folders if f.parts[:1] == (name,)]
        yield folders


def _keys_for(inner: str, data: Data, survey: Survey) -> dict[str, Setting]:
    """No path leads into an archive, so there all the rest is excluded."""
    if survey.root == survey.path:
        return {"data.path": inner}
    place = escaped(survey.relative(inner).replace(os.sep, "/"))
    return {"data.exclude": ["*", f"!/{place}/**", *(data.exclude or [])]}
