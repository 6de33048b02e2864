"""The screen that previews more photos for a model or a finished run, and teaches them."""

from typing import ClassVar

from textual import work
from textual.binding import Binding

from birt_engine import InputError
from birt_engine.common import Progress, counted
from birt_engine.config import for_other_images
from birt_engine.models import is_one_photo, plan_teaching
from birt_engine.runs import Run
from birt_tui.app.models.teaching.findings import Findings, survey_findings
from birt_tui.app.models.teaching.plan_screen import (
    TEST,
    Planned,
    PlanScreen,
    Request,
    naming_ambiguities,
    show_plan,
)
from birt_tui.app.themes import HEADING
from birt_tui.app.widgets.cells import text
from birt_tui.app.widgets.choice import ClassChoice
from birt_tui.app.widgets.path_prompt import ask_source

_CLASS, _MORE = "--class", "--and"
_AS_ONE_CLASS = "Press c to teach all that is at this path as one class."


class TeachScreen(PlanScreen):
    QUESTION = (
        "Teach",
        "A folder with a folder for each class, new or known; a folder of photos of one class; or "
        "one photo. It makes a new version or run, and leaves this one as it is.",
    )
    BINDINGS: ClassVar = [
        Binding("c", "one_class", "One class", tooltip="Teach all these photos as one class"),
        Binding("a", "add", "Add", tooltip="Add another photo or folder to this lesson"),
    ]

    def __init__(self, version: Run) -> None:
        super().__init__()
        self._version = version
        # By its name, the model is taught as it is then, also if another process changes it first.
        listed = version.listing_model()
        self._taught = (
            listed.name if listed and listed.in_use == version.record.version else version
        )
        if not version.record.model:
            self.suggested_setting = f"memory.size={version.preset.memory.size}"

    def plan(self, request: Request, progress: Progress) -> Planned:
        path, answers, findings = request.path, request.answers, Findings()
        try:
            if _CLASS not in answers and not is_one_photo(path):
                data = for_other_images(self._version.preset, path, request.settings).data
                known = self._version.finished().class_names
                findings = survey_findings(path, data, known, progress)
            plan = plan_teaching(
                self._taught,
                [path, *answers.get(_MORE, [])],
                request.settings,
                class_name=answers.get(_CLASS),
                aliases=request.aliases,
                test=answers.get(TEST),
                progress=progress,
            )
        except InputError as error:
            remedy = "" if _CLASS in answers else f"\n{_AS_ONE_CLASS}"
            findings.refusal = InputError(error.title, error.message + remedy)
            return findings, None
        show_plan(plan, findings)
        findings.ambiguities = [*findings.ambiguities, *naming_ambiguities(plan)]
        if _CLASS not in answers:
            findings.notes.append(_AS_ONE_CLASS)
        name = plan.model or self._version.record.name
        findings.headline = [
            text(f"{counted(plan.taught.total(), 'photo')} for {name}", HEADING),
            f"{counted(len(plan.new), 'new class')}, {len(plan.known):,} known",
            f"{len(plan.classes_before) + len(plan.new):,} in all afterwards",
        ]
        if plan.change.holds_out:
            share = f"{plan.preset.data.test_share:.0%}"
            findings.notes.append(f"Without a test split, {share} of each class is held out.")
        if plan.model is None:
            findings.add_time(plan.training)
        return findings, plan

    def planned(self, outcome: Planned) -> None:
        super().planned(outcome)
        if self.path and is_one_photo(self.path) and _CLASS not in self.settings:
            self.action_one_class()

    @work
    async def action_one_class(self) -> None:
        try:
            known = self._version.finished().class_names
        except InputError as error:
            return self.refused(error)
        if name := await self.app.push_screen_wait(ClassChoice("Which class is it?", known)):
            self.answers = [{k: v for k, v in a.items() if "--as " not in k} for a in self.answers]
            self.answer({_CLASS: name})
        return None

    @work
    async def action_add(self) -> None:
        hint = "Another folder, or with one class chosen, another photo."
        if path := await ask_source(self.app, "Add to the lesson", hint, self.beside_path):
            self.answer({_MORE: [*self.settings.get(_MORE, []), str(path)]})
