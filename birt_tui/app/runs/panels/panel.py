"""The base class of a run's panels, and the view of the run that they draw."""

from dataclasses import dataclass

from textual.containers import Vertical

from birt_engine import Preset
from birt_engine.runs import Curve, ModelFile, Run, RunHistory

STEP_TASK = "Show one task at a time, or all of them"


@dataclass(frozen=True)
class RunView:
    run: Run
    history: RunHistory
    status: str  # the history's, or what the queue knows better
    cause: str | None
    model: ModelFile | None = None  # the one that lists it as a version

    @property
    def preset(self) -> Preset:
        return self.run.preset

    @property
    def tasks(self) -> list[list[str]]:
        return self.history.prepared.tasks if self.history.prepared else []

    @property
    def domains(self) -> list[str]:
        """Each task's, if tasks are domains."""
        return self.history.prepared.task_names if self.history.prepared else []

    def about(self, task: int) -> str:
        return self.domains[task] if self.domains else ", ".join(self.tasks[task])

    @property
    def is_unused_version(self) -> bool:
        return self.model is not None and self.model.in_use != self.run.record.version

    @property
    def is_active(self) -> bool:
        return self.status in ("running", "pausing", "paused", "stopping")


class Panel(Vertical):
    view: RunView

    def show(self, view: RunView, is_live_update: bool = False) -> None:
        self.view = view
        self.draw(is_live_update)

    def draw(self, is_live_update: bool = False) -> None:
        """Costly parts may wait a moment when it is only a live update."""
        raise NotImplementedError

    def take_focus(self) -> None:
        focusable = [widget for widget in self.query("*") if widget.focusable]
        self.screen.set_focus(focusable[0] if focusable else self)


def epochs_of(preset: Preset, training: Curve) -> int:
    return preset.traits.epochs(preset.training, training.steps_per_epoch)


def step_task(task: int | None, step: int, tasks: int) -> int | None:
    """None, which is all tasks, comes before the first and after the last."""
    position = ((0 if task is None else task + 1) + step) % (tasks + 1)
    return position - 1 if position else None
