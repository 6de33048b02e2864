"""What the names of files, folders and classes mean: their spelling, numbers and splits."""

import os
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import cache
from typing import Literal, NamedTuple

Split = Literal["train", "validation", "test"]
NONE = "none"  # as a key's value: the data has no such thing
EVERYTHING = "."  # as data.train: whatever no other split takes

# In order of preference. With no test split, the first of the others serves as one.
_WORDS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "trainval": "train",
    "test": "test",
    "testing": "test",
    "holdout": "test",
    "eval": "validation",
    "evaluation": "validation",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "dev": "validation",
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_JOINED_ON = re.compile(r"(data)?(set|data|images|imgs|labels|list|split)s?$")
# What programs and people write where a value is missing.
UNLABELLED = re.compile(r"(un|not?[ _-]?)(label(l?ed)?|annotated)", re.IGNORECASE)
NO_VALUE = re.compile(
    rf"NA|<NA>|\?+|(?i:nan|null|[-+]?inf(inity)?|#?n/a|#[\w/]+[!?]|{UNLABELLED.pattern})"
)
_CONTAINER = re.compile(
    r"(.*[\W_]|jpeg)?(images?|imgs?|photos|pictures|data|batch|shard|chunk|export|upload|job|"
    r"task|folder)[\W_]*(part[\W_]*)?\d*",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE]\+[0-9]{1,2})?")
_NARROW_DIGITS = str.maketrans("０１２３４５６７８９", "0123456789")


def readable(name: str) -> str:
    """A file's name as valid text, whatever its bytes are."""
    return os.fsencode(name).decode(errors="backslashreplace")


def tidy(name: str) -> str:
    """macOS spells `é` with two code points, and other systems with one."""
    return unicodedata.normalize("NFC", name)


def plain_number(name: str) -> str:
    """`007`, `7.0` and `7e+00` are `7`. A name that is no whole number stays as it is."""
    if _NUMBER.fullmatch(text := name.translate(_NARROW_DIGITS)):
        number = Decimal(text)
        if number == (whole := number.to_integral_value()):
            return f"{whole:f}"
    return name


def spelling(name: str) -> str:
    """The same for names that differ only by case, spacing, a full stop or a number's spelling."""
    name = unicodedata.normalize("NFKC", name).rstrip(". ")
    plain = re.sub(r"[0-9]+(\.[0-9]+)?", lambda number: plain_number(number[0]), name.casefold())
    return re.sub(r"(?!^-[0-9])[\s_-]+", "", plain)


def are_containers(folders: Iterable[str]) -> bool:
    """Whether all these names, like `batch2` and `IMAGES`, say nothing of what the images show."""
    return all(_CONTAINER.fullmatch(name) or is_plain_split(name) for name in folders)


class Role(NamedTuple):
    """Sorts by preference."""

    is_longer: bool  # as `seg_train` is, which could also be a class like `bullet_train`
    rank: int
    split: Split


@cache
def role_of(name: str) -> Role | None:
    words = [_JOINED_ON.sub("", word.lower()) for word in _WORD.findall(name)]
    known = [word for word in _WORDS if word in words]
    if not known or {"train", "test"} <= {_WORDS[word] for word in known}:
        return None
    return Role(name.lower() != known[0], list(_WORDS).index(known[0]), _WORDS[known[0]])


def split_of(name: str) -> Split | None:
    return role.split if (role := role_of(name)) else None


def is_plain_split(name: str) -> bool:
    return (role := role_of(name)) is not None and not role.is_longer
