"""`birt-tui predict`."""

from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import birt_engine
from birt_engine import InputError
from birt_engine.common import printable
from birt_engine.studies import reports
from birt_tui.commands.options import CsvOption, JsonOption, RunArgument, finished_run
from birt_tui.console.output import show, show_json, show_text

if TYPE_CHECKING:
    from birt_engine.inference import Prediction


def predict(
    run: RunArgument,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Files or folders.")],
    top: Annotated[int, typer.Option(min=1, help="Classes in the table; JSON has all.")] = 3,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Name the class of each image, with a finished run's model."""
    from birt_tui.console.activity import showing_activity

    if as_json and as_csv:
        raise InputError("Two formats", "Choose --json or --csv.")
    opened = finished_run(run)
    faults: list[str] = []
    with showing_activity() as progress:
        predictions = birt_engine.predict(
            opened,
            images,
            on_unreadable=lambda *fault: faults.append(printable("- {}: {}".format(*fault))),
            progress=progress,
        )
    (_show_json if as_json else _show_csv if as_csv else partial(_show_table, top))(predictions)
    if faults:
        raise InputError("Cannot read these images", "\n".join(faults))


def _record(prediction: "Prediction") -> dict[str, object]:
    best, probability = next(iter(prediction.probabilities.items()))
    return {
        "path": prediction.path,
        "class": best,
        "probability": probability,
        "unknown": prediction.unknown,
    }


def _show_json(predictions: list["Prediction"]) -> None:
    show_json([_record(each) | {"probabilities": each.probabilities} for each in predictions])


def _show_csv(predictions: list["Prediction"]) -> None:
    show_text(reports.csv_text(list(map(_record, predictions))))


def _show_table(top: int, predictions: list["Prediction"]) -> None:
    from birt_tui.console.tables import table

    rows = []
    for each in predictions:
        ranked = [f"{name} {p:.1%}" for name, p in islice(each.probabilities.items(), top)]
        best, *others = ["unknown", *ranked] if each.unknown else ranked
        rows.append([each.path, best, ", ".join(others)])
    show(table(["Image", "Class", "Next likeliest"], rows, text_columns=3))
