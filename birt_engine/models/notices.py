"""What a change's summary tells: what it chose, and what a reader of its figures must know."""

from collections.abc import Iterator, Sized

from birt_engine.common.text import counted, some
from birt_engine.config.schema.training import Training
from birt_engine.data.images.image_set import Images
from birt_engine.models.change import Change
from birt_engine.models.comparison import UNSCORED
from birt_engine.models.next_learner import NextLearner
from birt_engine.models.validation import Validation
from birt_engine.runs.image_record import ImageRecord

NOT_AFRESH = (
    "The model has no row for some of its photos, so it was not fitted afresh. Its weights still "
    "owe something to the photos and labels that were taken out."
)


def steps_and_rate(training: Training, photos: int) -> str:
    steps = training.steps_for(photos)
    return (
        f"The {photos:,} photos are learnt in {counted(steps, 'step')}, at a rate of "
        f"{training.first_task_rate(photos):.2g}. Both follow from their number."
    )


def share_of_second(share: float) -> str:
    return f"By cross-validation, the second encoder has a share of {share:.0%} in each answer."


def past_budget(memory: Sized) -> str:
    return (
        f"The budget holds rows for only {len(memory):,} of the photos, so later versions carry on "
        "from this one by replay, and are not fitted afresh. A larger memory.bytes keeps them all."
    )


def were_set_aside(photos: int) -> str:
    return (
        f"Past its budget a model cannot be cross-validated, so {counted(photos, 'photo')} of "
        "classes that had no test photos are kept as test photos, and are not learnt."
    )


def measured_on(images: int) -> str:
    return (
        f"Earlier classes are measured on the {images:,} held-out images that were kept of them. "
        "`birt-tui evaluate RUN PATH` measures them on a whole test set."
    )


def score_warnings(
    upcoming: NextLearner, validation: Validation, test: Images, record: ImageRecord, change: Change
) -> Iterator[str]:
    names, scores = upcoming.class_names, validation.out_of_fold
    scored = set((upcoming.train.labels[scores.rows] if scores else test.labels).tolist())
    if not scored:
        yield UNSCORED
    elif unscored := [name for label, name in enumerate(names) if label not in scored]:
        reason = "one photo" if scores else "no test photo"
        yield f"No figure covers {counted(len(unscored), 'class')} with {reason}: {some(unscored)}."
    waiting = [i.class_name for i in record.with_role("test") if i.class_name not in names]
    if waiting and any(photo.role == "test" for photo in change.photos):
        count, classes = counted(len(waiting), "test photo"), some(dict.fromkeys(waiting))
        yield f"Kept {count} that will count once their classes are taught: {classes}."
