"""Taking a run from wherever it stands to its end, and recording truly how it ended.

torch takes seconds to import, so the run is claimed first: it lists as running meanwhile, and as
interrupted if it is killed.
"""

import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING

from birt_engine.common.control import Control
from birt_engine.common.errors import InputError
from birt_engine.common.files import replace_text
from birt_engine.common.out_of_memory import describe_out_of_memory
from birt_engine.common.progress import Progress
from birt_engine.common.spinning import limit_spinning
from birt_engine.methods.registry import all_methods
from birt_engine.methods.source import place_of
from birt_engine.runs import events as ev
from birt_engine.runs.folder import TRACEBACK_FILE, Run
from birt_engine.runs.heartbeat import claim
from birt_engine.runs.recorder import EventSink, Recorder
from birt_engine.runs.summary import RunSummary
from birt_engine.runs.trackers.processes import tracking

if TYPE_CHECKING:
    from birt_engine.training.hardware import Hardware
    from birt_engine.training.setup import Checks, Setup


class Job:
    """The steps of executing a run that starts from its preset. A change overrides them."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def turn(self, while_waiting: Callable[[], None]) -> AbstractContextManager[object]:
        """It is held from before the setup until after `commit`."""
        return nullcontext()

    def finish_untrained(self, recorder: Recorder) -> bool:
        """Save the run's results at once, if they take no training."""
        return False

    def set_up(self, hardware: "Hardware", checks: "Checks", progress: Progress) -> "Setup":
        from birt_engine.training.setup import set_up_run

        return set_up_run(self.run, hardware, checks, progress)

    def commit(self) -> None:
        """Called once the run has finished, and again whenever it is resumed after that."""


def execute(
    job: Job, sink: EventSink | None, control: Control, device: str | None = None
) -> RunSummary:
    run = job.run
    with (
        claim(run.path, control),
        closing(Recorder(run, sink)) as recorder,
        tracking(recorder),
        ExitStack() as turn,
    ):
        if recorder.history.status == "finished":
            recorder.replay(recorder.rewind(recorder.log.length))
        else:
            _train(job, recorder, control, device, turn)
        if recorder.history.status == "finished":
            job.commit()
            run.remove_working_files()
        return recorder.summary()


class _StoppedWaitingError(Exception):
    """A stop came while another process had the turn."""


def _wait(recorder: Recorder, control: Control) -> None:
    if control.stop_cause:
        raise _StoppedWaitingError
    waiting, shown = "Waiting for another change to the model", recorder.history.loading
    if not shown or shown.activity != waiting:
        recorder.emit(ev.Loading(activity=waiting))


def _train(
    job: Job, recorder: Recorder, control: Control, device: str | None, turn: ExitStack
) -> None:
    log_length, was_started = recorder.log.length, bool(recorder.history.starts)
    status: ev.Status = "finished"
    try:
        recorder.emit(ev.Loading(activity="Starting"))
        turn.enter_context(job.turn(partial(_wait, recorder, control)))
        if not job.finish_untrained(recorder):
            limit_spinning()
            recorder.emit(ev.Loading(activity="Loading torch"))
            from birt_engine.training.session import Session

            status, cause = Session(job, recorder, control).train(device, log_length)
        if status == "finished":
            recorder.finish()
            return
    except _StoppedWaitingError:
        status, cause = "stopped", control.stop_cause
    except InputError as error:
        if was_started and recorder.history.loading:  # a refused resume leaves the run as it was
            recorder.rewind(log_length)
            recorder.write_summary()
        else:
            recorder.end("failed", str(error))
        raise
    except Exception as error:
        with suppress(Exception):  # the disk or the caller's sink may be what failed
            recorder.emit(note := ev.Noted(level="warning", text=traceback.format_exc()))
            replace_text(recorder.run.path / TRACEBACK_FILE, note.text)
        status, cause = "failed", _cause_of(error, recorder.run.preset.method)
    recorder.end(status, cause)


def _cause_of(error: Exception, method_name: str) -> str:
    # torch.save reports a full disk as an error of its own, raised while handling the real one.
    reason = error.__context__ if isinstance(error.__context__, OSError) else error
    method = all_methods().get(method_name)
    place = place_of(error, method.__module__) if method else ""
    return describe_out_of_memory(error) or f"{type(reason).__name__}: {reason}{place}"
