"""The base class of the model screen's tabs, and the messages that they send."""

from dataclasses import dataclass

from textual.containers import Vertical
from textual.message import Message

from birt_engine.runs import Assessment, Run


class ModelTab(Vertical):
    @dataclass
    class MistakesRequested(Message):
        truth: str
        predicted: str | None = None

    @dataclass
    class PredictionRequested(Message):
        paths: list[str]

    def __init__(self, run: Run, id: str) -> None:
        super().__init__(id=id)
        self.run = run
        self._drawn: Assessment | None = None

    def show(self, assessment: Assessment | None) -> None:
        if assessment and assessment is not self._drawn:
            self._drawn = assessment
            self.draw(assessment)

    def draw(self, assessment: Assessment) -> None:
        """Called once for each evaluation."""

    def take_focus(self) -> None:
        self.screen.set_focus(next(widget for widget in self.query("*") if widget.focusable))
