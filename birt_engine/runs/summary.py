"""What identifies a run, and its results in brief: the JSON that scripts read."""

from statistics import fmean
from typing import Annotated, Any, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, WrapValidator, model_validator

from birt_engine.backbones.architecture import Origin
from birt_engine.config.presets.preset import Preset
from birt_engine.config.schema.data import STORED
from birt_engine.methods.base import Traits
from birt_engine.methods.registry import built_in_methods, method_named
from birt_engine.methods.source import MethodSource
from birt_engine.runs.events import EvaluationSplit, ScoredOn, Status
from birt_engine.runs.history import RunHistory, Variant
from birt_engine.runs.intervals import wilson_interval
from birt_engine.runs.lineage import Inheritance, LessonCost, Link, lesson_cost
from birt_engine.runs.metrics import Metrics, class_accuracy
from birt_engine.runs.migrations import FORMAT_VERSION
from birt_engine.runs.model_file import NAME_PATTERN
from birt_engine.runs.promise import Promise
from birt_engine.runs.unlearnt import unlearnt_warnings


def _stored_preset(preset: object, _as_if_new: object) -> Preset:
    return preset if isinstance(preset, Preset) else Preset.model_validate(preset, context=STORED)


class RunRecord(BaseModel):
    """What is fixed when a run is made, but for its `name` and the preset's `data.path`.

    A model's version settles its number, its parent and its preset as it begins to train.
    """

    format_version: int = FORMAT_VERSION
    id: str = Field(pattern=r"^[\w-]+$")  # it names files, even in a run from someone else
    name: str
    created: AwareDatetime
    sweep: str | None = None
    sweep_variant: str | None = None
    preset: Annotated[Preset, WrapValidator(_stored_preset)]
    traits: Traits | None = None  # of its method
    taught_from: str | None = None  # the id of a lesson's parent
    inherited: Inheritance | None = None
    model: Annotated[str, Field(pattern=NAME_PATTERN)] | None = None  # of which it is a version
    version: int | None = None
    change: str | None = None  # what this version changed, in words that name no photo

    @model_validator(mode="after")
    def _stand_in_for_plug_in(self) -> Self:
        if self.preset.method not in built_in_methods():
            if self.traits is None:
                raise ValueError(f"it does not describe its method, {self.preset.method}")
            self.preset = self.preset.with_recorded(self.traits)
        return self

    def require_method(self) -> None:
        """To train on, the run needs its method's code."""
        method_named(self.preset.method)


class GateCount(BaseModel):
    fired: int
    chances: int


class Results(BaseModel):
    """The headline model's figures, fine-tuned if the preset says so; `variants` has them all.

    Figures that need the last task are None until it has been evaluated.
    """

    status: Status
    cause: str | None
    progress: float
    seconds: float
    loading_seconds: float = 0.0
    images_per_second: float | None
    hardware: str | None
    precision: str | None = None
    last_accuracy: float | None = None
    last_accuracy_before_finetune: float | None = None
    average_accuracy: float | None = None
    forgetting: float | None = None
    backward_transfer: float | None = None
    task_incremental_accuracy: float | None = None
    balanced_accuracy: float | None = None
    anytime_accuracy: float | None = None  # the mean of those taken every few steps
    metrics: dict[str, float] = {}  # the last value of each that the method logged itself
    class_accuracy: dict[str, float] = {}
    accuracy_matrix: list[list[float]]
    variants: dict[str, Metrics]
    evaluated_on: EvaluationSplit
    used_images_beyond_memory: bool
    tasks: list[list[str]]
    domains: list[str] = []  # each task's, if tasks are domains
    data_fingerprint: str | None
    buffer: dict[str, int]
    buffer_bytes: int
    buffer_image_bytes: int
    noise: dict[str, GateCount]
    weights_sha256: str | None
    state_bytes: int = Field(default_factory=lambda results: results.get("buffer_bytes", 0))
    warnings: list[str] = []
    pretrained: Origin | None = None
    method_source: MethodSource | None = None
    held_out_bytes: int = 0
    lesson: LessonCost | None = None
    scored_on: ScoredOn | None = None
    scored_images: int | None = None  # behind the last accuracy
    accuracy_interval: tuple[float, float] | None = None  # its 95% Wilson interval
    choices: list[str] = []  # what `learn` settled by itself
    promise: Promise | None = None  # under `keep.max_error`


class RunSummary(Results, RunRecord):
    """A run's record and its results."""

    model_config = ConfigDict(defer_build=True)

    in_use: bool = False  # whether it is the version that its model answers with
    held_back: bool = False  # whether it is a version that has never been put in use

    @property
    def total_seconds(self) -> float:
        """The time that its user waited."""
        return self.loading_seconds + self.seconds

    @property
    def chain(self) -> list[Link]:
        """From the first run, through each lesson, to this one."""
        own = Link(
            id=self.id,
            name=self.name,
            classes=len(
                {name for task in self.tasks for name in task}
                | set(self.inherited.class_names if self.inherited else ())
            ),
            last_accuracy=self.last_accuracy,
            balanced_accuracy=self.balanced_accuracy,
        )
        return [*(self.inherited.chain if self.inherited else []), own]


def headline_variant(preset: Preset) -> Variant:
    traits = preset.traits
    is_tuned = preset.finetunes and traits.headline_model not in traits.untuned_models
    return Variant(traits.headline_model, is_tuned)


def is_distinct(variant: Variant, preset: Preset) -> bool:
    """A model that fine-tuning does not move is evaluated again after it, and is the same."""
    return not (variant.finetuned and variant.model in preset.traits.untuned_models)


def collect_results(preset: Preset, history: RunHistory) -> Results:
    prepared, memory = history.prepared, history.memory
    tasks = prepared.tasks if prepared else []
    variants = {v.key: metrics for v in history.evaluations if (metrics := history.metrics(v))}
    last_stage = Variant(preset.headline_model, preset.finetunes)
    headline = variants.get(last_stage.key)
    final: dict[str, Any] = {}
    if prepared and headline and len(headline.accuracy_matrix) == len(tasks):
        final |= headline.figures
        final["last_accuracy_before_finetune"] = variants[preset.headline_model].last_accuracy
        if by_class := class_accuracy(prepared.class_names, history.evaluations[last_stage][-1]):
            final |= {"class_accuracy": by_class, "balanced_accuracy": fmean(by_class.values())}
        last = history.evaluations[last_stage][-1]
        final["scored_images"] = images = sum(map(sum, last.confusion))
        final["accuracy_interval"] = wilson_interval(sum(last.correct), images)
        if history.scores:
            final["anytime_accuracy"] = fmean(score.accuracy for score in history.scores)
    if history.comparison and (final or history.comparison.objections):
        final["lesson"] = lesson_cost(history.comparison)
    stepping, matrix = history.step_seconds, headline.accuracy_matrix if headline else []
    warnings = [
        *history.warnings,
        *unlearnt_warnings(preset, tasks, history.evaluations.get(last_stage, [])),
    ]
    if cost := final.get("lesson"):
        warnings += cost.warnings
    return Results(
        status=history.status,
        cause=history.cause,
        progress=history.progress,
        seconds=history.seconds,
        loading_seconds=history.loading_seconds,
        images_per_second=history.images_done / stepping if stepping else None,
        hardware=history.starts[-1].hardware if history.starts else None,
        precision=", ".join(dict.fromkeys(start.precision for start in history.starts)) or None,
        metrics={name: value for name, value in history.measured.items() if value is not None},
        method_source=history.method_source,
        accuracy_matrix=matrix,
        variants=variants,
        evaluated_on=preset.evaluated_on,
        used_images_beyond_memory=preset.finetunes and preset.finetune.source == "dataset",
        tasks=tasks,
        domains=prepared.task_names if prepared else [],
        data_fingerprint=prepared.data_fingerprint if prepared else None,
        buffer=dict(zip(prepared.class_names, memory.counts, strict=False))
        if prepared and memory
        else {},
        buffer_bytes=memory.stored_bytes if memory else 0,
        buffer_image_bytes=memory.image_bytes if memory else 0,
        noise={
            gate: GateCount(
                fired=sum(len(firings.steps) for firings in history.firings[gate].values()),
                chances=sum(firings.chances for firings in history.firings[gate].values()),
            )
            for gate in preset.traits.gates
        },
        weights_sha256=history.weights_sha256,
        state_bytes=history.state_bytes,
        warnings=warnings,
        choices=prepared.choices if prepared else [],
        scored_on=prepared.scored_on if prepared else None,
        pretrained=prepared.pretrained if prepared else None,
        held_out_bytes=history.saved.held_out_bytes if history.saved else 0,
        promise=history.saved.promise if history.saved else None,
        **final,
    )
