"""An evaluation as files: one page to send on, JSON, CSV and figures."""

import io
import json
import os
from collections.abc import Iterator, Mapping
from xml.etree.ElementTree import Element

import numpy as np
from matplotlib import rcParams
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from birt_engine.common.page import PAGE_FILE, element, gallery, html_page, picture, table, warning
from birt_engine.common.text import counted, format_percent
from birt_engine.inference.sorting.contact_sheet import thumbnail
from birt_engine.models.catalogue import model_log
from birt_engine.runs.assessment import Assessment
from birt_engine.runs.caveats import caveats_of_figure
from birt_engine.runs.folder import Run
from birt_engine.studies.reports.plot_style import figure_style, plot_text
from birt_engine.studies.reports.records import csv_text

_INCHES_FOR_A_CLASS = 0.14
_MOST_LABELLED = 200
_MOST_PIXELS = 3400  # along a side, which still gives 200 names 110 dots an inch
_MOST_CONFUSIONS, _PHOTOS_OF_A_CONFUSION = 8, 6  # on the page
_CLASS_COLUMNS = (
    "Recall is the share of a class's images that got that class. Precision is the share of the "
    "answers with that class that were right. A doubtful answer is one for a person to check, and "
    "an unknown image is like no class. All are percentages."
)
_PLOT_CAPTIONS = {
    "confusion": "The answers for each class.",
    "calibration": "Dots on the line mean that the probabilities can be taken at face value.",
    "corruptions": "Accuracy with a worse camera.",
}


def evaluation_files(assessment: Assessment, run: Run | None = None) -> dict[str, bytes]:
    """With the `run` that was evaluated, the page names it and lists its model's versions."""
    images = [
        {
            "file": v.file,
            "true": v.truth,
            "predicted": v.predicted,
            "confidence": v.confidence,
            "unknown": v.unknown,
            "doubtful": assessment.is_doubtful(v),
        }
        for v in assessment.verdicts
    ]
    classes = [
        {"class": c.name, "images": c.images, "accuracy": c.recall}
        | {"precision": c.precision, "doubtful": c.doubtful, "unknown": c.unknown}
        for c in assessment.class_figures
    ]
    plots = dict(_plots(assessment))
    title = f"Evaluation of {run.record.name}" if run else "Evaluation"
    return {
        PAGE_FILE: html_page(title, _page(assessment, run, plots)),
        "evaluation.json": json.dumps(assessment.figures(), indent=2, allow_nan=False).encode(),
        "images.csv": csv_text(images).encode(),
        "classes.csv": csv_text(classes).encode(),
        **{f"{name}.png": png for name, png in plots.items()},
    }


def _page(assessment: Assessment, run: Run | None, plots: Mapping[str, bytes]) -> Iterator[Element]:
    yield table(["Figure", "Value"], assessment.headline(), text_columns=2)
    caveats = [str(c) for c in caveats_of_figure(run.preset) if c.is_warning] if run else []
    yield from map(warning, [*assessment.warnings, *caveats])
    yield element("h2", "Classes, the worst first")
    yield table(*assessment.class_table(), _CLASS_COLUMNS)
    yield from _confusions(assessment)
    yield element("h2", "Plots")
    for name, png in plots.items():
        is_large = name == "confusion" and len(assessment.class_names) > 20
        yield picture(png, _PLOT_CAPTIONS[name], width=None if is_large else 480)
    if run and (model := run.listing_model()):
        yield element("h2", "The model's versions")
        yield _versions(model.name)


def _confusions(assessment: Assessment) -> Iterator[Element]:
    confusions = assessment.confusions
    yield element("h2", "Confusions, the commonest first")
    for truth, predicted, verdicts in confusions[:_MOST_CONFUSIONS]:
        yield element("h3", f"{truth} taken for {predicted}: {counted(len(verdicts), 'image')}")
        yield gallery(
            thumbnail(v.file, f"{v.confidence:.0%} · {os.path.basename(v.file)}")
            for v in verdicts[:_PHOTOS_OF_A_CONFUSION]
            if v.file
        )
    if not confusions:
        yield element("p", "Every image got its own class.")
    elif rarer := confusions[_MOST_CONFUSIONS:]:
        yield element("p", f"evaluation.json lists {counted(len(rarer), 'rarer confusion')} too.")


def _versions(model: str) -> Element:
    rows = [
        [
            f"{each.version} (in use)" if each.in_use else str(each.version),
            f"{each.created.astimezone():%Y-%m-%d %H:%M}",
            each.change,
            f"{each.scored_images:,} ({each.scored_on})" if each.scored_on else "–",
            format_percent(each.accuracy),
        ]
        for each in model_log(model)
    ]
    caption = "Each version was scored when it was made, on the photos that it had then."
    return table(["Version", "Made", "Change", "Photos scored", "Accuracy"], rows, caption, 3)


def _plots(assessment: Assessment) -> Iterator[tuple[str, bytes]]:
    drawings = {"confusion": _confusion, "calibration": _calibration}
    drawings |= {"corruptions": _corruptions} if assessment.corruptions else {}
    with figure_style():
        for name, draw in drawings.items():
            figure = draw(assessment)
            dots = min(rcParams["savefig.dpi"], _MOST_PIXELS / figure.get_figheight())
            figure.savefig(png := io.BytesIO(), format="png", dpi=dots)
            yield name, png.getvalue()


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
