"""The screen that lists the named models."""

from typing import ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.widgets import Static

from birt_engine.common import counted
from birt_engine.runs import Run
from birt_tui.app.background import in_background
from birt_tui.app.models import dialogs
from birt_tui.app.models.actions import ModelActionsScreen
from birt_tui.app.models.manage import ManageScreen
from birt_tui.app.models.model_list import ModelList, ModelScanner
from birt_tui.app.models.teaching.learn import LearnScreen
from birt_tui.app.widgets.sheet import Page, Sheet

_NONE = (
    "No models yet.\n\nPress o to learn a folder of photos, or a to add a packed model or a run."
)


class ModelsScreen(ModelActionsScreen):
    AUTO_FOCUS = "ModelList"
    BINDINGS: ClassVar = [
        Binding("o", "learn", "Learn", tooltip="Learn a folder of photos as a new model"),
        Binding("a", "add", "Add", tooltip="Make a model from a packed file or a finished run"),
        Binding("d,delete", "delete", "Delete", tooltip="Delete the model, with all its versions"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.models, self._scanner, self._is_scanning = ModelList(), ModelScanner(), False

    def compose_body(self) -> ComposeResult:
        with Vertical(id="models", classes="pane"):
            yield Sheet(id="model-heading", classes="line")
            yield Static("Reading the models…", classes="empty")
            yield self.models
        yield Page(id="model-facts", classes="pane")

    def poll_changes(self) -> None:
        if not self._is_scanning:
            self._is_scanning = True
            self._scan()

    @work(group="scan")
    async def _scan(self) -> None:
        if (entries := await in_background(self._scanner.scan)) is not None:
            self.models.show(entries)
            empty = self.query_one(".empty", Static)
            empty.update(_NONE)
            empty.display, self.query_one(Page).display = not entries, bool(entries)
            self.query_one("#models").border_title = counted(len(entries), "model")
            self.query_one("#model-heading", Sheet).show(self.models.draw_heading)
            self._describe()
        self._is_scanning = False

    @on(ModelList.Moved)
    def _describe(self) -> None:
        self.query_one(Page).show(self.models.draw_current)
        self.offer_actions()

    def version_in_use(self) -> Run | None:
        return entry.run if (entry := self.models.current) else None

    def possible_actions(self) -> dict[str, bool]:
        return super().possible_actions() | {"delete": self.models.current is not None}

    @on(ModelList.Chosen)
    def _open(self) -> None:
        if entry := self.models.current:
            self.app.push_screen(ManageScreen(entry.name))

    def action_learn(self) -> None:
        self.app.push_screen(LearnScreen())

    @work
    async def action_add(self) -> None:
        await dialogs.add(self.app)

    @work
    async def action_delete(self) -> None:
        if entry := self.models.current:
            await dialogs.delete(self.app, entry.name)
