"""Helpers that style, align and wrap text. They return Content, which is never read as markup."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len, set_cell_size
from textual.content import Content

from birt_engine import config
from birt_engine.common import printable
from birt_tui.app.themes import ERROR, FAINT, MUTED, WARNING

BLANK = Content("")

_STATUS_LOOKS = {
    "running": ("●", "$text-primary"),
    "finished": ("✓", "$text-success"),
    "queued": ("○", MUTED),
    "failed": ("×", ERROR),
    "diverged": ("×", ERROR),
    "paused": ("‖", WARNING),
    "pausing": ("‖", WARNING),
}

Piece = Content | str


def text(value: object, style: str = "") -> Content:
    spelled = printable(str(value))
    return Content.styled(spelled, style) if style else Content(spelled)


def value_text(setting: object) -> str:
    """A setting's value, as it is typed."""
    return printable(config.format_value(setting))


def _content(piece: Piece) -> Content:
    return piece if isinstance(piece, Content) else text(piece)


def line(*pieces: Piece) -> Content:
    return BLANK.join(map(_content, pieces))


def joined(pieces: Iterable[Piece], separator: str = " · ") -> Content:
    return text(separator, MUTED).join(_content(piece) for piece in pieces if piece)


def left(piece: Piece, width: int) -> Content:
    return _content(piece).truncate(max(width, 1), ellipsis=True, pad=True)


def right(piece: Piece, width: int) -> Content:
    content = _content(piece).truncate(max(width, 1), ellipsis=True)
    return content.pad_left(max(0, width - content.cell_length))


def ending(name: str, width: int) -> str:
    """Of a file's name or a path, where it is the end that tells."""
    if cell_len(whole := printable(name)) <= width:
        return whole
    return "…" + set_cell_size(whole[::-1], max(width - 1, 0))[::-1]


def spread(start: Piece, end: Piece, width: int) -> Content:
    """`start` gives way when both do not fit."""
    end = _content(end)
    return line(left(start, width - end.cell_length - 1), " ", end)


def wrapped(piece: Piece, width: int, indent: int = 0) -> list[Content]:
    """`indent` applies from the second line on."""
    if (content := _content(piece)).cell_length <= width:
        return [content]
    first, *others = content.wrap(max(width - indent, 4))
    return [first.rstrip(), *(other.rstrip().pad_left(indent) for other in others)]


def paragraphs(value: str, width: int, style: str = "") -> list[Content]:
    return [row for part in value.splitlines() for row in wrapped(text(part, style), width)]


def widest(values: Iterable[str]) -> int:
    return max((cell_len(printable(value)) for value in values), default=0)


def beside(one: Sequence[Content], other: Sequence[Content], gap: int = 3) -> list[Content]:
    width = max(row.cell_length for row in one) + gap
    return [
        line(left(one[y] if y < len(one) else "", width), other[y] if y < len(other) else "")
        for y in range(max(len(one), len(other)))
    ]


def bar(share: float, width: int, style: str = "$primary") -> Content:
    filled = min(width, max(round(share * width), share > 0))
    return line(text("━" * filled, style), text("─" * (width - filled), FAINT))


def accuracy_colour(share: float) -> str:
    return "$error" if share < 0.5 else "$warning" if share < 0.8 else "$success"


def status_badge(status: str) -> Content:
    symbol, style = _STATUS_LOOKS.get(status, ("■", WARNING))
    return text(f"{symbol} {status}", style)
