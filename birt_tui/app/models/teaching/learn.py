"""The screen that previews a folder of photos, and learns it as a named model."""

from collections import Counter
from typing import ClassVar

from textual import work
from textual.binding import Binding

from birt_engine import InputError, load_preset
from birt_engine.common import Progress, counted
from birt_engine.models import plan_learning
from birt_engine.runs import new_model_name
from birt_tui.app.models.teaching.findings import survey_findings
from birt_tui.app.models.teaching.plan_screen import TEST, Planned, PlanScreen, Request, show_plan
from birt_tui.app.themes import HEADING
from birt_tui.app.widgets.cells import text
from birt_tui.app.widgets.dialogs import Prompt

_NAME, _FAST = "--name", "--fast"
_NO_TEST = "With no test photos, it is scored by cross-validation. Press v to give some."


class LearnScreen(PlanScreen):
    QUESTION = (
        "Learn my own photos",
        "A folder or an archive, with a folder of photos for each class or with a label file.",
    )
    BINDINGS: ClassVar = [
        Binding("n", "name", "Name", tooltip="Choose the model's name"),
        Binding("f", "fast", "Fast", tooltip="Use the small encoder alone, or both again"),
    ]

    def plan(self, request: Request, progress: Progress) -> Planned:
        path, settings = request.path, request.settings
        name, test = request.answers.get(_NAME), request.answers.get(TEST)
        data = load_preset("learn", {**settings, "data.path": path}).data
        findings = survey_findings(path, data, (), progress)
        try:
            fast = bool(request.answers.get(_FAST))
            plan = plan_learning(path, settings, name=name, test=test, fast=fast, progress=progress)
        except InputError as error:
            findings.refusal = error
            return findings, None
        show_plan(plan, findings)
        taught = plan.taught
        tested = Counter(photo.class_name for photo in plan.change.photos if photo.role == "test")
        findings.headline = [
            text(f"The model {plan.model}", HEADING),
            f"{counted(taught.total(), 'photo')} of {counted(len(taught), 'class')}",
            f"{tested.total():,} to test on" if tested else "",
        ]
        findings.notes += plan.notes
        if fast:
            findings.notes.append("It has the small encoder alone. Press f for both.")
        if not tested:
            findings.notes.append(_NO_TEST)
        findings.add_time(plan.training)
        return findings, plan

    def action_fast(self) -> None:
        self.answer({_FAST: not self.settings.get(_FAST)})

    @work
    async def action_name(self) -> None:
        def take(name: str) -> None:
            self.answer({_NAME: new_model_name(name.strip(), "")})

        now = str(self._plan.model) if self._plan else ""
        hint = "Commands find the model by it, as in birt-tui predict NAME."
        await self.app.push_screen_wait(Prompt("The model's name", hint, {"Name": now}, take))
