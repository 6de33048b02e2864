"""The runs that led to a lesson, and what a change cost against its parent."""

from collections.abc import Iterator
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from birt_engine.runs.events import Compared, Tally

MOST_LISTED_CLASSES = 10


class Link(BaseModel):
    """One run in a chain of lessons."""

    id: str
    name: str
    classes: int
    last_accuracy: float | None
    balanced_accuracy: float | None


class Inheritance(BaseModel):
    """What a run's lesson remembers of the runs before it, which may have been deleted."""

    model_config = ConfigDict(defer_build=True, extra="allow")

    chain: list[Link]  # from the first run to the parent
    class_names: list[str]  # the parent's


class BeforeAndAfter(NamedTuple):
    before: float
    after: float


class LessonCost(BaseModel):
    """Accuracies in percent, on images that neither the change nor its parent was trained on."""

    new_classes: list[str]
    known_classes: list[str]  # those of which it had more images
    old_before: float | None
    old_after: float | None
    new_before: float | None
    new_after: float | None
    suffered: dict[str, BeforeAndAfter]  # the old classes that lost most, the worst first
    old_images: int | None = None  # on which the earlier classes were measured
    old_classes: int = 0
    new_images: int | None = None
    relabelled: int = 0  # images whose earlier class this lesson replaced
    objections: list[str] = []  # the guard's reasons not to put it in use

    @property
    def warnings(self) -> Iterator[str]:
        if self.relabelled:
            yield f"The new label replaces an earlier one for {self.relabelled:,} of the images."
        yield from self.objections


def lesson_cost(compared: Compared) -> LessonCost:
    old, new = (
        _percentages(tally) or (None, None) for tally in (compared.earlier, compared.taught)
    )
    by_class = [(name, pair) for name, t in compared.shared.items() if (pair := _percentages(t))]
    by_class.sort(key=lambda each: each[1].after - each[1].before)
    return LessonCost(
        new_classes=compared.new_classes,
        known_classes=compared.known_classes,
        old_before=old[0],
        old_after=old[1],
        old_images=compared.earlier.images,
        old_classes=len(compared.shared),
        new_before=new[0],
        new_after=new[1],
        new_images=compared.taught.images,
        suffered={name: p for name, p in by_class[:MOST_LISTED_CLASSES] if p.after < p.before},
        relabelled=compared.relabelled,
        objections=compared.objections,
    )


def _percentages(tally: Tally) -> BeforeAndAfter | None:
    images, before, after = tally
    return BeforeAndAfter(100 * before / images, 100 * after / images) if images else None
