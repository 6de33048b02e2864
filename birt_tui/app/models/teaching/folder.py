"""The screen that previews a folder of images: its classes, warnings and open questions."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.geometry import Size

from birt_engine import InputError
from birt_engine.common import counted
from birt_tui.app.models.teaching.findings import MOST_OPTIONS, Findings, FoundList, draw_findings
from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import ending, joined, text, value_text, wrapped
from birt_tui.app.widgets.dialogs import Question
from birt_tui.app.widgets.gallery import PAGE_KEYS, Gallery
from birt_tui.app.widgets.path_prompt import ask_source
from birt_tui.app.widgets.sheet import Page, Sheet
from birt_tui.app.widgets.working import WorkingScreen


class FolderScreen(WorkingScreen):
    AUTO_FOCUS = ""
    QUESTION: ClassVar[tuple[str, str]]  # the title and the hint that ask for the folder
    BINDINGS: ClassVar = [
        Binding("ctrl+r", "start", "Start", tooltip="Go ahead with these images"),
        Binding("o", "choose", "Folder", tooltip="Choose another folder"),
        Binding("ctrl+z", "unsettle", "Undo", tooltip="Take back the last answer"),
        Binding("escape", "back", "Back", show=False),
        *(
            Binding(str(n + 1), f"settle({n})", show=False, tooltip="Answer the question")
            for n in range(MOST_OPTIONS)
        ),
        *(replace(key, show=False) for key in PAGE_KEYS),  # the footer has no room for them
    ]

    def __init__(self) -> None:
        super().__init__()
        self.path: Path | None = None
        self.findings: Findings | None = None
        self.answers: list[dict[str, Any]] = []

    def survey(self, path: Path) -> None:
        """Begin to read it, and `present` what is found."""
        raise NotImplementedError

    def start(self) -> None:
        raise NotImplementedError

    @property
    def settings(self) -> dict[str, Any]:
        return {key: value for answer in self.answers for key, value in answer.items()}

    @property
    def beside_path(self) -> str:
        """Where a prompt for another path starts."""
        return os.path.join(self.path.parent, "") if self.path else ""

    def compose_body(self) -> ComposeResult:
        yield Page(id="findings", classes="pane")
        with Horizontal(id="found"):
            yield FoundList(classes="pane")
            yield Gallery("Images")
        yield Sheet(id="found-class")

    def on_mount(self) -> None:
        self.action_choose()

    @work
    async def action_choose(self) -> None:
        if path := await ask_source(self.app, *self.QUESTION, self.beside_path):
            self.path, self.answers = path, []
            self.look_again()
        elif self.path is None:
            self.dismiss()

    def look_again(self) -> None:
        if self.path:
            self.present(None)
            self.survey(self.path)

    def present(self, findings: Findings | None) -> None:
        self.findings, page = findings, self.query_one(Page)
        page.visible, self.query_one("#found").visible = True, bool(findings and findings.classes)
        self.set_focus(self.query_one(FoundList) if findings and findings.classes else page)
        page.border_title = text(ending(str(self.path), self.size.width - 8))
        page.border_subtitle = text(
            " ".join(f"{k}={value_text(v)}" for k, v in self.settings.items())
        )
        page.show_fitted(self._draw_findings)
        self.query_one(FoundList).show(findings.classes if findings else [])
        self._show_class()
        self.offer_actions()

    def _draw_findings(self, size: Size) -> list[Content]:
        return draw_findings(self.findings, size) if self.findings else []

    @on(FoundList.Moved)
    def _show_class(self) -> None:
        found, gallery = self.query_one(FoundList).current, self.query_one(Gallery)
        gallery.present(found.album(self.findings.data) if found and self.findings else "")
        self.query_one("#found-class", Sheet).show_fitted(self._draw_class)

    def _draw_class(self, size: Size) -> list[Content]:
        if not (found := self.query_one(FoundList).current):
            return []
        uses = text(found.uses or counted(found.images, "image"), MUTED)
        return wrapped(joined([text(found.name, "bold"), uses]), size.width)

    def refused(self, error: InputError) -> None:
        self.present(Findings(refusal=error))

    def cancelled(self) -> None:
        if self.findings is None:
            self.refused(InputError("Cancelled", "Press o to choose a folder, or esc to go back."))

    def possible_actions(self) -> dict[str, bool]:
        findings = self.findings
        return {
            "start": findings is not None and findings.refusal is None,
            "choose": self.path is not None,
            "settle": bool(findings and findings.ambiguities),
            "unsettle": bool(self.answers),
        }

    def action_settle(self, choice: int) -> None:
        if self.findings and choice < len(options := self.findings.ambiguities[0].options):
            settings = options[choice].settings
            if inner := settings.get("data.path"):  # as if that folder had been chosen
                self.path, self.answers = Path(str(inner)), []
            else:
                self.answers.append(settings)
            self.look_again()

    def action_unsettle(self) -> None:
        self.answers.pop()
        self.look_again()

    def action_turn(self, pages: int) -> None:
        self.query_one(Gallery).turn(pages)

    @work
    async def action_start(self) -> None:
        ambiguities = self.findings.ambiguities if self.findings else []
        taken = [f"It takes {r.description}." for d in ambiguities for r in d.options if r.taken]
        facts = [*(ambiguity.text for ambiguity in ambiguities), *taken]
        question = Question("Start with a question unanswered?", facts, {"y": "Start"})
        answer = await self.app.push_screen_wait(question) if ambiguities else "y"
        if answer:
            self.abandon_work()
            self.start()
