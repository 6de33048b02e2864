"""How deep TOML nests, found without parsing it: tomllib's work grows as the depth squared."""

import re
from itertools import accumulate

from birt_engine.common.errors import InputError

MAX_DEPTH = 16
# Each closing quote is optional, so that text which is never closed is passed over only once.
_TEXT_OR_COMMENT = re.compile(
    r'''"""(?:\\.|[^\\"]|"(?!""))*+"{0,5}|"(?:\\.|[^\\"\n])*+"?'''
    r"""|'''(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?"""
    r"|#[^\n]*+",
    re.DOTALL,
)


def is_too_deep(toml: str) -> bool:
    structure = _TEXT_OR_COMMENT.sub("", toml)
    parts = (key.count(".") + 1 for key in re.split(r"[=,\n]", structure))
    opened = accumulate(1 if mark in "[{" else -1 for mark in re.findall(r"[][{}]", structure))
    return max(parts) > MAX_DEPTH or max(opened, default=0) > MAX_DEPTH


def refuse_if_too_deep(toml: str, title: str) -> None:
    if is_too_deep(toml):
        limit = f"A key may have {MAX_DEPTH} parts, and brackets may nest {MAX_DEPTH} deep."
        raise InputError(title, f"It is nested too deeply. {limit}")
