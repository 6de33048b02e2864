"""The entry points that need torch. Each imports it on its first call, and not before."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from birt_engine.control import Control
from birt_engine.errors import InputError
from birt_engine.preset.loading import build_preset
from birt_engine.preset.schema import Preset
from birt_engine.running.execution import execute
from birt_engine.runs.folder import Run
from birt_engine.runs.recorder import EventSink
from birt_engine.runs.store import open_run
from birt_engine.runs.summary import RunSummary

if TYPE_CHECKING:
    from birt_engine.trained.prediction import Prediction, TrainedModel

RunReference = Run | str | Path


def _as_run(run: RunReference) -> Run:
    return run if isinstance(run, Run) else open_run(run)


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
    return execute(_as_run(run), on_event, control or Control(), device)


def load_model(run: RunReference) -> "TrainedModel":
    """A finished run's headline model: an `nn.Module` on the CPU, in evaluation mode."""
    run = _as_run(run)
    from birt_engine.trained.prediction import load_trained_model

    return load_trained_model(run)


def predict(run: RunReference, paths: str | Path | Sequence[str | Path]) -> list["Prediction"]:
    """Class probabilities for image files, and for the images under folders."""
    model = load_model(run)
    from birt_engine.trained.prediction import predict_files

    return predict_files(model, [paths] if isinstance(paths, str | Path) else paths)
