"""Finding the image that a label file means, however much of its path the file gives."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from urllib.parse import unquote

from birt_engine.data.images.formats import is_picture, is_unread_picture
from birt_engine.data.layouts.listing import Subset
from birt_engine.data.layouts.names import is_plain_split, split_of, tidy
from birt_engine.data.layouts.table import Survey

_REMEMBERED = 4096
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # which a server adds to keep names apart


def _key(path: str) -> str:
    return tidy(path).casefold().replace("\\", "/").removeprefix("./").lstrip("/")


class ImageIndex:
    """Letter case, the kind of slash and the file's ending do not matter.

    Excluded images are found too, so that a row about one is not taken for another image.
    """

    def __init__(self, subsets: Iterable[Subset], survey: Survey) -> None:
        self.subset_of = {image: subset for subset in subsets for image in subset.images}
        self._excluded = survey.excluded
        self._root_length = len(os.path.join(survey.root, ""))
        self.knows = lru_cache(_REMEMBERED)(self._knows)  # most cells of a file recur

    @cached_property
    def _by_tail(self) -> dict[str, list[str]]:
        """By the whole path, marked with a slash, and by each of its tails."""
        by_tail = defaultdict(list)
        for image in (*self.subset_of, *filter(is_picture, self._excluded)):
            tail = "/" + _key(image[self._root_length : image.rfind(".")])
            while tail:
                by_tail[tail].append(image)
                tail = tail.partition("/")[2]
        return by_tail

    def _knows(self, text: str) -> bool:
        return bool(self.find(text) or self.find_by_end(text))

    def find(self, text: str) -> list[str]:
        """The images that `text` could name, with no folder that they are not in."""
        if text in self.subset_of:
            return [text]
        key = _key(text)
        has_ending = is_picture(key) or is_unread_picture(key)
        found = (self._named(key.rpartition(".")[0]) if has_ending else []) or self._named(key)
        return _spelt_as(text, found)

    def _named(self, stem: str) -> list[str]:
        if "/" not in stem:
            return self._by_tail.get(stem, [])
        found = self._by_tail.get(f"/{stem}") or self._by_tail.get(stem)
        while not found and (stem := stem.partition("/")[2]):  # it may start above the root
            found = self._by_tail.get(f"/{stem}")
        return found or []

    def find_by_end(self, text: str) -> list[str]:
        """The images whose paths share the longest end with a URL, or another machine's path."""
        if "." not in text:
            return []
        for path in filter(is_picture, [text, *map(unquote, re.split(r"[?&#=]", text))]):
            *folders, name = _key(path).rpartition(".")[0].split("/")
            tails = ["/".join([*folders[start:], name]) for start in range(len(folders) + 1)]
            tails.append(_UPLOAD_PREFIX.sub("", name))
            found = next(filter(None, map(self._by_tail.get, tails)), [])
            splits = {split_of(folder) for folder in folders[-2:] if is_plain_split(folder)}
            if found := [i for i in found if not splits or self._split_of(i) in (*splits, None)]:
                return _spelt_as(path, found)
        return []

    def named_like(self, file: str) -> str | None:
        """The image that a file such as `labels/train/1.txt` is about: the nearest of its name."""
        parts = _key(file[self._root_length : file.rfind(".")]).split("/")
        tails = ["/" + "/".join(parts), *("/".join(parts[n:]) for n in range(len(parts)))]
        images = next(filter(None, map(self._by_tail.get, tails)), [])

        def nearness(image: str) -> tuple[bool, int, bool]:
            own = _key(image[self._root_length :]).split("/")
            splits = [set(map(split_of, each[:-1])) - {None} for each in (own, parts)]
            is_photo = not image.lower().endswith(".png")  # a PNG may be its mask
            return splits[0] == splits[1], len(set(parts) & set(own)), is_photo

        return images[0] if len(images) == 1 else max(images, key=nearness, default=None)

    def _split_of(self, image: str) -> str | None:
        return split_of(subset.split or "") if (subset := self.subset_of.get(image)) else None

    def likeliest(self, images: Sequence[str], label_file: str, split: str) -> list[str]:
        """Of images with one name: those in the label file's folder, then those of its split."""
        folder = _key(label_file).rpartition("/")[0] + "/"
        near = [image for image in images if _key(image).startswith(folder)] or list(images)
        near = [image for image in near if self._split_of(image) == split] or near
        return [image for image in near if image in self.subset_of] or near[:1]


def _spelt_as(text: str, images: list[str]) -> list[str]:
    """Tells `a.jpg` from `a.png` and from `A.jpg`."""
    if len(images) < 2:
        return images
    name = text.replace("\\", "/").rpartition("/")[2]
    return [image for image in images if os.path.basename(image) == name] or images
