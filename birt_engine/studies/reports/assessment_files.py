"""An evaluation as files: JSON, CSV and figures."""

import io
import json

import numpy as np
from matplotlib import rcParams
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from birt_engine.runs.assessment import Assessment
from birt_engine.studies.reports.plot_style import figure_style, plot_text
from birt_engine.studies.reports.records import csv_text

_INCHES_FOR_A_CLASS = 0.14
_MOST_LABELLED = 200
_MOST_PIXELS = 3400  # along a side, which still gives 200 names 110 dots an inch


def evaluation_files(assessment: Assessment) -> dict[str, bytes]:
    images = [
        {
            "file": v.file,
            "true": v.truth,
            "predicted": v.predicted,
            "confidence": v.confidence,
            "unknown": v.unknown,
        }
        for v in assessment.verdicts
    ]
    classes = [
        {"class": name, "images": len(assessment.by_class[name]), "accuracy": accuracy}
        for name, accuracy in assessment.class_accuracy.items()
    ]
    files = {
        "evaluation.json": json.dumps(assessment.figures(), indent=2, allow_nan=False).encode(),
        "images.csv": csv_text(images).encode(),
        "classes.csv": csv_text(classes).encode(),
    }
    drawings = {"confusion": _confusion, "calibration": _calibration}
    drawings |= {"corruptions": _corruptions} if assessment.corruptions else {}
    with figure_style():
        for name, draw in drawings.items():
            figure = draw(assessment)
            dots = min(rcParams["savefig.dpi"], _MOST_PIXELS / figure.get_figheight())
            figure.savefig(picture := io.BytesIO(), format="png", dpi=dots)
            files[f"{name}.png"] = picture.getvalue()
    return files


def _confusion(assessment: Assessment) -> Figure:
    names, confusion = assessment.class_names, assessment.confusion
    counts = np.array([[confusion.get(true, {}).get(name, 0) for name in names] for true in names])
    side = 3 + _INCHES_FOR_A_CLASS * min(len(names), _MOST_LABELLED)
    figure = Figure(figsize=(side + 1, side))
    axes = figure.subplots()
    shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)
    # imshow would resample the matrix to the picture's size in floats, which takes a gigabyte.
    edges = np.arange(len(names) + 1) - 0.5
    picture = axes.pcolormesh(edges, edges, shares, cmap="Blues", norm=PowerNorm(0.5, 0, 100))
    axes.set(aspect="equal", ylim=(edges[-1], edges[0]))
    figure.colorbar(picture, label="% of the true class's images", shrink=0.5)
    if len(names) <= _MOST_LABELLED:
        labels = [plot_text(name, 40, max_lines=1) for name in names]
        axes.set_xticks(range(len(names)), labels, rotation=90, fontsize=7)
        axes.set_yticks(range(len(names)), labels, fontsize=7)
    axes.set(xlabel="Predicted", ylabel="True", title=f"Accuracy {assessment.accuracy:.2f}%")
    return figure


def _calibration(assessment: Assessment) -> Figure:
    figure, bins = Figure(figsize=(3.6, 3.6)), assessment.calibration
    axes = figure.subplots()
    axes.plot([0, 100], [0, 100], color="0.7", linewidth=1)
    areas = [10 + 300 * each.images / len(assessment.counted) for each in bins]
    axes.scatter(
        [b.confidence for b in bins], [b.accuracy for b in bins], areas, clip_on=False, zorder=2
    )
    title = f"Calibration error {assessment.calibration_error:.2f} points; area shows images"
    axes.set(xlabel="Confidence (%)", ylabel="Accuracy (%)", xlim=(0, 100), ylim=(0, 100))
    axes.set_title(title, pad=14)
    return figure


def _corruptions(assessment: Assessment) -> Figure:
    figure = Figure(figsize=(5, 3))
    axes = figure.subplots()
    bars = axes.barh(list(assessment.corruptions), list(assessment.corruptions.values()))
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.set(xlabel="Accuracy (%)", xlim=(0, 100))
    axes.invert_yaxis()
    return figure
