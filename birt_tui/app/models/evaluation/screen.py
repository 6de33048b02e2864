"""The screen of a finished run's model: its accuracy, predicting, teaching and exporting."""

import os
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container

from birt_engine import InputError
from birt_engine.common import replace_text, slug
from birt_engine.runs import Assessment, Run
from birt_tui.app.models import jobs as model_jobs
from birt_tui.app.models.evaluation.classes import ClassesTab
from birt_tui.app.models.evaluation.confusions import ConfusionsTab
from birt_tui.app.models.evaluation.figures import FiguresTab, draw_headline
from birt_tui.app.models.evaluation.matrix import MatrixTab
from birt_tui.app.models.evaluation.tab import ModelTab
from birt_tui.app.models.evaluation.try_images import TryTab, answers_csv
from birt_tui.app.models.teaching.other_images import TestImagesScreen
from birt_tui.app.models.teaching.teach import TeachScreen
from birt_tui.app.widgets.bars import TabBar
from birt_tui.app.widgets.dialogs import Prompt, Question
from birt_tui.app.widgets.path_prompt import ask_destination, ask_source
from birt_tui.app.widgets.sheet import Sheet
from birt_tui.app.widgets.working import WorkingScreen

_TABS = ["classes", "confusions", "matrix", "figures", "try"]
_EXPORTS = {
    "m": ("Model", "ONNX, with normalisation and class names."),
    "e": ("Evaluation", "a report, each image's answer, and plots."),
    "h": ("History", "losses and metrics: CSV, JSON, TensorBoard."),
}


class ModelScreen(WorkingScreen):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar = [
        Binding("i", "try", "Try", tooltip="Name the class of an image, or of a folder's"),
        Binding("t", "teach", "Teach", tooltip="Teach it more images"),
        Binding("v", "evaluate", "Evaluate", tooltip="Evaluate it on another folder"),
        Binding("x", "export", "Export", tooltip="Write the model, the evaluation or the history"),
        Binding("escape", "back", "Back", tooltip="Go back"),
        Binding("f3", "show_run", show=False),
        Binding("c", "corrupt", "Corruptions", show=False, tooltip="Evaluate under blur and noise"),
        Binding("V", "own", "Held-out images", show=False, tooltip="Show the run's own evaluation"),
        *(
            Binding(
                str(n), f"tab('{name}')", name.capitalize(), show=False, tooltip="Show that tab"
            )
            for n, name in enumerate(_TABS, 1)
        ),
    ]

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run
        self.assessment: Assessment | None = None
        self._images: tuple[Path | None, dict[str, Any]] = (None, {})  # and how they are read
        self._tried = ""
        self._confusions = ConfusionsTab(run, "confusions")
        self._try_tab = TryTab(run, "try", self.app.model_process)
        self._tab: ModelTab = ClassesTab(run, "classes")

    def compose_body(self) -> ComposeResult:
        yield Sheet(id="status")
        yield TabBar(_TABS, self.action_tab)
        others = MatrixTab(self.run, "matrix"), FiguresTab(self.run, "figures")
        yield Container(self._tab, self._confusions, *others, self._try_tab, id="model-tabs")

    def on_mount(self) -> None:
        self._present(None)
        self.action_own()

    def action_own(self) -> None:
        def use(stored: Assessment | None) -> None:
            if stored is None and self.run.record.model:  # it could not be scored
                self._images = None, {}
                self._present(None)
            elif stored is None:  # the run stored none
                self._evaluate(None, {})
            else:
                self._images = None, {}
                self._present(stored)

        self.in_thread("Reading the evaluation", lambda _: self.run.evaluation(), use)

    def _evaluate(self, path: Path | None, settings: dict[str, Any], corrupt: bool = False) -> None:
        def use(assessment: Assessment) -> None:
            self._images = path, settings
            self._present(assessment)
            if corrupt:
                self.action_tab("figures")

        evaluate = partial(model_jobs.evaluate, self.run.path, path, settings, corrupt)
        self.in_process("Evaluating", evaluate, use)

    def _present(self, assessment: Assessment | None) -> None:
        self.assessment = assessment
        is_own = self._images[0] is None
        self.query_one("#status", Sheet).show(partial(draw_headline, self.run, assessment, is_own))
        self.action_tab(self._tab.id or "")

    def action_tab(self, name: str) -> None:
        """A tab is drawn when it is first seen."""
        self._tab = self.query_one(f"#{name}", ModelTab)
        for tab in self.query(ModelTab):
            tab.display = tab is self._tab
        warnings = len(self.assessment.warnings) if self.assessment else 0
        self.query_one(TabBar).set(name, {"figures": f" !{warnings}" if warnings else ""})
        self._tab.show(self.assessment)
        self._tab.take_focus()

    def possible_actions(self) -> dict[str, bool]:
        """Slow work is not replaced by other work. Esc cancels it."""
        return dict.fromkeys(("try", "evaluate", "export", "corrupt", "own"), not self.is_working)

    @on(ModelTab.MistakesRequested)
    def _show_mistakes(self, wanted: ModelTab.MistakesRequested) -> None:
        self.action_tab("confusions")
        self._confusions.narrow_to(wanted.truth, wanted.predicted)

    @on(ModelTab.PredictionRequested)
    def _try(self, wanted: ModelTab.PredictionRequested) -> None:
        if not self.is_working:
            self.action_tab("try")
            job = partial(model_jobs.predict, self.run.path, wanted.paths)
            self.in_process("Loading the model", job, self._try_tab.list_answers)

    @work
    async def action_try(self) -> None:
        hint = "An image, or a folder for all the images under it."
        if path := await ask_source(self.app, "Try the model", hint, self._tried):
            self._tried = os.path.join(path.parent, "")
            self._try(ModelTab.PredictionRequested([str(path)]))

    def action_teach(self) -> None:
        self.app.push_screen(TeachScreen(self.run))

    def action_show_run(self) -> None:
        self.app.show_run(self.run)

    def action_save_answers(self) -> None:
        def save(typed: str) -> None:
            if os.path.lexists(file := Path(os.path.abspath(os.path.expanduser(typed)))):
                raise InputError("Not saved", "There is already something of that name.")
            replace_text(file, answers_csv(self._try_tab.answers))
            self.app.announce(f"Wrote {file}")

        if self._try_tab.answers:
            fields = {"File": f"{slug(self.run.record.name)}-answers.csv"}
            self.app.push_screen(Prompt("Save the answers", "A new CSV file.", fields, save))

    def action_evaluate(self) -> None:
        self.app.push_screen(TestImagesScreen(self.run, self._evaluate))

    def action_corrupt(self) -> None:
        self._evaluate(*self._images, corrupt=True)

    @work
    async def action_export(self) -> None:
        exports = {"m": partial(model_jobs.export_model, self.run.path)}
        if self.assessment:
            exports |= {"e": partial(model_jobs.export_evaluation, self.run.path, self.assessment)}
        exports |= {"h": partial(model_jobs.export_history, self.run.path)}
        facts = ["{:<12}{}".format(*_EXPORTS[key]) for key in exports]
        question = Question("Export what?", facts, {key: _EXPORTS[key][0] for key in exports})
        if key := await self.app.push_screen_wait(question):
            (what, hint), near = _EXPORTS[key], Path(f"{slug(self.run.id)}-export")
            title, hint = f"Export the {what.lower()}", f"A folder for {hint}"
            if folder := await ask_destination(self.app, title, hint, near):
                self.in_process("Exporting", partial(exports[key], folder), self.app.announce)
