"""The public functions that use a finished run. Each imports torch on its first call."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress, no_progress
from birt_engine.inference.sorting.sorted_photo import SortedPhoto
from birt_engine.runs.assessment import Assessment
from birt_engine.runs.lookup import RunReference, as_finished_run

if TYPE_CHECKING:
    from starlette.applications import Starlette

    from birt_engine.inference.prediction_tuple import Prediction
    from birt_engine.inference.predictor import Predictor
    from birt_engine.training.learner.saved_model import TrainedModel


def load_model(run: RunReference) -> "TrainedModel":
    """A finished run's headline model: an `nn.Module` on the CPU, in evaluation mode."""
    run = as_finished_run(run)
    from birt_engine.training.learner.saved_model import load_trained_model

    return load_trained_model(run)


def load_predictor(run: RunReference) -> "Predictor":
    """A model that stays loaded. Its `predict` takes paths, bytes or PIL images, in any thread."""
    run = as_finished_run(run)
    from birt_engine.inference.predictor import Predictor

    return Predictor(run)


def serving_app(
    model: RunReference,
    *,
    token: str | None = None,
    keep_doubtful: str | Path | None = None,
    keep_mb: float = 1000,
) -> "Starlette":
    """The ASGI application of `birt-tui serve`. Given a model's name, it follows its versions."""
    run = as_finished_run(model)
    from birt_engine.inference.serving.app import build_app
    from birt_engine.inference.serving.doubtful import DoubtfulPhotos

    doubtful = DoubtfulPhotos(Path(keep_doubtful), 1e6 * keep_mb) if keep_doubtful else None
    return build_app(run, str(model) == run.record.model, token, doubtful)


def predict(
    run: RunReference,
    paths: str | Path | Sequence[str | Path],
    *,
    on_unreadable: Callable[[str, str], object] | None = None,
    progress: Progress = no_progress,
) -> list["Prediction"]:
    """Class probabilities for image files, and for the images under folders.

    With `on_unreadable`, a bad file is passed to it with the reason, and the others are answered.
    """
    predictor = load_predictor(run)
    from birt_engine.inference.prediction import predict_files

    listed = [paths] if isinstance(paths, str | Path) else paths
    return predict_files(predictor, listed, on_unreadable, progress)


def sort(
    model: RunReference,
    folder: str | Path,
    *,
    out: str | Path | None = None,
    on_unreadable: Callable[[str, str], object] | None = None,
    progress: Progress = no_progress,
) -> list[SortedPhoto]:
    """An answer for every photo under the folder, the most worth labelling first.

    With `out`, a new or an empty folder, they are also copied there by class.
    """
    from birt_engine.inference.sorting.copying import check_destination, copy_sorted

    run, destination = as_finished_run(model), out and check_destination(out)
    from birt_engine.inference.sorting.folder import photos_under, sort_files

    photos = sort_files(run, photos_under(folder, progress), on_unreadable, progress)
    if destination:
        copy_sorted(photos, run.finished().class_names, destination, progress)
    return photos


def evaluate(
    run: RunReference,
    path: str | Path | None = None,
    *,
    corruptions: bool = False,
    overrides: Mapping[str, Any] | None = None,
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

    return assess(run, path, overrides or {}, corruptions, progress)


def export_onnx(run: RunReference, folder: str | Path) -> Path:
    """Write the headline model as `model.onnx` in that folder, and give its path."""
    model = load_model(run)
    from birt_engine.inference.onnx_export import write_onnx

    return write_onnx(model, Path(folder))


def attention_maps(run: RunReference, image: str | Path) -> dict[str, list[list[float]]]:
    """For each of the run's models, the class token's attention to each patch. It sums to 1."""
    from birt_engine.inference.attention import attention_of

    return attention_of(as_finished_run(run), image)
