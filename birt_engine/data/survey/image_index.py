"""Finding the image that a label file means, however much of its path the file gives."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from birt_engine.data.formats import is_picture, is_unread_picture
from birt_engine.data.survey.class_folders import tidy
from birt_engine.data.survey.groups import Group


def _key(path: str) -> str:
    return tidy(path).casefold().replace("\\", "/").removeprefix("./").lstrip("/")


class ImageIndex:
    """Letter case, the kind of slash and the file's ending do not matter."""

    def __init__(self, groups: Iterable[Group], root: str) -> None:
        self.group_of = {image: group for group in groups for image in group.images}
        self._root_length = len(os.path.join(root, ""))

    @cached_property
    def _by_tail(self) -> dict[str, list[str]]:
        """By the whole path, marked with a slash, and by each of its tails."""
        by_tail = defaultdict(list)
        for image in self.group_of:
            tail = "/" + _key(image[self._root_length : image.rfind(".")])
            while tail:
                by_tail[tail].append(image)
                tail = tail.partition("/")[2]
        return by_tail

    def find(self, text: str) -> list[str]:
        """The images that `text` could name."""
        key = _key(text)
        has_ending = is_picture(key) or is_unread_picture(key)
        found = (self._named(key.rpartition(".")[0]) if has_ending else []) or self._named(key)
        if len(found) > 1:  # as `a.jpg` beside `a.png`, or `a.jpg` beside `A.jpg`
            name = text.replace("\\", "/").rpartition("/")[2]
            return [image for image in found if os.path.basename(image) == name] or found
        return found

    def _named(self, stem: str) -> list[str]:
        if "/" not in stem:
            return self._by_tail.get(stem, [])
        found = self._by_tail.get(f"/{stem}") or self._by_tail.get(stem)
        while not found and (stem := stem.partition("/")[2]):  # it may start above the root
            found = self._by_tail.get(f"/{stem}")
        return found or []
