"""`birt-tui predict` and `birt-tui explain`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import birt_engine
from birt_engine import InputError
from birt_engine.common import printable
from birt_engine.studies import reports
from birt_tui.commands.options import (
    CsvOption,
    DeviceOption,
    JsonOption,
    ModelArgument,
    RunArgument,
    SetOption,
    finished_run,
    read_overrides,
    refuse_two_formats,
)
from birt_tui.console.output import show, show_json, show_text, tell

if TYPE_CHECKING:
    from birt_engine.inference import Explanation, Prediction

ImagesArgument = Annotated[
    list[Path], typer.Argument(metavar="IMAGE...", help="Image files, folders or archives.")
]


def predict(
    run: RunArgument,
    images: ImagesArgument,
    top: Annotated[int, typer.Option(min=1, help="Classes in the table; JSON has all.")] = 3,
    assignments: SetOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Name the class of each image, with a model or a finished run."""
    from birt_tui.console.activity import showing_activity

    refuse_two_formats(as_json, as_csv)
    opened, overrides = finished_run(run), read_overrides(assignments)
    with listing_unreadable() as note:
        with showing_activity() as progress:
            predictions = birt_engine.predict(
                opened,
                images,
                overrides=overrides,
                device=device,
                on_unreadable=note,
                progress=progress,
            )
        if as_json:
            show_json([p.as_json() | {"probabilities": p.probabilities} for p in predictions])
        elif as_csv:
            show_text(reports.csv_text([each.as_json() for each in predictions]))
        else:
            _show_predictions(predictions, top)


def explain(
    model: ModelArgument,
    images: ImagesArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Draw each explanation as a PNG there.")
    ] = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show where in each image the model sees its class, and the most similar photos it learnt."""
    from birt_tui.console.activity import showing_activity

    run = finished_run(model)
    with listing_unreadable() as note:
        with showing_activity() as progress:
            explanations = birt_engine.explain(
                run, images, out=out, device=device, on_unreadable=note, progress=progress
            )
        if as_json:
            show_json([each.as_json() for each in explanations])
        else:
            _show_explanations(explanations)
        if out:
            tell(f"Drew them in {out}.")
        elif not as_json:
            tell("To see each map over its photo, add --out FOLDER.")


@contextmanager
def listing_unreadable() -> Iterator[Callable[[str, str], None]]:
    """Files that cannot be read are an error only once all the others have their answers."""
    faults: list[str] = []
    yield lambda file, reason: faults.append(printable(f"- {file}: {reason}"))
    if faults:
        raise InputError("Cannot read these images", "\n".join(faults))


def _show_predictions(predictions: list["Prediction"], top: int) -> None:
    from birt_tui.console.tables import table

    rows = []
    for each in predictions:
        ranked = [f"{name} {p:.1%}" for name, p in islice(each.probabilities.items(), top)]
        if each.unknown:
            ranked.insert(0, "unknown")
        elif each.doubtful:
            ranked[0] += " (doubtful)"
        rows.append([each.path, ranked[0], ", ".join(ranked[1:])])
    show(table(["Image", "Class", "Next likeliest"], rows, text_columns=3))


def _show_explanations(explanations: list["Explanation"]) -> None:
    from birt_tui.console.tables import facts

    def lines(each: "Explanation") -> Iterator[tuple[str, str]]:
        across, down = each.peak
        yield "Image", each.path
        yield "Class", each.describe()
        yield "Seen most", f"{across:.0%} from the left, and {down:.0%} from the top"
        for similar in each.similar:
            yield "Similar", f"{similar.similarity:.2f} {similar.class_name}: {similar.path}"

    show(*(facts(lines(each)) for each in explanations))
