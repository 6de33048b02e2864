"""The public functions that use a finished run. Each imports torch on its first call."""

import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress, no_progress
from birt_engine.common.text import printable
from birt_engine.inference.prediction import Explanation, OnUnreadable, Prediction, SortedPhoto
from birt_engine.runs.assessment import Assessment
from birt_engine.runs.folder import Run
from birt_engine.runs.lookup import RunReference, as_finished_run

if TYPE_CHECKING:
    from starlette.applications import Starlette

    from birt_engine.inference.predictor import Predictor
    from birt_engine.training.learner.saved_model import TrainedModel

Paths = str | Path | Iterable[str | Path]
Overrides = Mapping[str, Any] | None  # the `data` keys that say how to read a path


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
    overrides: Overrides = None,
    device: str | None = None,
    on_unreadable: OnUnreadable | None = None,
    progress: Progress = no_progress,
) -> list[Prediction]:
    """Class probabilities for image files, and for the images in folders and archives.

    With `on_unreadable`, a bad file is passed to it with the reason, and the others are answered.
    """
    run = as_finished_run(run)
    files = _image_files(run, paths, overrides, on_unreadable, progress)
    with _predictor(run, device) as predictor:
        return predictor.predict_files(files, on_unreadable, progress)


def explain(
    run: RunReference,
    paths: Paths,
    *,
    out: str | Path | None = None,
    overrides: Overrides = None,
    device: str | None = None,
    on_unreadable: OnUnreadable | None = None,
    progress: Progress = no_progress,
) -> list[Explanation]:
    """For each image, where the model sees its class, and the most similar photos that it learnt.

    With `out`, each explanation is also drawn as a PNG file in that folder.
    """
    run = as_finished_run(run)
    files = _image_files(run, paths, overrides, on_unreadable, progress)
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
    overrides: Overrides = None,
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
    files = _image_files(run, path, overrides, on_unreadable, progress)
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
    overrides: Overrides = None,
    device: str | None = None,
    progress: Progress = no_progress,
) -> Assessment:
    """On the labelled images at `path`, or on the run's own held-out ones."""
    run = as_finished_run(run)
    run.finished()
    _check_overrides(overrides, path is not None)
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


def _check_overrides(overrides: Overrides, has_path: bool = True) -> None:
    if unused := [key for key in overrides or {} if not has_path or key.split(".")[0] != "data"]:
        message = "Only keys under data apply, and only with a path: they say how to read it."
        raise InputError(f"There is no use for {unused[0]} here", message)


def _image_files(
    run: Run,
    paths: Paths,
    overrides: Overrides,
    on_unreadable: OnUnreadable | None,
    progress: Progress,
) -> list[str]:
    """As the survey finds them. Each name begins with its path as that was given."""
    from birt_engine.config.presets.other_images import for_other_images
    from birt_engine.data.layouts.survey import survey_images

    run.finished()
    _check_overrides(overrides)
    listed = map(os.path.expanduser, [paths] if isinstance(paths, str | Path) else paths)
    files, faults, data_for = [], [], {}
    for path in listed:
        # The run's own data.exclude holds only at the path that it was trained on.
        if (is_own := os.path.abspath(path) == run.preset.data.path) not in data_for:
            data_for[is_own] = for_other_images(run.preset, path, overrides or {}).data
        survey = survey_images(path, data_for[is_own], progress)
        files += [
            path.rstrip(os.sep) + file.removeprefix(survey.path.rstrip(os.sep))
            for file in survey.files
        ]
        faults += [f"{path}: {fault}" for fault in survey.faults]
        if on_unreadable and survey.files and survey.faults:  # such as a locked subfolder
            on_unreadable(path, "; ".join(survey.faults))
    if not files:
        raise InputError("No images", printable("; ".join(faults)) or "Give a file or a folder.")
    return files
