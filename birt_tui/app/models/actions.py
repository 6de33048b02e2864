"""The keys that teach, try and review a named model, in the list of models and on its screen."""

from typing import ClassVar

from textual.binding import Binding

from birt_engine import InputError
from birt_engine.runs import Run
from birt_tui.app.models.evaluation.screen import ModelScreen
from birt_tui.app.models.teaching.teach import TeachScreen
from birt_tui.app.review.screen import ReviewScreen
from birt_tui.app.widgets.working import WorkingScreen


class ModelActionsScreen(WorkingScreen):
    BINDINGS: ClassVar = [
        Binding("t", "teach", "Teach", tooltip="Teach it more photos, as its next version"),
        Binding("u", "use", "Try", tooltip="Try, evaluate or export it"),
        Binding("r", "review", "Review", tooltip="Label new photos, or check doubtful labels"),
    ]

    def version_in_use(self) -> Run | None:
        """Of the model that the keys act on."""
        raise NotImplementedError

    def version_to_try(self) -> Run | None:
        return self.version_in_use()

    def possible_actions(self) -> dict[str, bool]:
        return dict.fromkeys(("teach", "use", "review"), self.version_in_use() is not None)

    def action_teach(self) -> None:
        if run := self.version_in_use():
            self.app.push_screen(TeachScreen(run))

    def action_use(self) -> None:
        if run := self.version_to_try():
            self.app.push_screen(ModelScreen(run))

    def action_review(self) -> None:
        if run := self.version_in_use():
            try:
                self.app.push_screen(ReviewScreen(str(run.record.model)))
            except InputError as error:
                self.app.refuse(error)
