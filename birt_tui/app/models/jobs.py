"""The jobs that the app runs in its second process. They return plain data, never a tensor."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import birt_engine
from birt_engine.common import Progress
from birt_engine.models import ModelImage
from birt_engine.runs import Assessment, Run
from birt_engine.studies import reports

Maps = dict[str, list[list[float]]]  # by model
_LIKELIEST = 3


class Answer(NamedTuple):
    file: str
    likeliest: list[tuple[str, float]]
    unknown: bool | None = None
    fault: str = ""  # why it could not be read


def predict(run: Path, paths: list[str], progress: Progress) -> list[Answer]:
    unread = []
    predictions = birt_engine.predict(
        Run(run),
        paths,
        on_unreadable=lambda file, reason: unread.append(Answer(file, [], fault=reason)),
        progress=progress,
    )
    answers = (
        Answer(each.path, list(islice(each.probabilities.items(), _LIKELIEST)), each.unknown)
        for each in predictions
    )
    return [*answers, *unread]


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
    reports.write_files(folder, files)
    return _wrote(folder, files)


def export_model(run: Path, folder: Path, _: Progress) -> str:
    return _wrote(folder, [birt_engine.export_onnx(Run(run), folder).name])


def export_evaluation(assessment: Assessment, folder: Path, _: Progress) -> str:
    return _write(folder, reports.evaluation_files(assessment))


def export_history(run: Path, folder: Path, _: Progress) -> str:
    formats = ["csv", "json", *["tensorboard"] * reports.has_tensorboard()]
    return _write(folder, reports.export_files(Run(run), formats))


def export_report(runs: list[Path], folder: Path, _: Progress) -> str:
    report = reports.report_by_settings(reports.select(map(str, runs)))
    measures = reports.default_measures(report.summaries)
    files = reports.report_files(report, measures, ["png", "svg", "pdf"])
    return _write(folder, files)
