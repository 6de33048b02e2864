"""Edits to a model that wait to become one version. Each acts on the model as the last left it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self


@dataclass(frozen=True)
class _State:
    """None stands for a class that is removed, or a photo that is forgotten."""

    classes: dict[str, str | None] = field(default_factory=dict)  # by the name in the model
    photos: dict[str, str | None] = field(default_factory=dict)  # by digest

    def moving(self, name: str, to: str | None, known: list[str]) -> Self:
        """All that now goes by `name` goes by `to`."""
        members = [old for old in known if self.classes.get(old, old) == name]
        classes = self.classes | dict.fromkeys(members, to)
        return replace(
            self,
            classes={old: new for old, new in classes.items() if old != new},
            photos={digest: to if now == name else now for digest, now in self.photos.items()},
        )


class StagedEdits:
    def __init__(self) -> None:
        self._states = [_State()]

    def __bool__(self) -> bool:
        return bool(self.classes or self.photos)

    @property
    def classes(self) -> dict[str, str | None]:
        return self._states[-1].classes

    @property
    def photos(self) -> dict[str, str | None]:
        return self._states[-1].photos

    @property
    def can_undo(self) -> bool:
        return len(self._states) > 1

    def class_after(self, name: str) -> str | None:
        return self.classes.get(name, name)

    def classes_after(self, known: list[str]) -> list[str]:
        names = [*map(self.class_after, known), *self.photos.values()]
        return list(dict.fromkeys(filter(None, names)))

    def move_class(self, name: str, to: str | None, known: list[str]) -> None:
        """Rename it, merge it into another, or with None remove it."""
        self._states.append(self._states[-1].moving(name, to, known))

    def move_photo(self, digest: str, class_name: str, to: str | None) -> None:
        """Relabel it, or with None forget it. `class_name` is its class in the model."""
        photos = self.photos | {digest: to}
        if to is not None and to == self.class_after(class_name):
            del photos[digest]
        self._states.append(replace(self._states[-1], photos=photos))

    def undo(self) -> None:
        if self.can_undo:
            self._states.pop()

    def clear(self) -> None:
        del self._states[1:]

    def arguments(self) -> dict[str, Any]:
        """As `plan_edit` takes them."""
        return {
            "rename": {old: new for old, new in self.classes.items() if new},
            "remove": [old for old, new in self.classes.items() if new is None],
            "relabel": {digest: name for digest, name in self.photos.items() if name},
            "forget": [digest for digest, name in self.photos.items() if name is None],
        }
