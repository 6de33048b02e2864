"""The question on quitting: whether the work goes on, and what would be lost."""

from birt_engine.common import counted
from birt_engine.runs import Run
from birt_tui.app.widgets.dialogs import Question


class _HarmlessQuestion(Question):
    AUTO_FOCUS = "Button"  # so that Enter gives the first answer


def quit_question(runs: list[Run], losses: list[str]) -> Question | None:
    """Its answer is `y` to quit, or `s` to stop the runs and quit."""
    if not runs:
        return Question("Quit birt-tui?", losses, {"y": "Quit"}) if losses else None
    work = runs[0].record.name if len(runs) == 1 else f"Your {counted(len(runs), 'run')}"
    facts = [f"{work} can go on without the app, and with the same results.", *losses]
    answers = {"y": "Leave running", "s": "Stop and quit"}
    return (Question if losses else _HarmlessQuestion)("Quit birt-tui?", facts, answers)
