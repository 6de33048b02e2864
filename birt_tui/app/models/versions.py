"""A model's versions, the newest first: what each changed, its accuracy and what it cost."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.geometry import Size

from birt_tui.app.models.columns import table_heading, table_row
from birt_tui.app.models.facts import accuracy_with_margin, draw_facts, draw_warnings, why_unused
from birt_tui.app.models.state import ManageTab, ModelState, Version
from birt_tui.app.themes import ERROR, HEADING, MUTED, WARNING
from birt_tui.app.widgets.cells import line, paragraphs, text, wrapped
from birt_tui.app.widgets.row_list import RowList
from birt_tui.app.widgets.sheet import Page, Sheet
from birt_tui.descriptions import version_cost

_COLUMNS = {"Accuracy": 14, "Scored": 7, "Earlier": 8}


class VersionList(RowList[Version]):
    DEFAULT_CSS = "VersionList { scrollbar-gutter: stable; }"  # as its heading expects
    BINDINGS: ClassVar = [
        Binding("i", "screen.put_in_use", "Put in use", tooltip="Go back or forward to it"),
        Binding("c", "screen.compare", "Compare", tooltip="Compare it with another, by class"),
        Binding("p", "screen.pack", "Pack", tooltip="Write this version as one file"),
        Binding("x", "screen.prune", "Prune", tooltip="Remove those before the one in use"),
        Binding("n", "screen.reencode", "Re-encode", show=False, tooltip="Move to other encoders"),
    ]

    def draw_row(self, row: Version, width: int) -> Content:
        summary, cost = row.summary, row.summary.lesson
        is_worse = cost is not None and bool(cost.objections)
        mark = text("●", HEADING) if summary.in_use else text("!" if is_worse else " ", WARNING)
        made = text(f" {summary.created.astimezone():%Y-%m-%d} ", MUTED)
        figures = [
            accuracy_with_margin(summary),
            text(f"{summary.scored_images or 0:,}", MUTED),
            text(version_cost(cost), WARNING if is_worse else ""),
        ]
        start = line(mark, text(f"{row.number:>3}", "bold"), made, summary.change or "")
        return table_row(start, figures, _COLUMNS, width)


class VersionsTab(ManageTab):
    def compose(self) -> ComposeResult:
        with Vertical(classes="pane") as pane:
            pane.border_subtitle = "● in use · Earlier: points that the earlier classes gained"
            yield Sheet(id="version-heading", classes="line")
            yield VersionList()
        yield Page(id="version-detail")

    @property
    def current(self) -> Version | None:
        return self.query_one(VersionList).current

    def draw(self, state: ModelState, earlier: ModelState | None) -> None:
        """The cursor stays on its version, unless there is a new one."""
        numbers, current = list(state.versions), self.current
        wanted = current.number if current else state.file.in_use
        has_news = earlier is not None and numbers[0] not in earlier.versions
        cursor = 0 if has_news or wanted not in numbers else numbers.index(wanted)
        self.query_one(VersionList).set_rows(list(state.versions.values()), cursor)
        self.query_one("#version-heading", Sheet).show(
            lambda size: [table_heading("      Made       Change", _COLUMNS, size.width - 1)]
        )
        self.on_row_list_moved()

    def on_row_list_moved(self) -> None:
        self.query_one(Page).show(self._draw_detail)

    def _draw_detail(self, size: Size) -> list[Content]:
        if not (self.state and self.current):
            return []
        summary, width = self.current.summary, size.width
        lines = paragraphs("\n".join(self.state.faults), width, ERROR)
        if not summary.in_use:
            lines += wrapped(why_unused(summary, self.state.file.in_use), width)
        return [*lines, *draw_facts(summary, width), *draw_warnings(summary, width)]
