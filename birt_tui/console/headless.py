"""Training without the app: progress on stderr, the summary on stdout, and an exit status."""

from collections.abc import Callable

from birt_engine import Control, RunSummary
from birt_engine.common import stopping_on_signals
from birt_engine.runs import Run
from birt_engine.studies import queue
from birt_tui.console.output import AFTER_SIGNAL, FAILED_RUN, show, show_json
from birt_tui.console.progress import showing_progress
from birt_tui.console.tables import summary_report

HELD_BACK = 3  # the exit status when a version was made, and not put in use


def train_headless(
    make_run: Callable[[], Run],
    work: Callable[..., RunSummary],
    control: Control,
    as_json: bool,
    device: str | None = None,
) -> int:
    """The run is made only once signals are handled, so that none leaves it queued."""
    with stopping_on_signals(control.stop) as signals:
        run = make_run()
        with queue.in_foreground(run, device), showing_progress(run) as sink:
            summary = work(run, on_event=sink, control=control)
        try:
            if as_json:
                show_json(summary)
            else:
                show(*summary_report(summary, run.reference))
        except (OSError, SystemExit):
            if not signals:  # the signal may have taken the terminal or the pipe's reader too
                raise
    if signals and summary.status == "stopped":
        return AFTER_SIGNAL + signals[0]
    if summary.status in ("failed", "diverged"):
        return FAILED_RUN
    return HELD_BACK if summary.held_back else 0
