"""Telling from its accuracies that a run did not learn a task."""

from collections.abc import Iterator, Sequence

from birt_engine.config.presets.preset import Preset
from birt_engine.runs.events import Evaluated

_LEAST_GAIN = 0.1  # of the way from guessing to 100%
_FEWEST_IMAGES = 10  # fewer could all be wrong by chance


def unlearnt_warnings(
    preset: Preset, tasks: Sequence[Sequence[str]], evaluations: Sequence[Evaluated]
) -> Iterator[str]:
    """`tasks` holds each task's class names."""
    seen: set[str] = set()
    failed = []
    for task, (names, evaluation) in enumerate(zip(tasks, evaluations, strict=False)):
        seen.update(names)
        guessing = 100 / len(seen)
        images = sum(evaluation.confusion[task])
        accuracy = 100 * evaluation.correct[task] / images
        if images >= _FEWEST_IMAGES and accuracy < guessing + _LEAST_GAIN * (100 - guessing):
            failed.append(f"task {task + 1} ({accuracy:.0f}%)")
    if failed:
        yield (
            f"Not learnt, as it scored little better than guessing just after its training: "
            f"{', '.join(failed)}. Try {', or '.join(_remedies(preset))}."
        )


def _remedies(preset: Preset) -> Iterator[str]:
    if not preset.traits.takes_gradients:
        yield "more images, or better features by model.filters or model.pretrained"
        return
    yield "more steps by training.min_steps or training.epochs"
    if preset.loss.old_class_margin:
        yield "a lower loss.old_class_margin"
    if preset.headline_model == "semantic":
        yield "a lower consolidation.decay"
    yield "another training.learning_rate"
