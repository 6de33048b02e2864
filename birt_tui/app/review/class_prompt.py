"""Asking for a class in a review, which also knows the classes that its answers have named."""

from birt_engine.models import Review
from birt_tui.app.widgets.choice import NEW_CLASS, ClassChoice, Option


class ClassPrompt(ClassChoice):
    def __init__(self, title: str, review: Review) -> None:
        super().__init__(title, review.classes)
        self._review = review

    def options(self, typed: str) -> list[Option]:
        names = self._review.classes_like(typed)
        return [(name, name, NEW_CLASS * (name not in self._labels)) for name in names]
