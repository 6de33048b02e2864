"""How long a run will take, roughly: its arithmetic, at the pace of the user's earlier runs."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from statistics import median
from typing import NamedTuple

from birt_engine.backbones.pretrained_sizes import PretrainedSizes
from birt_engine.backbones.sizes import (
    count_parameters,
    representation_shape,
    sizes_of,
)
from birt_engine.common.errors import InputError
from birt_engine.common.limits import usable_threads
from birt_engine.config.presets.preset import Preset
from birt_engine.config.schema.data import PICTURE_KEYS
from birt_engine.runs.lookup import newest_runs
from birt_engine.runs.summary import RunSummary
from birt_engine.training.plan import Plan, plan_run
from birt_engine.training.resources import encoding_cost

# These were measured on one core of a 2.6 GHz AMD EPYC.
_SECONDS_PER_OPERATION = 1 / 36e9
_SECONDS_PER_SCORE = 2e-9  # of attention, which is bound by memory
_SECONDS_PER_BLOCK = 8e-4  # that Python spends on a pass, whatever its rows
_LOADING_SECONDS = 5.0  # to import torch, build the model and save it
_SECONDS_PER_FILE = 3e-3  # to decode a small photo
_MOST_USEFUL_CORES = 8
_MUON_PRODUCTS = 30  # operations for each weight and each unit of width
_BACKWARD = 3  # a training pass, in forward passes
_LAST_BLOCK, _LAST_PRETRAINED_BLOCK = 0.3, 0.02  # of a whole one: only the class token goes on
_RUNS_READ, _RUNS_USED = 40, 3
_LEAST_SECONDS = 5  # a shorter run is mostly warming up
_MOST_DOUBLINGS = 3  # of a row's cost, beyond which a run's pace says little


class Forecast(NamedTuple):
    loading_seconds: float
    encoding_seconds: float
    training_seconds: float
    runs: int  # the earlier ones whose pace it takes; with none, it assumes a plain CPU

    @property
    def seconds(self) -> float:
        return self.loading_seconds + self.encoding_seconds + self.training_seconds


class Forecaster:
    """For many runs. It plans each experiment once, however many seeds that has."""

    def __init__(self) -> None:
        self._earlier = paced_runs()
        self._by_experiment: dict[str, Forecast] = {}

    def alone(self, preset: Preset) -> Forecast:
        experiment = experiment_of(preset)
        if experiment not in self._by_experiment:
            self._by_experiment[experiment] = forecast_time(plan_run(preset), self._earlier)
        return self._by_experiment[experiment]

    def in_turn(self, presets: Iterable[Preset]) -> Forecast:
        """The runs load once, and those that share encoded images wait for them once."""
        pairs = [(encoding_of(preset), self.alone(preset)) for preset in presets]
        encodings = {key: each.encoding_seconds for key, each in pairs if each.encoding_seconds}
        return Forecast(
            loading_seconds=max((each.loading_seconds for _, each in pairs), default=0.0),
            encoding_seconds=sum(encodings.values()),
            training_seconds=sum(each.training_seconds for _, each in pairs),
            runs=max((each.runs for _, each in pairs), default=0),
        )


def experiment_of(preset: Preset) -> str:
    """The same for runs that differ only in their name and seed, and so take as long."""
    return preset.model_dump_json(exclude={"name", "seed"})


def encoding_of(preset: Preset) -> str:
    """Runs that agree in this likely share their encoded images, through the cache."""
    images = {"dataset", "path", "train_per_class", "test_per_class", "image_size", *PICTURE_KEYS}
    encoder = {"pretrained", "second_encoder", "encoder_blocks", "encoder_precision", "tokens"}
    return preset.model_dump_json(include={"data": images, "model": encoder})


def paced_runs() -> list[RunSummary]:
    """The latest finished ones, on the hardware of the very latest."""
    summaries = []
    for run in newest_runs(_RUNS_READ):
        with suppress(InputError):
            summaries.append(run.summary())
    finished = [s for s in summaries if s.status == "finished" and s.images_per_second]
    return [summary for summary in finished if summary.hardware == finished[0].hardware]


def forecast_time(plan: Plan, earlier: Sequence[RunSummary]) -> Forecast:
    preset, tasks = plan.preset, len(plan.tasks)
    per_image = _training_seconds(preset, tasks)
    models = len(preset.traits.models) + preset.finetunes + plan.anytime_scores / tasks
    evaluated = models * sum(plan.evaluation_counts) * (tasks + 1) / 2
    herded = preset.has_memory * sum(plan.train_counts)
    seconds = plan.total_images * per_image + (evaluated + herded) * _forward_seconds(preset)
    seconds += (sum(plan.train_counts) + sum(plan.evaluation_counts)) * _filtering_seconds(preset)

    def unlikeness(run: RunSummary) -> tuple[int, bool]:
        ratio = _forward_seconds(run.preset) / _forward_seconds(preset)
        return round(abs(math.log2(ratio))), run.preset.method != preset.method

    def is_telling(run: RunSummary) -> bool:
        learns_alike = run.preset.traits.takes_gradients == preset.traits.takes_gradients
        return (
            learns_alike and run.seconds >= _LEAST_SECONDS and unlikeness(run)[0] <= _MOST_DOUBLINGS
        )

    ranked = sorted(filter(is_telling, earlier), key=unlikeness)
    alike = [run for run in ranked if unlikeness(run) == unlikeness(ranked[0])][:_RUNS_USED]
    paces = [
        1 / rate / _training_seconds(run.preset, len(run.tasks))
        for run in alike
        if (rate := run.images_per_second)
    ]
    cores = usable_threads(preset.runtime.threads or _MOST_USEFUL_CORES)
    encoding = 0.0
    encoded = {encoding_of(run.preset) for run in earlier}
    if (cost := encoding_cost(plan)) and encoding_of(preset) not in encoded:
        encoding = cost.cpu_seconds
    seconds *= median(paces) if paces else cores**-0.6
    loading = _LOADING_SECONDS
    if preset.data.dataset == "folder" and all(
        r.preset.data.path != preset.data.path for r in earlier
    ):
        loading += (
            (sum(plan.train_counts) + sum(plan.evaluation_counts)) * _SECONDS_PER_FILE / cores
        )
    return Forecast(loading, encoding, seconds, len(paces))


def _forward_seconds(preset: Preset) -> float:
    """For one row, through the part that is not frozen from the start."""
    if pretrained := PretrainedSizes.of(preset):
        shape, tokens = pretrained.shape, pretrained.tokens
        blocks = shape.blocks - pretrained.encoder_blocks - 1 + _LAST_PRETRAINED_BLOCK
        return blocks * _block_seconds(tokens, shape.width, shape.mlp_width, shape.heads)
    if not (model := preset.model).blocks:  # then the time goes to sums of products of features
        return math.prod(representation_shape(preset)) ** 2 * _SECONDS_PER_OPERATION / _BACKWARD
    block = _block_seconds(sizes_of(preset).tokens, model.width, model.mlp_width, model.heads)
    return (model.blocks - 1 + _LAST_BLOCK) * block + _convolving_seconds(preset)


def _convolving_seconds(preset: Preset) -> float:
    """Of g's second convolution, which soon learns no more, and of f's first."""
    model = preset.model
    per_patch = model.stem_channels * (9 * model.stem_channels + 4.5 * model.width)
    return (
        (model.stem == "conv") * sizes_of(preset).row_shape[0] * per_patch * _SECONDS_PER_OPERATION
    )


def _filtering_seconds(preset: Preset) -> float:
    """For one image, once."""
    model = preset.model
    pixels = model.filters * model.filter_size**2 + model.colour_filters * 2**2
    operations = 12 * pixels * preset.data.image_size**2
    return (model.stem == "filters") * operations * _SECONDS_PER_OPERATION


def _block_seconds(tokens: int, width: int, mlp_width: int, heads: int) -> float:
    operations = 4 * tokens * width * (2 * width + mlp_width + tokens)
    return operations * _SECONDS_PER_OPERATION + heads * tokens**2 * _SECONDS_PER_SCORE


def _training_seconds(preset: Preset, tasks: int) -> float:
    """For one of a task's images, with its share of the replayed rows and of the step."""
    batch = preset.training.batch_size
    rows = 1 + preset.has_memory * (1 - 1 / tasks) * preset.replay_batch_size / batch
    overhead = preset.model.blocks * _SECONDS_PER_BLOCK / batch
    seconds = _BACKWARD * (rows * _forward_seconds(preset) + overhead)
    if preset.training.optimizer == "muon" and not preset.model.pretrained:
        update = _MUON_PRODUCTS * preset.model.width * count_parameters(preset, 3, 0)
        seconds += update * _SECONDS_PER_OPERATION / (batch * preset.training.accumulation)
    return seconds
