"""What a lesson knows of the runs before it, and what it cost."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from birt_engine.backbones.architecture import Origin
from birt_engine.runs.events import Compared, Evaluated, LessonBegan, Message, Prepared
from birt_engine.runs.metrics import class_accuracy

MOST_LISTED_CLASSES = 10
_ALLOWED_LOSS = 5  # points of accuracy
_ALLOWED_FOR_NEW_CLASSES = 15  # more, times their share of all, as more classes are harder
_FEWEST_LOST_IMAGES = 4  # fewer may be chance


class Link(BaseModel):
    """One run in a chain of lessons."""

    id: str
    name: str
    classes: int
    last_accuracy: float | None
    balanced_accuracy: float | None


class Inheritance(BaseModel):
    """With the files that it names, a lesson needs nothing more of its parent."""

    model_config = ConfigDict(defer_build=True)

    chain: list[Link]  # from the first run to the parent
    class_names: list[str]
    channels: int
    pretrained: Origin | None
    data_fingerprint: str
    weights_sha256: str
    learner_sha256: str
    aliases: dict[str, str]  # from a name in the lesson's folder to the class that it stands for
    rows_held: list[int]  # in the memory, by class
    warnings: list[Message]
    has_record: bool = False  # of its images, which runs have from format 3 on

    def joined_with(self, lesson_fingerprint: str) -> str:
        """The fingerprint of all the data that the lesson's model has learnt from."""
        return hashlib.sha256((self.data_fingerprint + lesson_fingerprint).encode()).hexdigest()


class Change(NamedTuple):
    before: float
    after: float


class LessonCost(BaseModel):
    """Percentages. Old classes are measured on their kept images, and new ones on the lesson's."""

    new_classes: list[str]
    known_classes: list[str]  # those of which it had more images
    old_before: float | None
    old_after: float | None
    new_before: float | None
    new_after: float | None
    suffered: dict[str, Change]  # the old classes that lost most, the worst first
    old_images: int | None = None  # on which the earlier classes were measured
    old_classes: int = 0
    new_images: int | None = None
    relabelled: int = 0  # images whose earlier class this lesson replaced

    @property
    def is_clearly_worse(self) -> bool:
        """Whether the earlier classes lost more than a few points, and more than chance would."""
        if self.old_before is None or self.old_after is None or not self.old_images:
            return False
        lost = self.old_before - self.old_after
        new_share = len(self.new_classes) / max(len(self.new_classes) + self.old_classes, 1)
        allowed = _ALLOWED_LOSS + _ALLOWED_FOR_NEW_CLASSES * new_share
        return lost > allowed and round(lost / 100 * self.old_images) >= _FEWEST_LOST_IMAGES

    @property
    def warnings(self) -> Iterator[str]:
        if self.relabelled:
            yield f"The new label replaces an earlier one for {self.relabelled:,} of the images."
        if self.is_clearly_worse:
            yield (
                f"The earlier classes fell from {self.old_before:.1f}% to {self.old_after:.1f}% on "
                f"{self.old_images:,} images."
            ) + " An unsorted folder taught as one class often does that." * bool(self.new_classes)


def lesson_cost(prepared: Prepared, began: LessonBegan, last: Evaluated) -> LessonCost:
    earlier, taught = prepared.class_names[: began.known], prepared.tasks[-1]
    before = class_accuracy(earlier, last.model_copy(update={"class_correct": began.class_correct}))
    changes = {n: Change(before[n], now) for n, now in class_accuracy(earlier, last).items()}
    sizes = list(map(sum, last.confusion))
    counts = zip(began.correct, last.correct, sizes, strict=True)
    scores = [(100 * was / images, 100 * now / images, images) for was, now, images in counts]
    unscored = None, None, 0
    new = scores.pop() if began.has_own_images else unscored
    old = scores[0] if scores else unscored
    return LessonCost(
        new_classes=[name for name in taught if name not in earlier],
        known_classes=[name for name in taught if name in earlier],
        old_before=old[0],
        old_after=old[1],
        old_images=old[2],
        old_classes=len(earlier),
        new_before=new[0],
        new_after=new[1],
        new_images=new[2],
        suffered=worst_losses(changes),
        relabelled=prepared.relabelled,
    )


def version_cost(compared: Compared) -> LessonCost:
    def change(images: int, before: int, after: int) -> Change | tuple[None, None]:
        return Change(100 * before / images, 100 * after / images) if images else (None, None)

    totals = [sum(counts[n] for counts in compared.shared.values()) for n in range(3)]
    old, new = change(*totals), change(*compared.taught)
    by_class = {name: change(*counts) for name, counts in compared.shared.items()}
    return LessonCost(
        new_classes=compared.new_classes,
        known_classes=compared.known_classes,
        old_before=old[0],
        old_after=old[1],
        old_images=totals[0],
        old_classes=len(by_class),
        new_before=new[0],
        new_after=new[1],
        new_images=compared.taught[0],
        suffered=worst_losses({n: c for n, c in by_class.items() if isinstance(c, Change)}),
        relabelled=compared.relabelled,
    )


def worst_losses(changes: Mapping[str, Change]) -> dict[str, Change]:
    worst_first = sorted(changes.items(), key=lambda pair: pair[1].after - pair[1].before)
    return {name: c for name, c in worst_first[:MOST_LISTED_CLASSES] if c.after < c.before}
