"""The screen of one named model: its versions, classes and photos. It follows other processes."""

from functools import partial
from typing import ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.content import Content
from textual.geometry import Size

from birt_engine import InputError, use_version
from birt_engine.common import counted
from birt_engine.models import ModelImage
from birt_engine.runs import Run, read_model
from birt_tui.app.background import in_background
from birt_tui.app.models import dialogs
from birt_tui.app.models import jobs as model_jobs
from birt_tui.app.models.compare import CompareVersionsScreen
from birt_tui.app.models.editing import EditingScreen
from birt_tui.app.models.facts import accuracy_with_margin
from birt_tui.app.models.state import ManageTab, ModelState
from birt_tui.app.models.versions import VersionsTab
from birt_tui.app.themes import ERROR, MUTED
from birt_tui.app.widgets.bars import TabBar
from birt_tui.app.widgets.cells import left, line, paragraphs, spread, text
from birt_tui.app.widgets.choice import Choice
from birt_tui.app.widgets.row_list import RowList
from birt_tui.app.widgets.sheet import Sheet

_TABS = ["versions", "classes", "photos"]


class ManageScreen(EditingScreen):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar = [
        Binding("escape", "back", "Back", tooltip="Go back to the list of models"),
        *(
            Binding(
                str(n), f"tab('{name}')", name.capitalize(), show=False, tooltip="Show that tab"
            )
            for n, name in enumerate(_TABS, 1)
        ),
    ]

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.versions_tab = VersionsTab(self.edits, "versions")
        self._tab: ManageTab = self.versions_tab
        self._fault, self._is_reading = "", False

    def compose_body(self) -> ComposeResult:
        yield Sheet(id="status")
        yield TabBar(_TABS, self.action_tab)
        yield Container(self.versions_tab, self.classes_tab, self.photos_tab, id="manage-tabs")
        yield Sheet(id="staged", classes="line")

    def on_mount(self) -> None:
        self.show_edits()

    def poll_changes(self) -> None:
        if not self._is_reading:
            self._is_reading = True
            self._read()

    @work(group="read")
    async def _read(self) -> None:
        earlier = self.state
        try:
            file = await in_background(partial(read_model, self.model))
            if earlier is None or earlier.file != file:
                self.state = await in_background(partial(ModelState.read, file, earlier))
        except InputError as error:
            self.state, self._fault = None, str(error)
        self._is_reading = False
        self.query_one("#status", Sheet).show_fitted(self._draw_status)
        if self.state is not earlier:
            self.query_one("#manage-tabs").visible = self.state is not None
            self.show_edits()
            if earlier is None:
                self.action_tab(self._tab.id or "")

    def _draw_status(self, size: Size) -> list[Content]:
        name = text(self.model, "bold")
        if (state := self.state) is None:
            return [left(name, size.width), *paragraphs(self._fault, size.width, ERROR)]
        photos = counted(sum(state.prepared.train_counts), "photo")
        classes = counted(len(state.class_names), "class")
        about = f"  version {state.file.in_use} in use · {photos} of {classes}"
        start = line(name, text(about, MUTED))
        return [spread(start, accuracy_with_margin(state.in_use.summary), size.width)]

    def action_tab(self, name: str) -> None:
        self._tab = self.query_one(f"#{name}", ManageTab)
        for tab in self.query(ManageTab):
            tab.display = tab is self._tab
        self.query_one(TabBar).set(name, {})
        self.show_edits()
        self._tab.take_focus()

    def show_edits(self) -> None:
        if self.state:
            self._tab.show(self.state)
        staged = self.query_one("#staged", Sheet)
        staged.display = bool(self.edits)
        staged.show(self._draw_staged)
        self.offer_actions()

    def _draw_staged(self, size: Size) -> list[Content]:
        counts = {"class": len(self.edits.classes), "photo": len(self.edits.photos)}
        edited = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
        return [spread(f"Edits to {edited} are waiting", "^r applies · ^z undoes", size.width)]

    def version_in_use(self) -> Run | None:
        return self.state.in_use.run if self.state else None

    def version_to_try(self) -> Run | None:
        version = self.versions_tab.current if self._tab is self.versions_tab else None
        return version.run if version else self.version_in_use()

    def possible_actions(self) -> dict[str, bool]:
        state = self.state
        version = self.versions_tab.current if state else None
        return super().possible_actions() | {
            "put_in_use": version is not None and not version.summary.in_use,
            "compare": state is not None and len(state.versions) > 1,
            "pack": version is not None,
            "prune": state is not None,
            "reencode": state is not None,
            "doubt": state is not None and not self.is_working,
        }

    @on(RowList.Moved)
    def _offer(self) -> None:
        self.offer_actions()

    @on(RowList.Chosen)
    def _open(self) -> None:
        if self._tab is self.versions_tab and (version := self.versions_tab.current):
            self.app.show_run(version.run)
        elif self._tab is self.classes_tab and (row := self.classes_tab.current):
            self.action_tab("photos")
            self.photos_tab.show_class(row.name)
            self.offer_actions()

    def action_put_in_use(self) -> None:
        if version := self.versions_tab.current:
            go = partial(use_version, self.model, version.number)
            self.in_thread("Changing the version", lambda _: go(), lambda _: self.poll_changes())

    @work
    async def action_compare(self) -> None:
        if not (self.state and (chosen := self.versions_tab.current)):
            return
        others = {str(v.number): v for v in self.state.versions.values() if v is not chosen}
        first = sorted(others, key=lambda n: others[n].run.id != chosen.summary.taught_from)
        labels = {number: f"{number:>3}  {others[number].summary.change}" for number in first}
        choice = Choice(f"Compare version {chosen.number} with", "Its parent is first.", labels)
        if number := await self.app.push_screen_wait(choice):
            pair = sorted([chosen, others[number]], key=lambda version: version.number)
            self.app.push_screen(CompareVersionsScreen(*pair))

    @work
    async def action_pack(self) -> None:
        if version := self.versions_tab.current:
            await dialogs.pack(self.app, version.run)

    @work
    async def action_prune(self) -> None:
        if self.state:
            await dialogs.prune(self.app, self.state.file)

    @work
    async def action_reencode(self) -> None:
        await dialogs.reencode(self.app, self.model)

    def action_doubt(self) -> None:
        tab, run = self.photos_tab, self.version_in_use()

        def show(ranked: list[ModelImage] | None) -> None:
            if self.version_in_use() is run:  # or another version has been put in use meanwhile
                tab.show_ranked(ranked)
                self.offer_actions()

        if tab.shows_ranked or tab.ranked:
            show(None if tab.shows_ranked else tab.ranked)
        elif run:
            self.in_process("Checking the labels", partial(model_jobs.rank_labels, run.path), show)
