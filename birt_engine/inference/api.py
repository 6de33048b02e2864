"""The public functions that use a finished run. Each imports torch on its first call."""

import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress, no_progress
from birt_engine.inference.prediction import Explanation, OnUnreadable, Prediction, SortedPhoto
from birt_engine.runs.assessment import Assessment
from birt_engine.runs.folder import Run
from birt_engine.runs.lookup import RunReference, as_finished_run

if TYPE_CHECKING:
    from starlette.applications import Starlette

    from birt_engine.inference.predictor import Predictor
    from birt_engine.training.learner.saved_model import TrainedModel

Paths = str | Path | Iterable[str | Path]


def load_model(run: RunReference) -> "TrainedModel":
    """A finished run's headline model: an `nn.Module` on the CPU, in evaluation mode."""
    run = as_finished_run(run)
    from birt_engine.training.learner.saved_model import load_saved_model

    return load_saved_model(run, *run.finished())


def load_predictor(run: RunReference, *, device: str | None = None) -> "Predictor":
    """A model that stays loaded. Its `predict` takes paths, bytes, PIL images or NumPy arrays."""
    run = as_finished_run(run)
    from birt_engine.inference.predictor import Predictor

    return Predictor(run, device)


def serving_app(
    model: RunReference,
    *,
    token: str | None = None,
    keep_doubtful: str | Path | None = None,
    keep_mb: float = 1000,
    device: str | None = None,
) -> "Starlette":
    """The ASGI application of `birt-tui serve`. Given a model's name, it follows its versions."""
    run = as_finished_run(model)
    from birt_engine.inference.serving.app import build_app
    from birt_engine.inference.serving.doubtful import DoubtfulPhotos
    from birt_engine.inference.serving.live_model import LiveModel

    doubtful = DoubtfulPhotos(Path(keep_doubtful), 1e6 * keep_mb) if keep_doubtful else None
    return build_app(LiveModel(run, str(model) == run.record.model, device), token, doubtful)


def predict(
    run: RunReference,
    paths: Paths,
    *,
    device: str | None = None,
    on_unreadable: OnUnreadable | None = None,
    progress: Progress = no_progress,
) -> list[Prediction]:
    """Class probabilities for image files, and for the images in folders and archives.

    With `on_unreadable`, a bad file is passed to it with the reason, and the others are answered.
    """
    run = as_finished_run(run)
    files = _image_files(run, paths, progress)
    with _predictor(run, device) as predictor:
        return predictor.predict_files(files, on_unreadable, progress)


def explain(
    run: RunReference,
    paths: Paths,
    *,
    out: str | Path | None = None,
    device: str | None = None,
    on_unreadable: OnUnreadable | None = None,
    progress: Progress = no_progress,
) -> list[Explanation]:
    """For each image, where the model sees its class, and the most similar photos that it learnt.

    With `out`, each explanation is also drawn as a PNG file in that folder.
    """
    run = as_finished_run(run)
    files = _image_files(run, paths, progress)
    from birt_engine.inference.explanation import explain_files
    from birt_engine.inference.overlay import write_explanations

    with _predictor(run, device) as predictor:
        explanations = explain_files(predictor, files, on_unreadable, progress)
    if out:
        write_explanations(explanations, Path(out).expanduser(), progress)
    return explanations


def sort(
    model: RunReference,
    folder: str | Path,
    *,
    out: str | Path | None = None,
    device: str | None = None,
    on_unreadable: OnUnreadable | None = None,
    progress: Progress = no_progress,
) -> list[SortedPhoto]:
    """An answer for every photo in a folder or an archive, the most worth labelling first.

    With `out`, a new or an empty folder, they are also copied there by class.
    """
    from birt_engine.inference.sorting.copying import check_destination, copy_sorted

    run, destination = as_finished_run(model), out and check_destination(out)
    if not os.path.exists(path := os.path.abspath(os.path.expanduser(folder))):
        raise InputError(f"{path} is not a folder", "Give the folder that holds the photos.")
    files = _image_files(run, path, progress)
    from birt_engine.inference.sorting.folder import sort_files

    with _predictor(run, device) as predictor:
        photos = sort_files(predictor, files, on_unreadable, progress)
    if destination:
        copy_sorted(photos, run.finished().class_names, destination, progress)
    return photos


def evaluate(
    run: RunReference,
    path: str | Path | None = None,
    *,
    corruptions: bool = False,
    overrides: Mapping[str, Any] | None = None,
    device: str | None = None,
    progress: Progress = no_progress,
) -> Assessment:
    """On the labelled images at `path`, or on the run's own held-out ones.

    `overrides` are the `data` keys that say how to read `path`.
    """
    run = as_finished_run(run)
    run.finished()
    if unused := [key for key in overrides or {} if path is None or key.split(".")[0] != "data"]:
        message = "Only keys under data apply, and only with a path: they say how to read it."
        raise InputError(f"Evaluating has no use for {unused[0]}", message)
    if path is None and not corruptions and (stored := run.evaluation()):
        return stored
    from birt_engine.inference.evaluation import assess

    with _predictor(run, device) as predictor:
        return assess(predictor, path, overrides or {}, corruptions, progress)


def export_onnx(run: RunReference, folder: str | Path, *, photo_features: bool = False) -> Path:
    """Write the headline model as `model.onnx` in that folder, and give its path.

    With `photo_features`, the file holds a vector for each training photo, as the model does.
    """
    run = as_finished_run(run)
    from birt_engine.inference.onnx_export import write_onnx

    return write_onnx(run, Path(folder), photo_features)


def attention_maps(run: RunReference, image: str | Path) -> dict[str, list[list[float]]]:
    """For each of the run's models, the class token's attention to each patch. It sums to 1."""
    from birt_engine.inference.explanation import attention_of

    return attention_of(as_finished_run(run), image)


def _predictor(run: Run, device: str | None) -> "AbstractContextManager[Predictor]":
    from birt_engine.inference.predictor import open_predictor

    return open_predictor(run, device)


def _image_files(run: Run, paths: Paths, progress: Progress) -> list[str]:
    from birt_engine.data.layouts.listing import images_under

    run.finished()
    listed = [paths] if isinstance(paths, str | Path) else list(paths)
    files = [f for p in listed for f in (images_under(p) if os.path.isdir(p) else [str(p)])]
    if not files:
        raise InputError("No images", f"There are none in {', '.join(map(str, listed))}.")
    return files
