"""Naming the class of image files."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.common.text import printable
from birt_engine.data.cache.decoded import CHANNELS
from birt_engine.data.layouts.listing import images_under
from birt_engine.inference.prediction_tuple import Prediction
from birt_engine.inference.predictor import Predictor
from birt_engine.inference.reading import read_batches
from birt_engine.training.learner.encoded_files import encode_files
from birt_engine.training.learner.encoding import encoded
from birt_engine.training.learner.saved_model import on_usable_cores

OnUnreadable = Callable[[str, str], object]  # with the file, and why
Outcome = tuple[list[Prediction], dict[str, str]]  # and why each other file could not be read


@on_usable_cores()
def predict_files(
    predictor: Predictor,
    paths: Sequence[str | Path],
    on_unreadable: OnUnreadable | None,
    progress: Progress,
) -> list[Prediction]:
    """A folder stands for all the images under it."""
    files = [file for path in paths for file in _files_at(path)]
    if not files:
        raise InputError("No images", f"There are none in {', '.join(map(str, paths))}.")
    progress("Predicting", 0, len(files))
    outcome, model = None, predictor.model
    if model.network.is_frozen and model.channels == CHANNELS:
        with suppress(InputError, OSError):  # the cache cannot be written
            outcome = _through_the_cache(predictor, files, progress)
    predictions, faults = outcome or _without_the_cache(predictor, files, progress)
    progress("Predicting", len(files), len(files))
    if faults and not (on_unreadable and predictions):
        listed = (printable(f"- {file}: {reason}") for file, reason in faults.items())
        raise InputError("Cannot read these images", "\n".join(listed))
    if on_unreadable:
        for file, reason in faults.items():
            on_unreadable(file, reason)
    return predictions


def _files_at(path: str | Path) -> Iterable[str]:
    return images_under(path) if os.path.isdir(path) else [str(path)]


def _through_the_cache(predictor: Predictor, files: Sequence[str], progress: Progress) -> Outcome:
    model = predictor.model.to(predictor.model.encoding_device())
    found = encode_files(model.network, files, model.channels, progress)
    readable = [file for file in files if file not in found.unreadable]
    poll = partial(progress, "Predicting", len(files), len(files))
    chunks = encoded(model.network, found.inputs, torch.arange(len(readable)), poll)
    return predictor.predict_encoded(readable, chunks) if readable else [], found.unreadable


def _without_the_cache(predictor: Predictor, files: Sequence[str], progress: Progress) -> Outcome:
    predictions: list[Prediction] = []
    faults: dict[str, str] = {}
    for batch in read_batches(predictor.model, files):
        faults |= batch.faults
        if batch.files:
            predictions += predictor.predict_encoded(batch.files, [predictor.encode(batch.pixels)])
        progress("Predicting", len(predictions) + len(faults), len(files))
    return predictions, faults
