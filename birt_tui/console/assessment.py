"""An evaluation as terminal tables."""

from collections.abc import Iterator

from rich.console import RenderableType

from birt_engine.common import format_percent
from birt_engine.runs import Assessment
from birt_tui.console.tables import facts, table

_CONFUSIONS = 10
_FILES = 3


def assessment_report(assessment: Assessment) -> Iterator[RenderableType]:
    """The headline comes last, where a long table of classes leaves it on the screen."""
    worst_first = sorted(assessment.class_accuracy.items(), key=lambda pair: pair[1])
    rows = [
        [name, len(assessment.by_class[name]), format_percent(value)] for name, value in worst_first
    ]
    yield table(["Class", "Images", "Accuracy"], rows, "Classes, the worst first")
    confusions = []
    for truth, predicted, verdicts in assessment.confusions[:_CONFUSIONS]:
        confusions.append([f"{truth} → {predicted}", len(verdicts)])
        files = [verdict.file for verdict in verdicts if verdict.file]
        confusions += ([f"  {file}", ""] for file in files[:_FILES])
    if confusions:
        yield table(["True → predicted", "Images"], confusions, "The commonest confusions")
    if assessment.corruptions:
        rows = [[kind, format_percent(value)] for kind, value in assessment.corruptions.items()]
        yield table(["Corruption", "Accuracy"], rows)
    yield facts(_headline(assessment))


def _headline(assessment: Assessment) -> Iterator[tuple[str, str]]:
    yield "Images", f"{len(assessment.counted):,}: {assessment.source}"
    yield "Accuracy", f"{assessment.accuracy:.2f}%"
    yield "Balanced", f"{assessment.balanced_accuracy:.2f}%, the mean over classes"
    yield "Calibration", f"confidence is {assessment.calibration_error:.2f} points off the accuracy"
    for of_known, whose in ((True, "these images"), (False, "the images of other classes")):
        if (share := assessment.flagged(of_known)) is not None:
            yield "Called unknown", f"{share:.2f}% of {whose}"
    for warning in assessment.warnings:
        yield "Warning", warning
