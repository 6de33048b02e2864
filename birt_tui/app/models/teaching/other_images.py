"""The screens that teach a finished run a folder of images, or evaluate it on one."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from birt_engine import InputError
from birt_engine.common import Progress
from birt_engine.config import for_other_images
from birt_engine.models import plan_lesson
from birt_engine.runs import Run
from birt_tui.app.models.teaching.findings import DOUBTFUL, KNOWN, NEW, Findings, survey_findings
from birt_tui.app.models.teaching.folder import FolderScreen
from birt_tui.app.models.teaching.folder_plan import (
    FolderPlanScreen,
    Planned,
    Request,
    naming_doubts,
)
from birt_tui.app.themes import HEADING
from birt_tui.app.widgets.cells import plural, text

Settings = dict[str, Any]


def _look(run: Run, path: Path, settings: Settings, progress: Progress) -> Findings:
    data = for_other_images(run.preset, path, settings).data
    return survey_findings(path, data, run.finished().class_names, progress)


def _survey_test_images(run: Run, path: Path, settings: Settings, progress: Progress) -> Findings:
    findings = _look(run, path, settings, progress)
    marks = Counter(found.mark.plain for found in findings.classes)
    findings.headline = [
        text(f"{plural(marks[KNOWN.plain], 'known class')} to evaluate on", HEADING)
    ]
    findings.headline += [f"{marks[NEW.plain]:,} that it never learnt"] * bool(marks[NEW.plain])
    findings.notes.append("Its test split serves if it has one, and otherwise all its images.")
    return findings


def _survey_lesson(run: Run, request: Request, progress: Progress) -> Planned:
    path, settings, aliases = request.path, request.settings, request.aliases
    findings = _look(run, path, settings, progress)
    try:
        lesson = plan_lesson(run, path, settings, aliases, progress)
    except InputError as error:
        findings.refusal = error
        return findings, None
    plan, marked = lesson.plan, []
    for found in findings.classes:
        if (name := aliases.get(found.name, found.name)) in plan.class_names:
            label = plan.class_names.index(name)
            mark = NEW if name in lesson.new else KNOWN
            mark = DOUBTFUL if found.name in lesson.naming.doubtful else mark
            counts = plan.train_counts[label], plan.evaluation_counts[label]
            marked.append(found._replace(mark=mark).divided(*counts))
    findings.classes = marked
    findings.warnings = list(dict.fromkeys([*lesson.warnings, *plan.warnings, *plan.doubts]))
    findings.doubts = [*findings.doubts, *naming_doubts(lesson)]
    findings.headline = [
        text(f"{plural(len(lesson.new), 'new class')}, {len(lesson.known):,} known", HEADING),
        f"{len(plan.class_names):,} in all afterwards",
    ]
    findings.add_time(plan)
    return findings, lesson


class LessonScreen(FolderPlanScreen):
    QUESTION = (
        "Teach",
        "A folder with a folder of images for each class: new classes, known ones or both. "
        "It makes a new run, and leaves this one as it is.",
    )

    def __init__(self, parent: Run) -> None:
        super().__init__()
        self._run = parent
        self.suggested_setting = f"memory.size={parent.preset.memory.size}"

    def plan(self, request: Request, progress: Progress) -> Planned:
        return _survey_lesson(self._run, request, progress)


class TestImagesScreen(FolderScreen):
    QUESTION = ("Evaluate", "A folder or an archive of labelled images, in any readable layout.")

    def __init__(self, run: Run, evaluate: Callable[[Path, Settings], None]) -> None:
        super().__init__()
        self._run, self._evaluate = run, evaluate

    def survey(self, path: Path) -> None:
        look = partial(_survey_test_images, self._run, path, self.settings)
        self.in_thread("Listing the files", look, self.present)

    def start(self) -> None:
        if self.path:
            self._evaluate(self.path, self.settings)
            self.dismiss()
