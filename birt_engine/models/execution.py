"""Training and resuming any run. Each function imports torch on its first call.

A change to a model is one transaction. It waits for the model's turn, starts from the version that
is in use then, and takes effect only when the model's file lists it, which is one atomic write.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from birt_engine.common.control import Control
from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.config.presets.loading import build_preset
from birt_engine.config.presets.preset import Preset
from birt_engine.models.change import CHANGE_FILE, Change
from birt_engine.models.erasing import finish_removal
from birt_engine.models.put_in_use import list_version, refuse_if_deleted
from birt_engine.models.renaming import save_renamed
from birt_engine.models.settings import next_preset
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import ImageRecord
from birt_engine.runs.lookup import RunReference, as_run, open_run
from birt_engine.runs.migrations import upgrade_unfinished
from birt_engine.runs.model_file import find_model, model_turn, new_model_name, read_model
from birt_engine.runs.recorder import EventSink, Recorder
from birt_engine.runs.summary import RunSummary
from birt_engine.training.execution import Job, execute

if TYPE_CHECKING:
    from birt_engine.training.hardware import Hardware
    from birt_engine.training.setup import Checks, Setup


def train(
    preset: Preset, *, on_event: EventSink | None = None, control: Control | None = None
) -> RunSummary:
    """Make a run and train it. The summary's status says how it ended.

    Bad input raises InputError before any training, and leaves no run behind.
    """
    return train_new(Run.create(preset), on_event=on_event, control=control)


def train_new(
    run: Run, *, on_event: EventSink | None = None, control: Control | None = None
) -> RunSummary:
    """Train a run that was just made, and delete it if it is refused before it begins."""
    try:
        return resume(run, on_event=on_event, control=control)
    except InputError:
        if run.events_path.exists() and not run.history().starts:
            run.delete()
        raise


def resume(
    run: RunReference,
    *,
    on_event: EventSink | None = None,
    control: Control | None = None,
    device: str | None = None,
) -> RunSummary:
    """Carry a run on from its last checkpoint, or from its start. A finished run is left alone.

    `on_event` first gets the events up to that checkpoint. `device` overrides `runtime.device`.
    """
    if device is not None:
        device = build_preset({"runtime.device": device}, "setting for the device").runtime.device
    run = as_run(run)
    job = ChangeJob(run) if run.record.model or run.record.inherited else Job(run)
    return execute(job, on_event, control or Control(), device)


class ChangeJob(Job):
    """One change of one parent. With a model's name it makes a version, and without it a lesson."""

    change: Change
    parent: Run | None  # `learn` has none

    @contextmanager
    def turn(self, while_waiting: Callable[[], None]) -> Iterator[None]:
        upgrade_unfinished(self.run.path)
        self.change = Change.of_run(self.run)
        if (name := self.run.record.model) is None:
            self.parent = Run(self.run.inherited_path)
            yield
            return
        with model_turn(name, while_waiting):
            finish_removal(name)
            if self.change.is_first:
                self._begin_model(name)
            else:
                self._follow_model(name)
            yield

    def _begin_model(self, name: str) -> None:
        new_model_name(name, name)  # another run may have taken it meanwhile
        self.parent = open_run(self.change.parent) if self.change.parent else None
        self.run.update_record(version=1, taught_from=self.parent.id if self.parent else None)

    def _follow_model(self, name: str) -> None:
        """Settle the version's number, its parent and its preset."""
        run, change = self.run, self.change
        refuse_if_deleted(find_model(name), change)
        model = read_model(name)
        if change.parent and change.parent not in model.versions.values():
            message = "It has been pruned. Delete this run, and make the change again."
            raise InputError(f"The version that run {run.id} changes is gone", message)
        self.parent = parent = open_run(change.parent or model.folder_of())
        if change.planned_on != parent.id:
            if change.reencodes:
                message = f"Run {run.id} would undo that. Delete it, and re-encode the model again."
                raise InputError(f"The model {name} has changed meanwhile", message)
            planned = ImageRecord()
            with suppress(InputError):  # it may have been pruned, and then the aliases serve
                planned = open_run(change.planned_on or "").image_record()
            self.change = change.rebased(planned, parent.image_record())
        preset = run.preset
        if not change.reencodes:
            preset = next_preset(parent.preset, preset.data.path, change.settings)
        run.update_record(
            name=f"{name}@{model.next_version}",
            version=model.next_version,
            taught_from=parent.id,
            change=str(self.change),
            preset=preset,
        )

    def finish_untrained(self, recorder: Recorder) -> bool:
        if (
            self.parent
            and self.change.renamed
            and self.change.only_renames(self.parent.image_record())
        ):
            save_renamed(recorder, self.parent, self.change)
            return True
        return False

    def set_up(self, hardware: "Hardware", checks: "Checks", progress: Progress) -> "Setup":
        from birt_engine.models.setup import set_up_change

        return set_up_change(self.run, self.change, self.parent, hardware, checks, progress)

    def commit(self) -> None:
        if self.run.record.model and (self.run.inherited_path / CHANGE_FILE).exists():
            list_version(self.run, Change.of_run(self.run))
