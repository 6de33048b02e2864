"""Taking a run from wherever it stands to its end, or to a stop that loses nothing."""

import hashlib
import shutil
import time
import traceback
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import safetensors.torch
import torch
from torch import Tensor

from birt_engine.control import Control
from birt_engine.data.pictures import thumbnail_strip
from birt_engine.data.stream import TaskStream, load_stream
from birt_engine.errors import InputError
from birt_engine.files import replacing
from birt_engine.plan import Plan, check_fit
from birt_engine.runs import events as ev
from birt_engine.runs.folder import Run
from birt_engine.runs.liveness import claim
from birt_engine.runs.recorder import EventSink, Recorder
from birt_engine.runs.summary import RunSummary
from birt_engine.training.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from birt_engine.training.hardware import Hardware
from birt_engine.training.step_log import DivergedError
from birt_engine.training.trainer import Trainer

_LOADING_REPORT_SECONDS = 0.25
_PAUSE_POLL_SECONDS = 0.05


class _StopRequestedError(Exception):
    """Unwinds the trainer, once its state is saved."""


def execute(
    run: Run, sink: EventSink | None, control: Control, device: str | None = None
) -> RunSummary:
    with claim(run.path), closing(Recorder(run, sink)) as recorder:
        if recorder.history.status == "finished":
            recorder.replay(recorder.rewind(recorder.log.length))
            return recorder.summary()
        return _Execution(run, recorder, control).carry_out(device)


class _Execution:
    """The trainer's supervisor."""

    def __init__(self, run: Run, recorder: Recorder, control: Control) -> None:
        self.run, self.recorder, self.control = run, recorder, control
        self.emit = recorder.emit
        self._trainer: Trainer | None = None
        self._fingerprint = ""
        self._checkpoint_due = self._loading_report_due = 0.0
        self._warnings: deque[str] = deque()

    def carry_out(self, device: str | None) -> RunSummary:
        log_length, was_started = self.recorder.log.length, bool(self.recorder.history.starts)
        try:
            with self._logging_warnings(), _restoring_threads():
                self._prepare(device).run()
                self._save_weights()
        except _StopRequestedError:
            return self.recorder.end("stopped", self.control.stop_cause)
        except DivergedError as error:
            return self.recorder.end("diverged", str(error))
        except InputError as error:
            self.recorder.rewind(log_length)
            if was_started:  # a refused resume leaves the run as it was
                self.recorder.write_summary()
            else:
                self.recorder.end("failed", str(error))
            raise
        except Exception as error:
            with suppress(OSError):
                self.emit(ev.Noted(level="warning", text=traceback.format_exc()))
            return self.recorder.end("failed", _cause_of(error))
        summary = self.recorder.end("finished")
        if self.run.summary().status == "finished":
            shutil.rmtree(self.run.checkpoints_path, ignore_errors=True)
        return summary

    def _prepare(self, device: str | None) -> Trainer:
        preset = self.run.preset
        checkpoint = load_checkpoint(self.run.checkpoints_path, self.recorder.log.length)
        hardware = Hardware.choose(preset.runtime, device)
        self._report_loading("Loading the data", 0, 0)
        stream = load_stream(preset, self._report_loading)
        self._fingerprint = stream.fingerprint
        if checkpoint and checkpoint["data_fingerprint"] != stream.fingerprint:
            raise InputError(
                f"The data of run {self.run.id} has changed",
                f"The images in {preset.data.path or preset.data.dataset} are not those that it "
                "began with. Restore them, or start a new run.",
            )
        plan = Plan(
            preset,
            stream.class_names,
            stream.train.counts,
            stream.evaluation.counts,
            stream.channels,
        )
        check_fit(plan, hardware.capacity_bytes, f"{hardware.device.type} device")
        # The thread count changes the last bits of a sum, so a run keeps its own.
        if threads := checkpoint["threads"] if checkpoint else preset.runtime.threads:
            torch.set_num_threads(threads)
        trainer = Trainer(preset, stream, hardware, self)
        if checkpoint:
            _restore(trainer, checkpoint)
        self.recorder.replay(self.recorder.rewind(checkpoint["log_length"] if checkpoint else 0))
        self.emit(hardware.describe())
        if not checkpoint:
            self._describe(stream, plan)
        self._trainer = trainer
        self._checkpoint_due = time.monotonic() + preset.runtime.checkpoint_seconds
        return trainer

    def _describe(self, stream: TaskStream, plan: Plan) -> None:
        self.emit(
            ev.Prepared(
                tasks=plan.task_names,
                train_counts=stream.train.counts,
                evaluation_counts=stream.evaluation.counts,
                evaluated_on=self.run.preset.evaluated_on,
                data_fingerprint=stream.fingerprint,
                channels=stream.channels,
                parameters=plan.parameters,
                total_images=plan.total_images,
            )
        )
        for note in stream.notes:
            self.emit(ev.Noted(text=note))

    def _report_loading(self, activity: str, done: int, total: int) -> None:
        self.poll()
        if done in (0, total) or time.monotonic() >= self._loading_report_due:
            self._loading_report_due = time.monotonic() + _LOADING_REPORT_SECONDS
            self.emit(ev.Loading(activity=activity, done=done, total=total))

    def poll(self) -> None:
        if self.control.pause_requested and self._trainer:
            self._pause(self._trainer)
        if self.control.stop_cause:
            self._save()
            raise _StopRequestedError
        while self._warnings and self._trainer:
            self.emit(ev.Noted(level="warning", text=self._warnings.popleft()))
        if time.monotonic() >= self._checkpoint_due:
            self._save()

    def _pause(self, trainer: Trainer) -> None:
        trainer.settle()
        self.emit(ev.StatusChanged(status="paused"))
        while self.control.pause_requested and not self.control.stop_cause:
            time.sleep(_PAUSE_POLL_SECONDS)
        self.emit(ev.StatusChanged(status="running"))

    def task_ended(self) -> None:
        self._save()

    def show_exemplars(self, label: int, pixels: Tensor) -> None:
        if self.run.preset.keeps_thumbnails:
            with replacing(self.run.thumbnails_path(label)) as file:
                thumbnail_strip(pixels.cpu().numpy()).save(file, "PNG")

    def _save(self) -> None:
        if self._trainer is None:
            return
        self._trainer.settle()
        self.recorder.log.sync()
        checkpoint = Checkpoint(
            log_length=self.recorder.log.length,
            threads=torch.get_num_threads(),
            data_fingerprint=self._fingerprint,
            trainer=self._trainer.state_dict(),
        )
        save_checkpoint(self.run.checkpoints_path, checkpoint)
        self._checkpoint_due = time.monotonic() + self.run.preset.runtime.checkpoint_seconds

    def _save_weights(self) -> None:
        assert self._trainer
        weights = self._trainer.headline_network().state_dict()
        contents = safetensors.torch.save(
            {name: w.cpu().contiguous() for name, w in weights.items()}
        )
        with replacing(self.run.weights_path) as file:
            file.write(contents)
        self.emit(ev.WeightsSaved(sha256=hashlib.sha256(contents).hexdigest()))

    @contextmanager
    def _logging_warnings(self) -> Iterator[None]:
        """Warnings go to the run's log: the engine prints nothing."""

        def keep(message: Warning | str, category: type[Warning], *_: object) -> None:
            self._warnings.append(f"{category.__name__}: {message}")

        with warnings.catch_warnings():
            warnings.showwarning = keep  # type: ignore[assignment]
            yield


@contextmanager
def _restoring_threads() -> Iterator[None]:
    threads = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _restore(trainer: Trainer, checkpoint: Checkpoint) -> None:
    try:
        trainer.load_state_dict(checkpoint["trainer"])
    except torch.OutOfMemoryError:
        raise
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError("The checkpoint does not fit the run's preset", str(error)) from error


def _cause_of(error: BaseException) -> str:
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return f"Out of memory. Free some and resume, or lower training.batch_size. {error}"
    # torch.save reports a full disk as an error of its own, raised while handling the real one.
    reason = error.__context__ if isinstance(error.__context__, OSError) else error
    return f"{type(reason).__name__}: {reason}"
