"""Lists of class names, such as `classes.txt`, into which a label file's numbers point."""

import re
from typing import Any

from birt_engine.data.images.formats import is_picture

_LIST = r"(class(es)?|labels?|categor(y|ies)|synsets?)[ _-]?(names?|map(ping)?|list|ind(ex|ices))?"
_KEY = re.compile(rf"{_LIST}|names|id2label|label2id|class_to_idx|idx_to_class", re.IGNORECASE)
CLASS_LIST_FILE = re.compile(
    rf"_?({_KEY.pattern}|dataset_info)\.(txt|csv|tsv|json)|.+\.(names|labels|ya?ml)", re.IGNORECASE
)
_NUMBER_FIRST = re.compile(r"(?P<number>\d+)\s*[\s,;:]\s*(?P<name>[^,;\t]+).*")
_NAME_FIRST = re.compile(r"(?P<name>[^,;\t]+)[,;\t]\s*(?P<number>\d+)\b.*")
_DEEPEST = 5


def names_in_text(text: str) -> dict[str, str]:
    """By number. Each line has a name, with its number if that is not the line's place from 0."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    for pattern in (_NUMBER_FIRST, _NAME_FIRST):
        matches = list(map(pattern.fullmatch, lines))
        if len(lines) > 1 and all(matches[1:]):  # the first may be a heading
            return _checked([(m["number"], m["name"].strip('" ')) for m in matches if m])
    return _checked(list(enumerate(lines)))


def names_in_document(document: Any, depth: int = 0) -> dict[str, str]:
    """By number, from under a key such as `classes` or `id2label` in JSON or YAML."""
    for key, value in document.items() if isinstance(document, dict) and depth < _DEEPEST else []:
        own = _checked(_pairs(value)) if _KEY.fullmatch(key) else {}
        if names := own or names_in_document(value, depth + 1):
            return names
    return {}


def _pairs(value: Any) -> list[tuple[Any, Any]]:
    match value:
        case [dict(), *_] if all(isinstance(item, dict) for item in value):
            return [(item.get("id", place), item.get("name")) for place, item in enumerate(value)]
        case list():
            return list(enumerate(value))
        case dict():
            return [pair if pair[0].isdecimal() else pair[::-1] for pair in value.items()]
    return []


def _checked(pairs: list[tuple[Any, Any]]) -> dict[str, str]:
    """Nothing, unless each number has a name of its own, and these are not the names of images."""
    if not all(isinstance(name, str) and isinstance(n, str | int) for n, name in pairs):
        return {}
    names = {str(number).lstrip("0") or "0": name for number, name in pairs}
    is_list = len(set(names.values())) == len(pairs) and all(map(str.isdecimal, names))
    return (
        names
        if is_list and not any(map(is_picture, " ".join(names.values()).replace(",", " ").split()))
        else {}
    )
