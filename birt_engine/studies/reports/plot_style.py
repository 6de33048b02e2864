"""The figures' style, and users' names as text that matplotlib draws as written."""

import textwrap
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import matplotlib.style
from matplotlib import font_manager

from birt_engine.common.text import printable

_FAMILIES = (
    "DejaVu Sans",  # ships with matplotlib
    "Noto Sans CJK JP",
    "WenQuanYi Zen Hei",
    "Arial Unicode MS",
    "Microsoft YaHei",
)
_STYLE: dict[str, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 200,
    "savefig.bbox": "tight",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


def figure_style() -> AbstractContextManager[None]:
    return matplotlib.style.context(["default", _STYLE | {"font.family": font_families()}])


@cache
def font_families() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [family for family in _FAMILIES if family in installed]


@cache
def _drawable() -> set[int]:
    paths = [font_manager.findfont(family) for family in font_families()]
    return {code for path in paths for code in font_manager.get_font(path).get_charmap()}


def plot_text(text: str, width: int, max_lines: int = 4) -> str:
    """Wrapped. A character that no font has is spelled out, since empty boxes all look alike."""
    spelled = "".join(
        char if ord(char) in _drawable() else f"[U+{ord(char):04X}]" for char in printable(text)
    )
    lines = textwrap.wrap(spelled, width)
    if len(lines) > max_lines:  # textwrap's own shortening drops a long word whole
        rest = spelled.strip()
        for line in lines[: max_lines - 1]:
            rest = rest.removeprefix(line.strip()).lstrip()
        lines[max_lines - 1 :] = [rest[: width - 1] + "…"]
    wrapped = "\n".join(lines)
    return f" {wrapped}" if wrapped.startswith("_") else wrapped  # or a legend would hide it
