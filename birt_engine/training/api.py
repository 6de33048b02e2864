"""Training a run, and resuming one. Each imports torch on its first call."""

from typing import TYPE_CHECKING

from birt_engine.common.control import Control
from birt_engine.common.errors import InputError
from birt_engine.config.presets.loading import build_preset
from birt_engine.config.presets.preset import Preset
from birt_engine.runs.folder import Run
from birt_engine.runs.lookup import RunReference, as_run
from birt_engine.runs.recorder import EventSink
from birt_engine.runs.summary import RunSummary
from birt_engine.training.execution import execute

if TYPE_CHECKING:
    pass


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
        if not run.history().starts:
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
    return execute(as_run(run), on_event, control or Control(), device)
