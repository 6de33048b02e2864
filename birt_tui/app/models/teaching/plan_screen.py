"""The base class of the screens that learn and teach: it shows the change, and starts it."""

import shlex
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from textual import work
from textual.binding import Binding
from textual.content import Content

from birt_engine import InputError
from birt_engine.common import Progress, some
from birt_engine.config import parse_assignments
from birt_engine.data import Ambiguity, Option
from birt_engine.models import ChangePlan, check_photos
from birt_tui.app.models.teaching.findings import DOUBTFUL, KNOWN, NEW, Findings, FoundClass
from birt_tui.app.models.teaching.folder import FolderScreen
from birt_tui.app.widgets.cells import BLANK
from birt_tui.app.widgets.dialogs import Prompt
from birt_tui.app.widgets.path_prompt import ask_source

TEST = "--test"
Planned = tuple[Findings, ChangePlan | None]  # with no plan if it is refused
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


def naming_ambiguities(plan: ChangePlan) -> list[Ambiguity]:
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


def show_plan(plan: ChangePlan, findings: Findings) -> None:
    """Its photos take the place of those that the survey found."""
    files: dict[str, list[str]] = defaultdict(list)
    for photo in sorted(plan.change.photos, key=lambda photo: photo.role != "train"):
        files[photo.class_name].append(photo.file)
    taught, findings.classes = plan.taught, []
    for name, own in files.items():
        uses = f"{taught[name]:,} to learn, {len(own) - taught[name]:,} to test on"
        findings.classes.append(FoundClass(name, _mark(plan, name), len(own), uses, own))
    findings.data, findings.warnings = plan.preset.data, list(plan.change.warnings)
    if waiting := [n for n in files if n not in taught and n not in plan.classes_before]:
        findings.notes.append(f"Test photos of {some(waiting)} count once those are taught.")


def _mark(plan: ChangePlan, name: str) -> Content:
    if name in plan.naming.doubtful:
        return DOUBTFUL
    return BLANK if plan.change.is_first else KNOWN if name in plan.classes_before else NEW


def _open_photos(findings: Findings, plan: ChangePlan, progress: Progress) -> Planned:
    try:
        warnings = check_photos(plan, progress)
    except InputError as error:
        return replace(findings, refusal=error), None
    return replace(findings, warnings=[*findings.warnings, *warnings]), plan


class PlanScreen(FolderScreen):
    BINDINGS: ClassVar = [
        Binding("e", "settings", "Settings", tooltip="Change the settings"),
        Binding("v", "test", "Test", tooltip="Choose photos that every version is scored on"),
    ]
    suggested_setting = ""
    _plan: ChangePlan | None = None

    def plan(self, request: Request, progress: Progress) -> Planned:
        """Called on a thread."""
        raise NotImplementedError

    def survey(self, path: Path) -> None:
        self._plan = None
        plan = partial(self.plan, Request(path, self.settings))
        self.in_thread("Listing the files", plan, self.planned)

    def planned(self, outcome: Planned) -> None:
        """The names of the files come first, which is quick. Then the photos are opened."""
        self._show(outcome)
        if (plan := outcome[1]) and not outcome[0].ambiguities:
            self.in_thread(
                "Opening the photos", partial(_open_photos, outcome[0], plan), self._show
            )

    def _show(self, outcome: Planned) -> None:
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

    @work
    async def action_test(self) -> None:
        hint = "Labelled photos that are never learnt. The model keeps them to score every version."
        if path := await ask_source(self.app, "Test photos", hint, self.beside_path):
            self.answer({TEST: str(path)})

    def start(self) -> None:
        if plan := self._plan:
            self._plan = None  # a second key makes no second run
            self.app.run_worker(self._queue(plan))

    async def _queue(self, plan: ChangePlan) -> None:
        if not await self.app.start_run(plan.make_run):
            self._plan = plan
        elif self.is_active:
            self.dismiss()
