"""Stopping runs at chosen points, comparing them, and writing them without training."""

from contextlib import closing
from functools import cache

import birt_engine
from birt_engine.runs import events as ev
from birt_engine.runs.folder import Run
from birt_engine.runs.recorder import Recorder
from tests.support import tiny_preset

_FOLDED_ELSEWHERE = (ev.Started, ev.StatusChanged, ev.Noted)


class StopAfter(birt_engine.Control):
    """Lets that many chances to stop go by, counted from when training starts or resumes."""

    def __init__(self, chances):
        super().__init__()
        self.chances, self.counting = chances, False

    def on_event(self, event):
        self.counting |= isinstance(event, ev.Started)

    @property
    def stop_cause(self):
        self.chances -= self.counting
        return "Stopped by the test." if self.chances < 0 else None


def carry_on(run, chances):
    control = StopAfter(chances)
    return birt_engine.resume(run, control=control, on_event=control.on_event)


def stopped_run(preset, chances=24):
    """By default, the tiny preset's run stands in the middle of task 2."""
    run = Run.create(preset)
    assert carry_on(run, chances).status == "stopped"
    return run


def outcome(run):
    """Everything about a run that neither timing nor interruptions may change."""
    history = run.history()
    varying = {"id", "created", "preset", "seconds", "loading_seconds", "images_per_second"}
    return {
        **run.summary().model_dump(exclude=varying),
        "curves": history.curves,
        "firings": history.firings,
        "milestones": [
            event.model_dump(exclude={"time", "text_files"})
            for event in history.milestones
            if not isinstance(event, _FOLDED_ELSEWHERE)
        ],
    }


@cache
def uninterrupted(preset):
    run = Run.create(preset)
    assert birt_engine.resume(run).status == "finished"
    expected = outcome(run)
    run.delete()
    return expected


def steps(first_step, count=1):
    losses = {term: [0.1234567] * count for term in ("total", "current", "replay", "consistency")}
    return ev.Stepped(
        task=0,
        phase="training",
        first_step=first_step,
        steps_per_epoch=100,
        losses=losses,
        fired={gate: [first_step] for gate in tiny_preset().traits.gates},
        images=8 * count,
        seconds=0.5,
        device_bytes=1,
    )


def written_run(*events, name="digits"):
    run = Run.create(tiny_preset({"name": name}))
    with closing(Recorder(run)) as recorder:
        for event in events:
            recorder.emit(event)
    return run
