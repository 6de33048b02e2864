"""What the screens that learn and teach share: showing a version's photos before it is made."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual import work
from textual.binding import Binding
from textual.content import Content

from birt_engine import InputError
from birt_engine.common import Progress, some
from birt_engine.models import VersionPlan, check_photos
from birt_tui.app.models.teaching.findings import DOUBTFUL, KNOWN, NEW, Findings, FoundClass
from birt_tui.app.models.teaching.folder_plan import FolderPlanScreen, Planned
from birt_tui.app.widgets.cells import BLANK
from birt_tui.app.widgets.path_prompt import ask_source

TEST = "--test"


def show_plan(plan: VersionPlan, findings: Findings) -> None:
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


def _mark(plan: VersionPlan, name: str) -> Content:
    if name in plan.naming.doubtful:
        return DOUBTFUL
    return BLANK if plan.change.is_first else KNOWN if name in plan.classes_before else NEW


def _open_photos(findings: Findings, plan: VersionPlan, progress: Progress) -> Planned:
    try:
        warnings = check_photos(plan, progress)
    except InputError as error:
        return replace(findings, refusal=error), None
    return replace(findings, warnings=[*findings.warnings, *warnings]), plan


class VersionPlanScreen(FolderPlanScreen):
    BINDINGS: ClassVar = [
        Binding("v", "test", "Test", tooltip="Choose photos that every version is scored on")
    ]

    def planned(self, outcome: Planned) -> None:
        """The names of the files come first, which is quick. Then the photos are opened."""
        findings, plan = outcome
        super().planned(outcome)
        if plan and not findings.ambiguities:
            self.in_thread(
                "Opening the photos", partial(_open_photos, findings, plan), super().planned
            )

    @work
    async def action_test(self) -> None:
        hint = "Labelled photos that are never learnt. The model keeps them to score every version."
        if path := await ask_source(self.app, "Test photos", hint, self.beside_path):
            self.answer({TEST: str(path)})
