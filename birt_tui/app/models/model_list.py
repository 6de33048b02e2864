"""The list of named models, which is read again only when a model's file has changed."""

from contextlib import suppress
from typing import ClassVar, NamedTuple

from textual.binding import Binding
from textual.content import Content
from textual.geometry import Size

from birt_engine import InputError, RunSummary, list_models
from birt_engine.common import format_bytes
from birt_engine.models import ModelInfo
from birt_engine.runs import ModelFile, Run, model_names, read_model
from birt_tui.app.models.columns import table_heading, table_row
from birt_tui.app.models.facts import accuracy_with_margin, draw_facts, draw_warnings
from birt_tui.app.themes import ERROR
from birt_tui.app.widgets.cells import Piece, left, line, paragraphs, text
from birt_tui.app.widgets.row_list import RowList

_COLUMNS = {"In use": 8, "Classes": 9, "Photos": 8, "Accuracy": 14, "Versions": 10, "Size": 10}


class ModelEntry(NamedTuple):
    """A damaged model has only its name and its fault."""

    name: str
    fault: str = ""
    info: ModelInfo | None = None
    run: Run | None = None  # of the version in use
    summary: RunSummary | None = None


def _entry(name: str, info: ModelInfo | None) -> ModelEntry:
    try:
        run = Run(read_model(name).folder_of())
        run.finished()
        return ModelEntry(name, "", info, run, run.summary())
    except InputError as error:
        return ModelEntry(name, str(error))


class ModelScanner:
    def __init__(self) -> None:
        self._files: dict[str, ModelFile | None] | None = None

    def scan(self) -> list[ModelEntry] | None:
        """None if nothing has changed since the last scan."""
        files: dict[str, ModelFile | None] = dict.fromkeys(model_names())
        for name in files:
            with suppress(InputError):
                files[name] = read_model(name)
        if files == self._files:
            return None
        try:
            infos = {info.name: info for info in list_models()}
        except OSError:  # a file was removed meanwhile, so the next scan tries again
            return None
        self._files = files
        return [_entry(name, infos.get(name)) for name in files]


class ModelList(RowList[ModelEntry]):
    DEFAULT_CSS = "ModelList { scrollbar-gutter: stable; }"  # as its heading expects
    BINDINGS: ClassVar = [Binding("enter", "choose", "Open", tooltip="See its versions and photos")]

    def show(self, entries: list[ModelEntry]) -> None:
        """The cursor stays on its model."""
        name = self.current.name if self.current else None
        self.set_rows(entries, next((n for n, e in enumerate(entries) if e.name == name), None))

    def draw_heading(self, size: Size) -> list[Content]:
        return [line(" ", table_heading("Model", _COLUMNS, size.width - 2))] if self.rows else []

    def draw_row(self, row: ModelEntry, width: int) -> Content:
        if not ((info := row.info) and row.summary):
            return left(line(row.name, text("  × damaged", ERROR)), width)
        counts = (f"{count:,}" for count in (info.version, info.classes, info.photos))
        figures: list[Piece] = [
            *counts,
            accuracy_with_margin(row.summary),
            str(info.versions),
            format_bytes(info.bytes),
        ]
        return table_row(text(row.name, "bold"), figures, _COLUMNS, width)

    def draw_current(self, size: Size) -> list[Content]:
        if (entry := self.current) and (summary := entry.summary):
            return [*draw_facts(summary, size.width), *draw_warnings(summary, size.width)]
        return paragraphs(entry.fault if entry else "", size.width, ERROR)
