"""What the name of a folder, a file or a value says about its split."""

import re
from functools import cache
from typing import NamedTuple

from birt_engine.data.layouts.table import Split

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
