"""The base class of the screens that plan a run from a folder, show the plan and start it."""

import shlex
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from textual import work
from textual.binding import Binding

from birt_engine import InputError
from birt_engine.common import Progress
from birt_engine.config import parse_assignments
from birt_engine.data import Ambiguity, Option
from birt_engine.models import VersionPlan
from birt_tui.app.models.teaching.findings import Findings
from birt_tui.app.models.teaching.folder import FolderScreen
from birt_tui.app.widgets.dialogs import Prompt

Planned = tuple[Findings, VersionPlan | None]  # with no plan if it is refused
_ALIAS = "--as "


class Request(NamedTuple):
    """The user's answers are preset keys, and options that are spelt as on the command line."""

    path: Path
    answers: Mapping[str, Any]

    @property
    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in self.answers.items() if not key.startswith("--")}

    @property
    def aliases(self) -> dict[str, str]:
        return {k.removeprefix(_ALIAS): v for k, v in self.answers.items() if k.startswith(_ALIAS)}


def naming_ambiguities(plan: VersionPlan) -> list[Ambiguity]:
    return [
        Ambiguity(
            f"{name!r} is spelt almost like a known class.",
            [
                Option(f"more images of {like!r}", {_ALIAS + name: like}),
                Option("a new class", {_ALIAS + name: name}),
            ],
        )
        for name, like in plan.naming.doubtful.items()
    ]


class FolderPlanScreen(FolderScreen):
    BINDINGS: ClassVar = [Binding("e", "settings", "Settings", tooltip="Change the settings")]
    suggested_setting = ""
    _plan: VersionPlan | None = None

    def plan(self, request: Request, progress: Progress) -> Planned:
        """Called on a thread."""
        raise NotImplementedError

    def survey(self, path: Path) -> None:
        self._plan = None
        plan = partial(self.plan, Request(path, self.settings))
        self.in_thread("Listing the files", plan, self.planned)

    def planned(self, outcome: Planned) -> None:
        findings, self._plan = outcome
        self.present(findings)

    def answer(self, answers: dict[str, Any]) -> None:
        self.answers.append(answers)
        self.look_again()

    def possible_actions(self) -> dict[str, bool]:
        can_start = self._plan is not None and not self._plan.naming.doubtful
        return super().possible_actions() | {"start": can_start}

    @work
    async def action_settings(self) -> None:
        def take(typed: str) -> None:
            try:
                self.answer(parse_assignments(shlex.split(typed)))
            except ValueError as error:
                raise InputError("Cannot read the settings", f"{error}.") from error

        hint = "Preset keys as KEY=VALUE, with spaces between them. Ctrl+z takes them back."
        await self.app.push_screen_wait(
            Prompt("Settings", hint, {"Set": self.suggested_setting}, take)
        )

    def start(self) -> None:
        if plan := self._plan:
            self._plan = None  # a second key makes no second run
            self.app.run_worker(self._queue(plan))

    async def _queue(self, plan: VersionPlan) -> None:
        if not await self.app.start_run(plan.make_run):
            self._plan = plan
        elif self.is_active:
            self.dismiss()
