"""The typed events of a run. Everything shown about a run is folded from them.

Tasks, epochs and steps count from 0 here, and from 1 on screen. Classes are numbered in the order
of learning.
"""

import math
from collections.abc import Iterable
from time import time as now
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter

from birt_engine.backbones.architecture import Origin
from birt_engine.common.text import encodable
from birt_engine.methods.source import MethodSource
from birt_engine.runs.promise import Promise

Status = Literal[
    "queued", "running", "paused", "finished", "stopped", "interrupted", "diverged", "failed"
]
Phase = Literal["loading", "training", "herding", "fine-tuning", "evaluating"]
FitPhase = Literal["training", "fine-tuning"]
EvaluationSplit = Literal["test", "validation"]
ScoredOn = Literal["test", "held out", "cross-validation"]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


# A message may quote a file name that is not UTF-8, which JSON cannot hold.
Message = Annotated[str, AfterValidator(encodable)]
# JSON has no NaN and no infinity.
Finite = Annotated[
    float | None, AfterValidator(lambda x: x if x is not None and math.isfinite(x) else None)
]


class BaseEvent(BaseModel):
    model_config = ConfigDict(defer_build=True)

    time: float = Field(default_factory=now)


class Loading(BaseEvent):
    """Progress in fetching or decoding the data. A total of 0 is unknown."""

    kind: Literal["loading"] = "loading"
    activity: str
    done: int = 0
    total: int = 0


class Started(BaseEvent):
    """A process began or resumed training, with these versions and this hardware."""

    kind: Literal["started"] = "started"
    versions: dict[str, str]
    platform: str
    device: str
    hardware: str
    precision: str
    tf32: bool | None = None  # whether CUDA rounded fp32 inputs
    threads: int
    loading_seconds: float = 0.0  # spent before this event
    method_source: MethodSource | None = None


class Prepared(BaseEvent):
    """The data and the model, as they turned out."""

    kind: Literal["prepared"] = "prepared"
    tasks: list[list[str]]  # class names
    train_counts: list[int]
    evaluation_counts: list[int]
    evaluated_on: EvaluationSplit
    data_fingerprint: str
    channels: int
    parameters: int
    total_images: int  # over all epochs of training and fine-tuning
    task_names: list[str] = []  # where the tasks are domains
    pretrained: Origin | None = None
    inherited_classes: list[str] = []  # those that come before the tasks' own
    scored_on: ScoredOn | None = None
    choices: list[str] = []  # what `learn` settled by itself, in sentences

    @property
    def class_names(self) -> list[str]:
        groups = [self.inherited_classes, *self.tasks]
        return list(dict.fromkeys(name for group in groups for name in group))


class PhaseBegan(BaseEvent):
    kind: Literal["phase"] = "phase"
    phase: Phase
    task: int


class Stepped(BaseEvent):
    """A stretch of consecutive steps, numbered within their task and phase."""

    kind: Literal["steps"] = "steps"
    task: int
    phase: FitPhase
    first_step: int
    steps_per_epoch: int
    losses: dict[str, list[float]]  # "total", and each weighted term of it, for every step
    fired: dict[str, list[int]]  # for each gate that had a chance at every step, when it fired
    images: int
    seconds: float
    device_bytes: int


class MemoryUpdated(BaseEvent):
    kind: Literal["memory"] = "memory"
    task: int
    counts: list[int]  # by class
    stored_bytes: int
    image_bytes: int  # what the same rows would take as images


class Evaluated(BaseEvent):
    """The counts from which every metric is derived."""

    kind: Literal["evaluated"] = "evaluated"
    task: int
    model: str
    finetuned: bool
    correct: list[int]  # by task, choosing among all classes seen
    correct_within_task: list[int]  # by task, choosing within the image's own task
    confusion: list[list[int]]  # [the image's task][the predicted class's task]
    class_correct: list[int] = []  # by class
    class_images: list[int] = []


class Scored(BaseEvent):
    """Accuracy between two training steps, on all classes seen."""

    kind: Literal["scored"] = "scored"
    task: int
    step: int  # how many training steps are done, over all tasks
    correct: int
    images: int

    @property
    def accuracy(self) -> float:
        return 100 * self.correct / self.images


class Measured(BaseEvent):
    """Values that a method logs under names of its own. They are no part of the loss."""

    kind: Literal["measured"] = "measured"
    task: int
    values: dict[Message, Finite]


class Tally(NamedTuple):
    images: int
    right_before: int
    right_after: int

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        return cls(*map(sum, zip((0, 0, 0), *tallies, strict=True)))


class Compared(BaseEvent):
    """A change against its parent, on the images that both can be scored on."""

    kind: Literal["compared"] = "compared"
    shared: dict[str, Tally]  # for each class that both have
    earlier: Tally = Field(default_factory=lambda fields: Tally.total(fields["shared"].values()))
    taught: Tally  # for all classes that were given photos
    new_classes: list[str]
    known_classes: list[str]
    relabelled: int
    objections: list[Message] = []  # the guard's reasons not to put it in use


class TaskEnded(BaseEvent):
    kind: Literal["task ended"] = "task ended"
    task: int
    state_bytes: int  # all that the method keeps for the next, beyond its networks' weights


class WeightsSaved(BaseEvent):
    kind: Literal["weights"] = "weights"
    sha256: str
    learner_sha256: str | None = None
    held_out_bytes: int = 0  # of the outputs of g that are kept for lessons to measure on
    unknown_below: float | None = None  # the familiarity under which an image is unknown
    base_sha256: Sha256 | None = None  # of the file with g, which a model's versions share
    row_files: dict[str, list[Sha256]] = {}  # by kind of row
    text_files: dict[Annotated[str, Field(pattern=r"^\w+\.json$")], Sha256] = {}  # by name
    refits: bool = False  # whether the base has an untrained f too, and all rows are rounded
    temperature: float = Field(1.0, gt=0)  # divides the logits
    promise: Promise | None = None  # only with keep.max_error


class Noted(BaseEvent):
    kind: Literal["note"] = "note"
    level: Literal["info", "warning"] = "info"
    text: Message
    about_results: bool = False  # then it goes wherever they go


class StatusChanged(BaseEvent):
    kind: Literal["status"] = "status"
    status: Status
    cause: Message | None = None


Event = (
    Loading
    | Started
    | Prepared
    | PhaseBegan
    | Stepped
    | MemoryUpdated
    | Evaluated
    | Scored
    | Measured
    | Compared
    | TaskEnded
    | WeightsSaved
    | Noted
    | StatusChanged
)
EVENT: TypeAdapter[Event] = TypeAdapter(
    Annotated[Event, Field(discriminator="kind")], config=ConfigDict(defer_build=True)
)
