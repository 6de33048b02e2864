"""What identifies a run, and its results in brief: the JSON that scripts read."""

from typing import Any

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from birt_engine.preset.schema import Preset
from birt_engine.runs.events import EvaluationSplit, Status
from birt_engine.runs.history import RunHistory, Variant
from birt_engine.runs.metrics import Metrics

FORMAT_VERSION = 1


class RunRecord(BaseModel):
    """What is fixed when a run is made. Only `name` and the preset's `data.path` change later."""

    format_version: int = FORMAT_VERSION
    id: str = Field(pattern=r"^[\w-]+$")  # it names files, even in a run from someone else
    name: str
    created: AwareDatetime
    sweep: str | None = None
    sweep_variant: str | None = None
    preset: Preset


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
    images_per_second: float | None
    hardware: str | None
    last_accuracy: float | None = None
    last_accuracy_before_finetune: float | None = None
    average_accuracy: float | None = None
    forgetting: float | None = None
    backward_transfer: float | None = None
    task_incremental_accuracy: float | None = None
    accuracy_matrix: list[list[float]]
    variants: dict[str, Metrics]
    evaluated_on: EvaluationSplit
    used_images_beyond_memory: bool
    tasks: list[list[str]]
    data_fingerprint: str | None
    buffer: dict[str, int]
    buffer_bytes: int
    buffer_image_bytes: int
    noise: dict[str, GateCount]
    weights_sha256: str | None


class RunSummary(Results, RunRecord):
    """A run's record and its results."""

    model_config = ConfigDict(defer_build=True)


def headline_variant(preset: Preset) -> Variant:
    return Variant(preset.headline_model, preset.finetunes)


def collect_results(preset: Preset, history: RunHistory) -> Results:
    prepared, memory = history.prepared, history.memory
    tasks = prepared.tasks if prepared else []
    variants = {v.key: metrics for v in history.evaluations if (metrics := history.metrics(v))}
    headline = variants.get(headline_variant(preset).key)
    final: dict[str, Any] = {}
    if headline and len(headline.accuracy_matrix) == len(tasks):
        final = headline.model_dump(exclude={"accuracy_matrix", "accuracy_after_task"})
        final["last_accuracy_before_finetune"] = variants[preset.headline_model].last_accuracy
    stepping = history.step_seconds
    return Results(
        status=history.status,
        cause=history.cause,
        progress=history.progress,
        seconds=history.seconds,
        images_per_second=history.images_done / stepping if stepping else None,
        hardware=history.starts[-1].hardware if history.starts else None,
        accuracy_matrix=headline.accuracy_matrix if headline else [],
        variants=variants,
        evaluated_on=preset.evaluated_on,
        used_images_beyond_memory=preset.finetunes and preset.finetune.source == "dataset",
        tasks=tasks,
        data_fingerprint=prepared.data_fingerprint if prepared else None,
        buffer=dict(zip(prepared.class_names, memory.counts, strict=False))
        if prepared and memory
        else {},
        buffer_bytes=memory.stored_bytes if memory else 0,
        buffer_image_bytes=memory.image_bytes if memory else 0,
        noise={
            gate: GateCount(
                fired=sum(len(firings.steps) for firings in by_task.values()),
                chances=sum(firings.chances for firings in by_task.values()),
            )
            for gate, by_task in history.firings.items()
        },
        weights_sha256=history.weights_sha256,
        **final,
    )
