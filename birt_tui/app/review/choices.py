"""Choosing a class in a review: on the number keys, by its name, and for marked photos."""

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from textual.content import Content
from textual.geometry import Size

from birt_engine.common import counted
from birt_engine.inference import SortedPhoto
from birt_engine.models import Review
from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import line, spread, text
from birt_tui.app.widgets.choice import NEW_CLASS, ClassChoice, Option
from birt_tui.app.widgets.gallery import Album
from birt_tui.app.widgets.pictures import fitted

MOST_CHOICES = 9
_LIKELIEST = 5


class Choice(NamedTuple):
    class_name: str
    note: str


def choices_for(photos: Sequence[SortedPhoto], new_classes: Sequence[str]) -> list[Choice]:
    """The likeliest classes over all the photos, and then those that the user has just named."""
    if not photos:
        return []
    chances: dict[str, float] = defaultdict(float)
    for photo in photos:
        for name, probability in photo.likeliest.items():
            chances[name] += probability / len(photos)
    likeliest = sorted(chances, key=lambda name: -chances[name])[:_LIKELIEST]
    notes = {name: f"{chances[name]:.0%}" for name in likeliest}
    choices = [Choice(*pair) for pair in (notes | dict.fromkeys(new_classes, "new")).items()]
    if len(labels := {photo.label for photo in photos}) == 1 and (label := labels.pop()):
        choices = [choice for choice in choices if choice.class_name != label]
        choices.insert(1, Choice(label, "its label"))
    return choices[:MOST_CHOICES]


def draw_choices(choices: Sequence[Choice], size: Size) -> list[Content]:
    return [
        spread(line(text(f"{key} ", "bold $text-primary"), name), text(note, MUTED), size.width)
        for key, (name, note) in enumerate(choices, 1)
    ]


class ClassPrompt(ClassChoice):
    """It also offers the classes that the review's answers have named."""

    def __init__(self, title: str, review: Review) -> None:
        super().__init__(title, review.classes)
        self._review = review

    def options(self, typed: str) -> list[Option]:
        names = self._review.classes_like(typed)
        return [(name, name, "" if name in self._labels else NEW_CLASS) for name in names]


def marked_album(photos: Sequence[SortedPhoto]) -> Album:
    files = [photo.path for photo in photos]
    return Album(
        files,
        f"{counted(len(files), 'photo')} marked",
        "one answer labels them all",
        list(map(os.path.basename, files)),
        lambda place, side: fitted(files[place], Size(side, side)),
        at_least=len(files),
    )
