"""Asking for a path, which can be typed, completed or picked from a list."""

import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import ClassVar

from natsort import natsorted, ns
from textual import on, work
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from birt_engine.common import printable
from birt_tui.app.background import in_background
from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import left, text
from birt_tui.app.widgets.dialogs import TextField, frame, labelled
from birt_tui.app.widgets.row_list import RowList

_MOST_LISTED = 5000
_AS_TYPED = ""  # the list's first row


def completions(typed: str) -> list[str]:
    """The names that could end it, folders first and with their slash."""
    folder, start = os.path.split(typed)
    try:
        with os.scandir(os.path.expanduser(folder) or ".") as listing:
            fitting = (item for item in listing if item.name.lower().startswith(start.lower()))
            names = [
                item.name + (os.sep if item.is_dir() else "")
                for item in islice(fitting, _MOST_LISTED)
            ]
    except (OSError, ValueError):
        return []
    shown = [name for name in names if printable(name) == name and (start or name[0] != ".")]
    return natsorted(shown, key=lambda name: (name[-1] != os.sep, name), alg=ns.IGNORECASE)


def _meant(typed: str) -> Path:
    """A terminal quotes the path of a file that is dropped on it."""
    spellings = [typed]
    with suppress(ValueError):
        spellings.append(" ".join(shlex.split(typed)))
    paths = [os.path.abspath(os.path.expanduser(spelling)) for spelling in spellings]
    return Path(next(filter(os.path.exists, paths), paths[0]))


class NameList(RowList[str], can_focus=False):
    CLICKS_TO_CHOOSE = 1

    def draw_row(self, row: str, width: int) -> Content:
        if row == _AS_TYPED:
            return text("Use the path above", MUTED)
        return left(text(row, "$text-primary" if row.endswith(os.sep) else ""), width)


class PathPrompt(ModalScreen[Path | None]):
    """`fault` says what is wrong with a path, if anything."""

    BINDINGS: ClassVar = [
        Binding("escape", "dismiss(None)", "Cancel"),
        Binding("tab", "complete", "Complete", priority=True),
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("pageup", "move(-8)", show=False),
        Binding("pagedown", "move(8)", show=False),
    ]

    def __init__(self, title: str, hint: str, start: str, fault: Callable[[Path], str]) -> None:
        super().__init__()
        self._question, self._hint, self._fault = title, hint, fault
        self._field = TextField(printable(start), "A path", compact=True)
        self._names = NameList()

    def compose(self) -> ComposeResult:
        with frame(self._question, "tab completes · ↑ ↓ pick · enter chooses · esc"):
            yield Static(text(self._hint, MUTED))
            yield labelled("Path", self._field)
            yield Static(classes="problem")
            yield self._names

    def on_mount(self) -> None:
        self._list()

    @on(Input.Changed)
    @work(exclusive=True)
    async def _list(self) -> None:
        self._names.move_to(0)
        self.query_one(".problem", Static).update("")
        names = await in_background(partial(completions, self._field.value))
        self._names.set_rows([_AS_TYPED, *names])

    def action_move(self, rows: int) -> None:
        self._names.action_move(rows)

    def _put(self, name: str) -> None:
        self._field.value = os.path.join(os.path.dirname(self._field.value), name)
        self._field.action_end()
        self._names.move_to(0)

    async def action_complete(self) -> None:
        """As far as the names agree, and then through them one by one."""
        if picked := self._names.current:
            return self._put(picked)
        names = await in_background(partial(completions, typed := self._field.value))
        shared = os.path.commonprefix(names)  # noqa: RUF071, as letters are meant
        if typed == self._field.value and len(shared) > len(os.path.basename(typed)):
            return self._put(shared)
        return self._names.move_to(1)

    @on(Input.Submitted)
    @on(RowList.Chosen)
    def _take(self) -> None:
        if picked := self._names.current:
            self._put(picked)
            if picked.endswith(os.sep):
                return
        path = _meant(self._field.value)
        if fault := self._fault(path):
            self.query_one(".problem", Static).update(text(fault))
        else:
            self.dismiss(path)


def _missing(path: Path) -> str:
    return "" if os.path.exists(path) else "There is nothing at this path."


def _not_a_folder(path: Path) -> str:
    return "This is a file. Name a folder, new or not." if os.path.isfile(path) else ""


async def ask_source(app: App[None], title: str, hint: str, start: str = "") -> Path | None:
    return await app.push_screen_wait(PathPrompt(title, hint, start, _missing))


async def ask_destination(app: App[None], title: str, hint: str, start: Path) -> Path | None:
    hint += f" A relative path starts from {Path.cwd()}."
    return await app.push_screen_wait(PathPrompt(title, hint, str(start), _not_a_folder))
