"""The jobs that the app runs in its second process. They return plain data, never a tensor."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import birt_engine
from birt_engine import models
from birt_engine.common import Progress, write_files
from birt_engine.inference import Explanation, Prediction, SortedPhoto
from birt_engine.models import ModelImage
from birt_engine.runs import Assessment, Run
from birt_engine.studies import reports

Maps = dict[str, list[list[float]]]  # by model
_LIKELIEST = 3


class Answer(NamedTuple):
    file: str
    prediction: Prediction | None = None  # with only the likeliest classes
    fault: str = ""  # why it could not be read


class Listing(NamedTuple):
    photos: list[SortedPhoto]
    unreadable: list[str]


def predict(run: Path, paths: list[str], progress: Progress) -> list[Answer]:
    answers, unread = [], []
    for each in birt_engine.predict(
        Run(run),
        paths,
        on_unreadable=lambda file, reason: unread.append(Answer(file, fault=reason)),
        progress=progress,
    ):
        likeliest = dict(islice(each.probabilities.items(), _LIKELIEST))
        answers.append(Answer(each.path, each._replace(probabilities=likeliest)))
    return [*answers, *unread]


def explain(run: Path, file: str, _: Progress) -> Explanation:
    return birt_engine.explain(Run(run), file)[0]


def rank_photos(run: Path, folder: Path | None, progress: Progress) -> Listing:
    """Without a folder, the model's doubtful labels."""
    if folder is None:
        return Listing(models.doubtful_labels(Run(run), progress), [])
    unreadable: list[str] = []
    photos = birt_engine.sort(
        Run(run), folder, on_unreadable=lambda file, _: unreadable.append(file), progress=progress
    )
    return Listing([photo for photo in photos if photo.label is None], unreadable)


def attention(run: Path, file: str, _: Progress) -> Maps:
    return birt_engine.attention_maps(Run(run), file)


def evaluate(
    run: Path, path: Path | None, settings: dict[str, Any], corruptions: bool, progress: Progress
) -> Assessment:
    return birt_engine.evaluate(
        Run(run), path, corruptions=corruptions, overrides=settings, progress=progress
    )


def rank_labels(run: Path, progress: Progress) -> list[ModelImage]:
    return birt_engine.list_images(Run(run), doubtful=True, progress=progress)


def _wrote(folder: Path, names: Iterable[str]) -> str:
    return f"Wrote to {folder}: {', '.join(names)}"


def _write(folder: Path, files: dict[str, bytes]) -> str:
    write_files(folder, files)
    return _wrote(folder, files)


def export_model(run: Path, folder: Path, _: Progress) -> str:
    return _wrote(folder, [birt_engine.export_onnx(Run(run), folder).name])


def export_evaluation(run: Path, assessment: Assessment, folder: Path, _: Progress) -> str:
    return _write(folder, reports.evaluation_files(assessment, Run(run)))


def export_history(run: Path, folder: Path, _: Progress) -> str:
    formats = ["csv", "json", "tensorboard"] if reports.has_tensorboard() else ["csv", "json"]
    return _write(folder, reports.export_files(Run(run), formats))
