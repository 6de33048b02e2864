"""One process's turn at a run: it loads the data and the checkpoint, saves, pauses and stops."""

import shutil
import time
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from birt_engine.common.control import Control
from birt_engine.common.errors import InputError
from birt_engine.common.out_of_memory import exhausted_memory
from birt_engine.common.spinning import sharing_cores
from birt_engine.data.tasks.stream import TaskStream
from birt_engine.methods.registry import source_of
from birt_engine.runs import events as ev
from birt_engine.runs.recorder import Recorder
from birt_engine.training.artifacts import save_run
from birt_engine.training.checkpoints import (
    Checkpoint,
    discard_newer,
    load_checkpoint,
    save_checkpoint,
)
from birt_engine.training.execution import Job
from birt_engine.training.hardware import Hardware, fallback_warning, restoring_torch_settings
from birt_engine.training.loop.step_log import DivergedError
from birt_engine.training.loop.trainer import Trainer
from birt_engine.training.plan import Plan
from birt_engine.training.reload_check import SavedModelError
from birt_engine.training.resources import check_fit
from birt_engine.training.setup import Checks, plan_of
from birt_engine.training.thumbnails import write_thumbnails

CHECKPOINT_SHARE = 0.02  # the most of a run's time that timed checkpoints take
_LOADING_REPORT_SECONDS = 0.25
_PAUSE_POLL_SECONDS = 0.05

Ending = tuple[ev.Status, str | None]  # with its cause


class _StopRequestedError(Exception):
    """Unwinds the trainer, once its state is saved."""


class Session:
    def __init__(self, job: Job, recorder: Recorder, control: Control) -> None:
        self.job, self.run, self.recorder, self.control = job, job.run, recorder, control
        self.emit = recorder.emit
        self._trainer: Trainer | None = None
        self._checkpoint_due = self._loading_report_due = 0.0
        self._warnings: deque[str] = deque()

    def train(self, device: str | None, log_length: int) -> Ending:
        """`log_length` is the event log's, as the last process left it."""
        try:
            with self._logging_warnings(), restoring_torch_settings():
                hardware = self._configure(device)
                with sharing_cores():
                    trainer = self._prepare(hardware, device, log_length)
                    trainer.run()
                    for event in save_run(self.run, trainer, self._setup):
                        self.emit(event)
        except _StopRequestedError:
            return "stopped", self.control.stop_cause
        except DivergedError as error:
            return "diverged", str(error)
        except SavedModelError as error:
            return "failed", str(error)
        finally:
            self._trainer = None  # it refers back to this, which would keep the networks in RAM
        return "finished", None

    def _configure(self, device: str | None) -> Hardware:
        runtime, starts = self.run.preset.runtime, self.recorder.history.starts
        hardware = Hardware.choose(runtime, device)
        # The thread count changes the last bits of a sum, so a run keeps its own.
        hardware.configure(starts[0].threads if starts else runtime.threads)
        return hardware

    def _prepare(self, hardware: Hardware, device: str | None, log_length: int) -> Trainer:
        preset = self.run.preset
        self.run.record.require_method()
        self._report_loading("Loading the data", 0, 0)
        log = self.run.events_path.read_bytes()[:log_length]
        path, checkpoint = load_checkpoint(self.run.checkpoints_path, log) or (None, None)
        checks = Checks(
            partial(self._check_plan, hardware), partial(self._check_stream, hardware, checkpoint)
        )
        self._setup = setup = self.job.set_up(hardware, checks, self._report_loading)
        trainer = setup.trainer(hardware, self)
        if checkpoint and checkpoint["data_fingerprint"] != setup.stream.fingerprint:
            shutil.rmtree(self.run.checkpoints_path)  # a change's parent or photos have changed
            checkpoint = None
        if path and checkpoint:
            _restore(trainer, checkpoint)
            discard_newer(path)
        self.recorder.replay(self.recorder.rewind(checkpoint["log_length"] if checkpoint else 0))
        self._announce_start(hardware)
        if warning := fallback_warning(device or preset.runtime.device):
            self.emit(ev.Noted(level="warning", text=warning))
        if not checkpoint:
            for event in setup.described(self.run):
                self.emit(event)
        self._trainer = trainer
        self._checkpoint_due = time.monotonic() + preset.runtime.checkpoint_seconds
        return trainer

    def _announce_start(self, hardware: Hardware) -> None:
        method = self.run.preset.method
        before, now = self.recorder.history.method_source, source_of(method)
        facts = {"loading_seconds": time.monotonic() - self.recorder.opened, "method_source": now}
        self.emit(hardware.describe().model_copy(update=facts))
        if before and before.digest != now.digest:
            text = (
                f"The code of {method} changed from {before.digest[:6]} to {now} before this run "
                "was resumed, so each trained a part of it."
            )
            self.emit(ev.Noted(level="warning", text=text, about_results=not now.is_built_in))

    def _check_plan(self, hardware: Hardware, plan: Plan) -> None:
        check_fit(plan, hardware.capacity_bytes, f"{hardware.device.type} device")

    def _check_stream(
        self, hardware: Hardware, checkpoint: Checkpoint | None, stream: TaskStream
    ) -> None:
        self._refuse_changed_data(stream.fingerprint, checkpoint)
        self._check_plan(hardware, plan_of(self.run.preset, stream, stream.channels))

    def _refuse_changed_data(self, fingerprint: str, checkpoint: Checkpoint | None) -> None:
        prepared, data = self.recorder.history.prepared, self.run.preset.data
        began_with = prepared.data_fingerprint if prepared else fingerprint
        if fingerprint != (checkpoint["data_fingerprint"] if checkpoint else began_with):
            raise InputError(
                f"The data of run {self.run.id} has changed",
                f"The images in {data.path or data.dataset} are not those that it began with. "
                "Restore them, or start a new run. If an earlier release began it, that may have "
                "read the folder by other rules: `birt-tui data PATH` shows today's.",
            )

    def _report_loading(self, activity: str, done: int, total: int) -> None:
        self.poll()
        shown = self.recorder.history.loading
        if shown and (shown.activity, shown.done) == (activity, done):
            return  # a long wait must not fill the log
        if done in (0, total) or time.monotonic() >= self._loading_report_due:
            self._loading_report_due = time.monotonic() + _LOADING_REPORT_SECONDS
            self.emit(ev.Loading(activity=activity, done=done, total=total))

    def poll(self) -> None:
        if self.control.pause_requested and self._trainer:
            self._pause()
        if self.control.stop_cause:
            self._save()
            raise _StopRequestedError
        while self._warnings and self._trainer:
            self.emit(ev.Noted(level="warning", text=self._warnings.popleft()))
        if time.monotonic() >= self._checkpoint_due:
            self._save()

    def _pause(self) -> None:
        self._save()  # a pause may last until the machine is switched off
        self.emit(ev.StatusChanged(status="paused"))
        while self.control.pause_requested and not self.control.stop_cause:
            time.sleep(_PAUSE_POLL_SECONDS)
        self.emit(ev.StatusChanged(status="running"))

    @property
    def image_bytes(self) -> int:
        prepared = self.recorder.history.prepared
        return prepared.channels * self.run.preset.data.image_size**2 if prepared else 0

    def task_ended(self) -> None:
        self._save()

    def memory_changed(self, classes: list[int]) -> None:
        if self.run.preset.keeps_thumbnails:
            write_thumbnails(self.run, self._setup.learner.memory, self._setup.pictures, classes)

    def _save(self) -> None:
        if self._trainer is None:
            return
        self._trainer.settle()
        began = time.monotonic()
        self.recorder.log.sync()
        checkpoint = Checkpoint(
            log_length=self.recorder.log.length,
            data_fingerprint=self._setup.stream.fingerprint,
            trainer=self._trainer.state_dict(),
        )
        save_checkpoint(self.run.checkpoints_path, checkpoint)
        ended, seconds = time.monotonic(), self.run.preset.runtime.checkpoint_seconds
        # A slow disk gets fewer checkpoints, unless the preset asks for one at every step.
        wait = max(seconds, (ended - began) / CHECKPOINT_SHARE) if seconds else 0
        self._checkpoint_due = ended + wait

    @contextmanager
    def _logging_warnings(self) -> Iterator[None]:
        """Warnings go to the run's log: the engine prints nothing."""

        def keep(message: Warning | str, category: type[Warning], *_: object) -> None:
            self._warnings.append(f"{category.__name__}: {message}")

        with warnings.catch_warnings():
            warnings.showwarning = keep  # type: ignore[assignment]
            yield


def _restore(trainer: Trainer, checkpoint: Checkpoint) -> None:
    try:
        trainer.load_state_dict(checkpoint["trainer"])
    except (KeyError, TypeError, RuntimeError) as error:
        if exhausted_memory(error):
            raise
        raise InputError("The checkpoint does not fit the run's preset", str(error)) from error
