"""BiRT as a library. The names below are its public API; its modules are internal.

summary = birt_engine.train(birt_engine.load_preset("digits", {"training.epochs": 5}))
model = birt_engine.load_model(summary.id)
"""

from birt_engine.api import load_model, predict, resume, train
from birt_engine.control import Control
from birt_engine.errors import InputError
from birt_engine.preset.loading import load_preset
from birt_engine.preset.schema import Preset
from birt_engine.runs.store import list_runs, open_run
from birt_engine.runs.summary import RunSummary

__all__ = [
    "Control",
    "InputError",
    "Preset",
    "RunSummary",
    "list_runs",
    "load_model",
    "load_preset",
    "open_run",
    "predict",
    "resume",
    "train",
]
