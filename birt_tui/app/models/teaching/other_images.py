"""The screen that previews a folder of labelled images, to evaluate a finished run on."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from birt_engine.common import Progress, counted
from birt_engine.config import for_other_images
from birt_engine.runs import Run
from birt_tui.app.models.teaching.findings import KNOWN, NEW, Findings, survey_findings
from birt_tui.app.models.teaching.folder import FolderScreen
from birt_tui.app.themes import HEADING
from birt_tui.app.widgets.cells import text

Settings = dict[str, Any]


def _look(run: Run, path: Path, settings: Settings, progress: Progress) -> Findings:
    data = for_other_images(run.preset, path, settings).data
    return survey_findings(path, data, run.finished().class_names, progress)


def _survey_test_images(run: Run, path: Path, settings: Settings, progress: Progress) -> Findings:
    findings = _look(run, path, settings, progress)
    marks = Counter(found.mark.plain for found in findings.classes)
    findings.headline = [
        text(f"{counted(marks[KNOWN.plain], 'known class')} to evaluate on", HEADING)
    ]
    if unknown := marks[NEW.plain]:
        findings.headline.append(f"{unknown:,} that it never learnt")
    findings.notes.append("Its test split serves if it has one, and otherwise all its images.")
    return findings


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
