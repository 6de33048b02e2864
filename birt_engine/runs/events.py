"""The typed events of a run. Everything shown about a run is folded from them.

Tasks, epochs and steps count from 0 here, and from 1 on screen. Classes are numbered in the order
of learning.
"""

import math
from time import time as now
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter

from birt_engine.backbones.architecture import Origin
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
Message = Annotated[
    str, AfterValidator(lambda text: text.encode(errors="backslashreplace").decode())
]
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
    tf32: bool | None = None  # whether CUDA rounded fp32 inputs; format 1 left that to torch
    threads: int
    loading_seconds: float = 0.0  # spent before this event; formats 1 and 2 did not say
    method_source: MethodSource | None = None  # formats 1 and 2 did not say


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
    inherited_classes: list[str] = []  # a lesson's parent's
    scored_on: ScoredOn | None = None  # formats 1 and 2 did not say
    choices: list[str] = []  # what `learn` settled by itself, in sentences
    relabelled: int = 0  # images that an earlier run knew under another class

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
    image_bytes: int  # what the same exemplars would take as images


class Evaluated(BaseEvent):
    """The counts from which every metric is derived."""

    kind: Literal["evaluated"] = "evaluated"
    task: int
    model: str
    finetuned: bool
    correct: list[int]  # by task, choosing among all classes seen
    correct_within_task: list[int]  # by task, choosing within the image's own task
    confusion: list[list[int]]  # [the image's task][the predicted class's task]
    class_correct: list[int] = []  # by class; format 1 has neither of these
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


class LessonBegan(BaseEvent):
    """The parent's headline model, on all the images that the lesson is measured on."""

    kind: Literal["lesson"] = "lesson"
    known: int  # classes
    correct: list[int]  # by task
    class_correct: list[int]
    has_own_images: bool = True  # whether any image of the lesson's could be scored


class Compared(BaseEvent):
    """A model's version against its parent, on the images that both can be scored on."""

    kind: Literal["compared"] = "compared"
    shared: dict[str, tuple[int, int, int]]  # by class: images, right before, and right now
    taught: tuple[int, int, int]  # the same, for all classes that were given photos
    new_classes: list[str]
    known_classes: list[str]
    relabelled: int


class TaskEnded(BaseEvent):
    kind: Literal["task ended"] = "task ended"
    task: int
    state_bytes: int  # all that the method keeps for the next, beyond its networks' weights


class WeightsSaved(BaseEvent):
    kind: Literal["weights"] = "weights"
    sha256: str
    learner_sha256: str | None = None  # format 1 kept no learner
    held_out_bytes: int = 0  # of the outputs of g that are kept for lessons to measure on
    unknown_below: float | None = None  # the familiarity under which an image is unknown
    # Only a model's versions have the rest. Their weights' file holds f alone.
    base_sha256: Sha256 | None = None  # of the file with g, which versions share
    row_files: dict[str, list[Sha256]] = {}  # by kind of row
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
    | LessonBegan
    | Compared
    | TaskEnded
    | WeightsSaved
    | Noted
    | StatusChanged
)
EVENT: TypeAdapter[Event] = TypeAdapter(
    Annotated[Event, Field(discriminator="kind")], config=ConfigDict(defer_build=True)
)
