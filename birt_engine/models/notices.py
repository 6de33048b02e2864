"""What a version's summary tells: what it chose, and what a reader of its figures must know."""

import shlex
from collections.abc import Collection, Iterator, Sequence

from birt_engine.config.schema.training import Training
from birt_engine.data.layouts.table import counted, some
from birt_engine.models.change import Change
from birt_engine.runs.image_record import ImageRecord

NOT_AFRESH = (
    "The model has no row for some of its photos, so it was not fitted afresh. Its weights still "
    "owe something to the photos and labels that were taken out."
)


def steps_and_rate(training: Training, photos: int) -> str:
    steps_per_epoch = training.steps_per_epoch(photos)
    steps = steps_per_epoch * training.epochs_for(steps_per_epoch)
    return (
        f"The {photos:,} photos are learnt in {counted(steps, 'step')}, at a rate of "
        f"{training.first_task_rate(photos):.2g}. Both follow from their number."
    )


def score_warnings(
    names: Sequence[str],
    scored: Collection[int],
    is_tested: bool,
    record: ImageRecord,
    change: Change,
) -> Iterator[str]:
    """`scored` are the numbers of the classes that have a photo in the score."""
    if not scored:
        yield "This version could not be scored. Give it test photos, with `birt-tui teach --test`."
    elif unscored := [name for label, name in enumerate(names) if label not in scored]:
        reason = "no test photo" if is_tested else "one photo"
        yield f"No figure covers {counted(len(unscored), 'class')} with {reason}: {some(unscored)}."
    waiting = [i.class_name for i in record.with_role("test") if i.class_name not in names]
    if waiting and any(photo.role == "test" for photo in change.photos):
        count, classes = counted(len(waiting), "test photo"), some(dict.fromkeys(waiting))
        yield f"Kept {count} that will count once their classes are taught: {classes}."


def past_budget(rows: int) -> str:
    return (
        f"The budget holds rows for only {rows:,} of the photos, so later versions carry on from "
        "this one by replay, and are not fitted afresh. A larger memory.bytes keeps them all."
    )


def held_back(model: str, version: int | None) -> str:
    return (
        f"Version {version} is kept but not put in use, as it is clearly worse on the classes that "
        "it shares with its parent. --force overrides that, and so does "
        f"`birt-tui models use {shlex.quote(model)} {version}`."
    )
