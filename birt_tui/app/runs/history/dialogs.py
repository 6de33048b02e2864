"""The history's dialogs, which rename, tag and delete runs, and choose the columns."""

from collections.abc import Sequence
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.screen import ModalScreen

from birt_engine import InputError
from birt_engine.common import counted
from birt_engine.config import preset_fields
from birt_engine.runs import Run, annotate, parse_tags
from birt_tui.app.background import in_background
from birt_tui.app.base import BaseApp
from birt_tui.app.runs.history.columns import COLUMNS, column_titled
from birt_tui.app.runs.history.scanner import Entry
from birt_tui.app.runs.history.table import RunTable
from birt_tui.app.themes import MUTED, WARNING
from birt_tui.app.widgets.cells import left, line, spread, text, value_text
from birt_tui.app.widgets.dialogs import Prompt, Question, frame
from birt_tui.app.widgets.row_list import RowList

_NAMED = 5


async def describe(app: BaseApp, entry: Entry) -> None:
    run, annotations = entry.run, entry.annotations

    def keep(name: str, tags: str, note: str) -> None:
        if name != run.record.name:
            run.rename(name)
        annotate(run, parse_tags(tags), note)

    fields = {"Name": run.record.name, "Tags": " ".join(annotations.tags), "Note": annotations.note}
    hint = f"A new name for run {run.id}, tags to filter by, and a note. Tab moves between them."
    await app.push_screen_wait(Prompt("Describe", hint, fields, keep))
    for other in filter(None, [app.shown_run, *app.queue.runs]):
        if other.path == run.path:
            other.record = run.record


async def tag(app: BaseApp, entries: Sequence[Entry]) -> None:
    """The tags that they share are edited, and each keeps its others."""
    first, *others = (entry.annotations.tags for entry in entries)
    shared = [tag for tag in first if all(tag in tags for tags in others)]

    def keep(typed: str) -> None:
        for entry in entries:
            own = [tag for tag in entry.annotations.tags if tag not in shared]
            annotate(entry.run, list(dict.fromkeys([*own, *parse_tags(typed)])))

    title = f"Tag {counted(len(entries), 'run') if others else entries[0].summary.name}"
    hint = "Separate the tags with spaces. Filtering by #tag finds the runs again."
    await app.push_screen_wait(Prompt(title, hint, {"Tags": " ".join(shared)}, keep))


async def delete(app: BaseApp, runs: Sequence[Run]) -> None:
    """None is deleted while one of them trains, or is a model's version."""
    try:
        for run in runs:
            if app.queue.holds(run):
                raise InputError(f"Run {run.id} is training or queued", "Stop it first, with s.")
            if model := run.listing_model():
                raise InputError(
                    f"Run {run.id} is a version of the model {model.name}",
                    "Prune its older versions, or delete the whole model, in Models (f6).",
                )
            run.refuse_if_live()
        if await app.push_screen_wait(_question(runs)):
            for run in runs:
                await in_background(run.delete)
                if app.shown_run and app.shown_run.path == run.path:
                    app.shown_run = None
    except InputError as error:
        app.refuse(error)
    except OSError as error:
        app.refuse(InputError(f"Cannot delete {error.filename}", f"{error.strerror}."))


def _question(runs: Sequence[Run]) -> Question:
    if len(runs) == 1:
        facts = [f"Run {runs[0].id} loses its history and its weights. This cannot be undone."]
        return Question(f"Delete {runs[0].record.name}?", facts, {"y": "Delete"})
    facts = [f"{run.id}  {left(run.record.name, 46).plain}" for run in runs[:_NAMED]]
    facts += [f"and {len(runs) - _NAMED:,} more"] if len(runs) > _NAMED else []
    facts += ["", "They lose their histories and their weights. This cannot be undone."]
    return Question(f"Delete {len(runs):,} runs?", facts, {"y": "Delete all"})


class ColumnList(RowList[str]):
    CLICKS_TO_CHOOSE = 1
    BINDINGS: ClassVar = [Binding("space", "choose", show=False)]

    def __init__(self, table: RunTable) -> None:
        super().__init__()
        self._table = table
        self._varying = {
            key
            for key in preset_fields().keys() - {"name", "seed", "method"}
            if len({value_text(entry.settings.get(key)) for entry in table.entries[:200]}) > 1
        }

    def on_mount(self) -> None:
        """Results first, and then the settings in which the runs differ."""
        keys = [key for key in preset_fields() if "." in key]
        self.set_rows([*COLUMNS, *sorted(keys, key=lambda key: key not in self._varying)])

    def draw_row(self, row: str, width: int) -> Content:
        is_chosen = row in self._table.titles
        remark = text("differs" if row in self._varying else "", MUTED)
        if is_chosen and column_titled(row) not in self._table.widths():
            remark = text("no room", WARNING)
        box = text("✓ ", "$text-success") if is_chosen else text("· ", MUTED)
        return spread(line(box, row), remark, width - 1)


class ColumnChoice(ModalScreen[None]):
    """The table behind it follows each choice."""

    BINDINGS: ClassVar = [
        Binding("escape,v", "dismiss", "Close"),
        Binding("a", "automatic", "Automatic"),
    ]

    def __init__(self, table: RunTable) -> None:
        super().__init__()
        self._table, self._list = table, ColumnList(table)

    def compose(self) -> ComposeResult:
        with frame("Columns", "space shows or hides · a automatic · esc"):
            yield self._list

    @on(RowList.Chosen)
    def _toggle(self) -> None:
        titles = set(self._table.titles) ^ {self._list.current}
        self._choose([title for title in self._list.rows if title in titles] or ["Status"])

    def action_automatic(self) -> None:
        self._choose([])

    def _choose(self, titles: list[str]) -> None:
        self._table.choose_columns(titles)
        self._list.refresh()
