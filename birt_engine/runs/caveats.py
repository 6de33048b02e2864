"""What must be said wherever a run's accuracy is shown: in the app, the terminal and reports."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from birt_engine.common.text import format_percent
from birt_engine.config.presets.preset import Preset
from birt_engine.config.schema.data import PROTOCOL_KEYS
from birt_engine.methods.registry import built_in_methods
from birt_engine.runs.summary import RunSummary, headline_variant


class Caveat(NamedTuple):
    mark: str
    meaning: str
    applies: Callable[[Preset, bool], bool]  # to a preset's figure, after fine-tuning or not
    is_warning: bool = True

    def __str__(self) -> str:
        return f"{self.mark} {self.meaning}"

    @property
    def sentence(self) -> str:
        return f"{self.meaning.capitalize()}."


def _carries_forward(preset: Preset) -> bool:
    return preset.finetunes and preset.finetune.carry_forward


def _went_beyond_memory(preset: Preset, finetuned: bool) -> bool:
    return preset.finetune.source == "dataset" and (finetuned or _carries_forward(preset))


CAVEATS = (
    Caveat(
        "v",
        "evaluated on validation",
        lambda preset, _: preset.evaluated_on == "validation",
        is_warning=False,
    ),
    Caveat("*", "fine-tuned on images beyond the memory", _went_beyond_memory),
    Caveat(
        "+",
        "tuned weights were carried forward, so figures before fine-tuning owe to it too",
        lambda preset, _: _carries_forward(preset),
    ),
)


def _tasks_learnt(summary: RunSummary) -> object:
    """Where the order follows the seed, only what all seeds have in common."""
    if summary.preset.data.order_follows_seed:
        return sorted(summary.domains), sorted(map(len, summary.tasks))
    return summary.domains, list(map(sorted, summary.tasks))


_ASPECTS: dict[str, Callable[[RunSummary], object]] = {
    "used other data": lambda summary: summary.data_fingerprint,
    "learnt other tasks": _tasks_learnt,
    "followed other protocols": attrgetter(*(f"preset.data.{key}" for key in PROTOCOL_KEYS)),
    "were evaluated on other splits, test and validation": lambda summary: summary.evaluated_on,
}


def caveats_of(*presets: Preset) -> list[Caveat]:
    """Those that apply to any figure of any of them."""
    return [c for c in CAVEATS if any(c.applies(preset, preset.finetunes) for preset in presets)]


def caveats_of_figure(preset: Preset, finetuned: bool | None = None) -> list[Caveat]:
    """By default, of the headline figure."""
    finetuned = headline_variant(preset).finetuned if finetuned is None else finetuned
    return [caveat for caveat in CAVEATS if caveat.applies(preset, finetuned and preset.finetunes)]


def addition_notes(presets: Iterable[Preset]) -> list[str]:
    """For a table of these presets' runs: a sentence for each addition, with its methods."""
    titles: dict[str, dict[str, None]] = defaultdict(dict)
    for preset in presets:
        method = built_in_methods().get(preset.method)
        for addition in method.additions(preset) if method and method.takes_gradients else []:
            titles[addition][preset.traits.title] = None
    return [f"Added to {', '.join(titles[addition])}: {addition}." for addition in titles]


def marks(caveats: Iterable[Caveat]) -> str:
    return "".join(caveat.mark for caveat in caveats)


def marked_percent(value: float | None, preset: Preset, finetuned: bool | None = None) -> str:
    caveats = [] if value is None else caveats_of_figure(preset, finetuned)
    return format_percent(value) + marks(caveats)


def mismatches(summaries: Sequence[RunSummary]) -> Iterator[tuple[str, list[list[int]]]]:
    """Each reason why these runs do not compare, with their places on each side of it."""
    for difference, aspect in _ASPECTS.items():
        sides: dict[str, list[int]] = {}
        for place, summary in enumerate(summaries):
            sides.setdefault(repr(aspect(summary)), []).append(place)
        if len(sides) > 1:
            yield f"Not comparable, as they {difference}", list(sides.values())
