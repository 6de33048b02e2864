"""What a report measures in each run, and how it sums that up over seeds."""

from collections.abc import Iterable, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.common.text import format_percent, printable
from birt_engine.runs.metrics import Metrics
from birt_engine.runs.summary import RunSummary, headline_variant

BEFORE_FINETUNE = "_before_finetune"
OWN = "metrics."  # before the name of a metric that a method logs itself
_OF_EACH_STAGE = {
    "last_accuracy": "Last",
    "average_accuracy": "Average",
    "forgetting": "Forgetting",
    "backward_transfer": "Transfer",
    "task_incremental_accuracy": "Task-IL",
    "task_mean_accuracy": "Task mean",
}
_OF_THE_RUN = {"balanced_accuracy": "Balanced", "anytime_accuracy": "Anytime"}
HEADINGS = {
    key + suffix: heading + qualifier
    for key, heading in _OF_EACH_STAGE.items()
    for suffix, qualifier in ((BEFORE_FINETUNE, " before FT"), ("", ""))
} | _OF_THE_RUN
_MEANINGS = {
    "last_accuracy": "the accuracy on all classes after the last task",
    "average_accuracy": "the mean of the accuracies after each task",
    "forgetting": "how far old tasks fell from their best; less is better",
    "backward_transfer": "how old tasks changed since they were learnt",
    "task_incremental_accuracy": "the last accuracy when each image's task is given",
    "task_mean_accuracy": "the mean of the tasks' last accuracies",
    "balanced_accuracy": "the mean of the classes' last accuracies",
    "anytime_accuracy": "the mean of the accuracies taken while training",
}
DEFAULT_MEASURES = (
    "last_accuracy_before_finetune",
    "last_accuracy",
    "average_accuracy",
    "forgetting",
)


class Estimate(NamedTuple):
    mean: float
    std: float | None  # the sample's, dividing by n − 1; one run has none


def estimate(values: Sequence[float]) -> Estimate | None:
    if not values:
        return None
    return Estimate(fmean(values), stdev(values) if len(values) > 1 else None)


def _metrics_of(summary: RunSummary, before_finetune: bool = False) -> Metrics:
    """Of a finished run's headline model."""
    preset = summary.preset
    return summary.variants[
        preset.headline_model if before_finetune else headline_variant(preset).key
    ]


def measure(summary: RunSummary, key: str) -> float | None:
    if key.startswith(OWN):
        return summary.metrics.get(key.removeprefix(OWN))
    holder = summary if key in _OF_THE_RUN else _metrics_of(summary, key.endswith(BEFORE_FINETUNE))
    value: float | None = getattr(holder, key.removesuffix(BEFORE_FINETUNE))
    return value


def own_measures(summaries: Iterable[RunSummary]) -> list[str]:
    return list(dict.fromkeys(OWN + name for summary in summaries for name in summary.metrics))


def default_measures(summaries: Sequence[RunSummary]) -> list[str]:
    """The usual columns, and those that only some protocols and methods give."""
    is_anytime = any(summary.anytime_accuracy is not None for summary in summaries)
    return [
        *DEFAULT_MEASURES,
        *(["anytime_accuracy"] if is_anytime else []),
        *own_measures(summaries),
    ]


def parse_measures(text: str, summaries: Sequence[RunSummary]) -> list[str]:
    """A method's own metric needs its prefix only where a built-in one has the same name."""
    own = own_measures(summaries)
    known = {key.removeprefix(OWN): key for key in own} | {key: key for key in [*own, *HEADINGS]}
    names = [name.strip() for name in text.split(",")]
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"No metric {unknown[0]}",
            f"Choose among {', '.join(_OF_EACH_STAGE)}, which may end in {BEFORE_FINETUNE}, "
            f"and {', '.join([*_OF_THE_RUN, *own])}.",
        )
    return [known[name] for name in names]


def is_less_better(key: str) -> bool:
    return key.startswith("forgetting")


def heading(key: str) -> str:
    return HEADINGS.get(key) or printable(key.removeprefix(OWN))


def meaning(key: str) -> str:
    what = _MEANINGS.get(key.removesuffix(BEFORE_FINETUNE), "the method's own metric")
    if key.endswith(BEFORE_FINETUNE):
        what += ", before fine-tuning"
    return f"{heading(key)} is {what}"


def format_measure(key: str, value: float | None) -> str:
    """A method's own metric can have any scale, so it gets four significant digits."""
    return f"{value:.4g}" if key.startswith(OWN) and value is not None else format_percent(value)
