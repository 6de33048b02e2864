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
    yield table(*assessment.class_table(), "Classes, the worst first")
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
    yield facts([*assessment.headline(), *(("Warning", each) for each in assessment.warnings)])
