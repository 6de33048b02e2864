"""Which of the splits that were found is trained on, tested on and tuned on."""

from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from birt_engine.config.schema.data import Data
from birt_engine.data.layouts.groups import UNSPLIT, Group, class_names_of
from birt_engine.data.layouts.split_folders import as_split_name
from birt_engine.data.layouts.split_names import EVERYTHING, NONE, is_plain_split, role_of, split_of
from birt_engine.data.layouts.table import Doubt, Reading, Setting, Split, Survey, some

_PURPOSE = {"train": "training", "test": "testing", "validation": "tuning"}
_MOST_READINGS = 4


def training_split(names: Collection[str], data: Data) -> str:
    if data.train and data.train != EVERYTHING:
        return _called(data.train, names) or UNSPLIT
    free = [name for name in names if name not in (data.test, data.validation)]
    return UNSPLIT if data.train else next(iter(_ranked(free, "train")), UNSPLIT)


def choose_splits(groups: Sequence[Group], data: Data, survey: Survey) -> dict[str, Split]:
    """What each name in use serves for. A split of unlabelled images serves for nothing."""
    names = list(dict.fromkeys(g.split for g in groups if g.split and g.images))
    labelled = list(dict.fromkeys(g.split for g in groups if g.split and g.images and g.class_name))
    settings: dict[Split, str | None]
    settings = {"train": data.train, "test": data.test, "validation": data.validation}
    for split, setting in settings.items():
        if setting not in (None, NONE, EVERYTHING) and not _called(setting or "", names):
            found = f"; it has {some(names)}" if names else ""
            survey.faults.append(f"data.{split} is {setting}, and it has no such split{found}")
    chosen = {split: _called(name, labelled) for split, name in settings.items() if name}
    for split in (split for split, setting in settings.items() if not setting):
        free = [name for name in labelled if name not in chosen.values()]
        candidates = _ranked(free, split)
        if split == "test" and not candidates:
            chosen[split] = next(iter(_ranked(free, "validation")), None)
        elif candidates:
            chosen[split] = candidates[0]
            if len(candidates) > 1 and (split != "validation" or data.validation_share):
                text = f"Several splits could be meant for {_PURPOSE[split]}."
                survey.doubts.append(Doubt(text, _readings(split, candidates, candidates[0])))
    survey.split_names = {split: name for split in settings if (name := chosen.get(split))}
    if len(set(survey.split_names.values())) < len(survey.split_names):
        survey.faults.append("data.train, data.validation and data.test must name different splits")
    survey.doubts += _doubts_about_the_rest(groups, labelled, data, survey)
    return {UNSPLIT: "train", **{name: split for split, name in survey.split_names.items()}}


def _called(setting: str, names: Collection[str]) -> str | None:
    """A list file's split also goes by its stem."""
    wanted = as_split_name(setting)
    alike = (n for n in names if wanted.lower() in (n.lower(), PurePosixPath(n).stem.lower()))
    return wanted if wanted in names else next(alike, None)


def _ranked(names: Collection[str], split: Split) -> list[str]:
    roles = {name: role for name in names if (role := role_of(name)) and role.split == split}
    return sorted(roles, key=roles.__getitem__)


def _readings(split: Split, names: Sequence[str], taken: str | None = None) -> list[Reading]:
    return [
        Reading(f"{_PURPOSE[split]} on {name}", {f"data.{split}": name}, name == taken)
        for name in names[:_MOST_READINGS]
    ]


def _doubts_about_the_rest(
    groups: Sequence[Group], labelled: Sequence[str], data: Data, survey: Survey
) -> list[Doubt]:
    """A split of an unknown name may be the missing one, or the splits may be classes."""
    train = survey.split_names.get("train")
    unknown = [n for n in labelled if n not in survey.split_names.values() and not split_of(n)]
    trained = class_names_of(g for g in groups if g.split in (train, UNSPLIT))
    if not trained:
        text = "No split is named like one for training."
        return [Doubt(text, _readings("train", unknown))] if unknown and not data.train else []
    beside = [g for g in groups if g.split is None and g.images and g.parts]
    unknown += dict.fromkeys(g.parts[0] for g in beside if set(g.parts[1:]) & set(trained))
    test, readings = survey.split_names.get("test"), []
    if train and not test and not data.test:
        readings += _readings("test", unknown)
    tested = class_names_of(g for g in groups if g.split == test) if test else trained
    is_odd = len(trained) < 2 or not set(tested) & set(trained)
    is_odd |= bool(unknown and test and not is_plain_split(test))
    if train and not data.train and beside and (is_odd or not (test or data.test)):
        readings.append(Reading(f"{train} as a class like the others", {"data.train": EVERYTHING}))
    if not readings:
        return []
    as_now: dict[str, Setting] = {"data.train": train or ""} if test else {"data.test": NONE}
    left_out = some(dict.fromkeys([*unknown, *(group.parts[0] for group in beside)]))
    kept = Reading("leaving that out", as_now, taken=True)
    return [Doubt(f"Beside {train} there is also {left_out}.", [kept, *readings])]
