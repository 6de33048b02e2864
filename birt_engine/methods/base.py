"""What a method declares, and what the training loop asks of it.

A step has two halves. `draw` makes every random choice, on the host. `losses` is then a pure
function of tensors on the device, which is what lets a CUDA graph replay it.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel

from birt_engine.backbones.sizes import is_frozen_from_start, representation_shape
from birt_engine.common.lazy import F, torch
from birt_engine.config.schema.common import CommonSettings
from birt_engine.config.schema.model import Model
from birt_engine.config.schema.section import Section
from birt_engine.config.schema.training import Training
from birt_engine.memory.budget import Costs
from birt_engine.memory.codecs import HalfPrecision, codec_for

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor, nn

    from birt_engine.backbones.backbone import Backbone
    from birt_engine.backbones.classifier import Classifier
    from birt_engine.common.randomness import Generators
    from birt_engine.common.task import Task
    from birt_engine.memory.episodic import Columns, EpisodicMemory

Inputs = Mapping[str, "Tensor"]
Losses = dict[str, "Tensor"]  # the weighted terms, which add up to the loss
Stored = Literal["nothing", "images", "representations"]
Filling = Literal["by herding", "each step", "before training"]
Part = TypeVar("Part", "Backbone", "Classifier")
_STEPS_PER_MARGIN = 25  # a rule of thumb: cifar10-fast fails with 5, and is tuned with 126


class Traits(BaseModel):
    """All that readers need to know of a run's method. Each run records them."""

    title: str = ""
    stores: Stored
    gates: dict[str, float]
    terms: list[str]
    models: list[str]
    untuned_models: list[str]
    headline_model: str
    takes_gradients: bool = True
    builds_modules: bool = False  # then its saved model cannot be loaded without it
    herds: bool = True

    def epochs(self, training: Training, steps_per_epoch: int) -> int:
        """Of one task's training."""
        return training.epochs_for(steps_per_epoch) if self.takes_gradients else 1


@dataclass
class Draw:
    inputs: dict[str, Tensor] = field(default_factory=dict)
    gates: dict[str, bool] = field(default_factory=dict)  # those that had a chance: did each fire?


class Method:
    """A subclass's docstring describes it, and a nested `Settings` is its table in a preset."""

    title: ClassVar[str] = ""  # as papers write it, if that is not its name
    checked_against: ClassVar[str] = "nothing"  # or a published figure, or its authors' code
    stores: ClassVar[Stored] = "nothing"  # with representations, g is frozen after task 1
    takes_gradients: ClassVar[bool] = True  # if not, `losses` sees each image once, as it is
    fills_memory: ClassVar[Filling] = "by herding"  # the other two ask `row_to_replace`
    needs_pretrained: ClassVar[bool] = False
    terms: ClassVar[tuple[str, ...]] = ("current",)
    model_names: ClassVar[tuple[str, ...]] = ("working",)  # the first gives the headline
    untuned_models: ClassVar[tuple[str, ...]] = ()  # those that fine-tuning does not move
    reads: ClassVar[tuple[str, ...]] = ()  # the keys under `loss` and `evaluation` that it uses
    replay_weight: ClassVar[float] = 0.4  # `loss.replay`, where a preset does not set it
    kept_per_class: ClassVar[tuple[str, ...]] = ()  # those of `kept` with a row for each class
    tables: ClassVar[Mapping[str, type[Section]]] = {}  # those not under the method's name
    task: Task
    absent: Tensor  # for each class seen, whether the task has no image of it
    # The trainer sets these two for each task.
    _generators: Generators
    _read_images: Callable[[Tensor], tuple[Tensor, Tensor]]  # by row: stored images and labels

    def __init__(self, preset: CommonSettings, backbone: Backbone, memory: EpisodicMemory) -> None:
        self.preset, self.backbone, self.memory = preset, backbone, memory
        self.settings: Any = preset.table(preset.method)
        self.device = backbone.device
        self.scarcity: Tensor | None = None  # for each class seen, taken off its logit in training
        # What is put in these two is saved, resumed and kept with the run.
        self.copies: dict[str, Any] = {}  # made by `frozen_copy`
        self.kept: dict[str, Tensor] = {}
        self.logged_sums: dict[str, Tensor] = {}  # each value's sum and count, until it is emitted

    @classmethod
    def description(cls) -> str:
        return (cls.__doc__ or "").strip().partition("\n")[0]

    @classmethod
    def filling(cls, preset: CommonSettings) -> Filling:
        """`fills_memory`, unless `memory.selection` takes its place."""
        if preset.memory.selection == "auto" or cls.fills_memory == "before training":
            return cls.fills_memory
        return "by herding" if preset.memory.selection == "herding" else "each step"

    @classmethod
    def gates(cls, preset: CommonSettings) -> dict[str, float]:
        """The chance that each gate fires in a step, from task 2 on."""
        return {}

    @classmethod
    def headline_model(cls, preset: CommonSettings) -> str:
        return cls.model_names[0]

    @classmethod
    def extra_row_bytes(cls, classes: int) -> int:
        """Of what `to_store` adds to an image or a representation."""
        return 0

    @classmethod
    def memory_costs(cls, preset: CommonSettings, channels: int, classes: int) -> Costs:
        """What the memory will find them to be, for the plan."""
        extra, is_encoded = cls.extra_row_bytes(classes), is_frozen_from_start(preset)
        if cls.stores == "nothing":
            return Costs(0)
        if cls.stores == "images" and not is_encoded:
            return Costs(channels * preset.data.image_size**2 + extra)
        codec, (tokens, width) = codec_for(preset.memory), representation_shape(preset)
        if is_encoded and not codec.is_lossy:
            codec = HalfPrecision(preset.memory)  # as the encoded images are
        return Costs(codec.row_bytes(tokens, width) + extra, codec.book_bytes(tokens, width))

    @classmethod
    def imposed_model(cls, model: Model) -> dict[str, Any]:
        """The keys under `model` that it needs, and that a preset then takes from here."""
        return {}

    @classmethod
    def build_modules(cls, preset: CommonSettings, backbone: Backbone) -> None:
        """Add modules to a new backbone, and freeze parts of it. Loading a model calls it too."""

    @classmethod
    def working_bytes(cls, preset: CommonSettings) -> dict[str, int]:
        """Whatever large things it holds beside the memory, by the keys that would shrink each."""
        return {}

    @classmethod
    def _old_class_margin(cls, preset: CommonSettings) -> float:
        return preset.loss.old_class_margin if "loss.old_class_margin".startswith(cls.reads) else 0

    @classmethod
    def has_cosine_head(cls, preset: CommonSettings) -> bool:
        return bool(preset.model.pretrained and preset.model.cosine_scale)

    @classmethod
    def additions(cls, preset: CommonSettings) -> Iterator[str]:
        """What the preset adds to the method as its paper has it. Reports name each."""
        if cls._old_class_margin(preset):
            yield "a margin on old classes (loss.old_class_margin)"
        if preset.training.scarce_class_margin:
            yield "a margin for small classes (training.scarce_class_margin)"
        if cls.has_cosine_head(preset):
            yield "a cosine head that starts at the class means (model.cosine_scale)"
        if cls.stores != "nothing" and cls.filling(preset) != cls.fills_memory:
            yield f"rows that are chosen by {preset.memory.selection} (memory.selection)"

    @classmethod
    def doubts(cls, preset: CommonSettings, steps: int) -> Iterator[str]:
        """Warnings for the plan, given the fewest steps of any task after the first."""
        margin = cls._old_class_margin(preset)
        if steps < (needed := round(_STEPS_PER_MARGIN * margin * preset.training.accumulation)):
            yield (
                f"A task has only {steps} steps, too few for its classes to overcome a margin of "
                f"{margin:g}. Lower loss.old_class_margin, or set training.min_steps to {needed}."
            )

    @classmethod
    def traits(cls, preset: CommonSettings) -> Traits:
        return Traits(
            title=vars(cls).get("title") or preset.method,  # a subclass is another method
            stores=cls.stores,
            gates=cls.gates(preset),
            terms=list(cls.terms),
            models=list(cls.model_names),
            untuned_models=list(cls.untuned_models),
            headline_model=cls.headline_model(preset),
            takes_gradients=cls.takes_gradients,
            builds_modules=sum("build_modules" in vars(base) for base in cls.__mro__) > 1,
            herds=cls.filling(preset) == "by herding",
        )

    def before_training(self) -> None:
        """Called once in each task, before `begin_task`, and not when a run resumes within it."""

    def begin_task(self) -> None:
        """Called before a task's first step, and again when a run resumes within it."""

    def rate_multiple(self, weight: str) -> float:
        """In training, the weight of this name learns at this multiple of the preset's rate."""
        return 1

    def draw(self, generators: Generators) -> Draw:
        """The gates from task 2 on, and a batch of the memory once it has rows."""
        chances = (self.gates(self.preset) if self.task.known else {}).items()
        draw = Draw(gates={gate: generators[f"{gate} gate"].random() < p for gate, p in chances})
        if self.memory:
            rows = self.memory.sample(self.replayed_rows(), generators["replay"])
            draw.inputs = self.draw_recall(rows, generators)
        return draw

    def replayed_rows(self) -> int:
        return self.preset.replay_batch_size

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        logits = self._less_scarcity(self.seen(self.backbone(images)))
        return {"current": F.cross_entropy(logits, labels)}

    def after_step(self, draw: Draw) -> None:
        """Called after the weights' update, if the step had one."""

    def after_training(self) -> None:
        """Called after a task's last step, and perhaps again when a run resumes there."""

    def to_store(self, images: Tensor) -> Columns:
        """What the memory keeps of these images."""
        if self.stores == "images":
            return {"images": images}
        return {"representations": self.backbone.represent(images)}

    def row_to_replace(self, label: int, rng: np.random.Generator) -> int | None:
        """The row that a full memory gives up for an image, if any. This one is a reservoir."""
        row = int(rng.integers(self.memory.offered))
        return row if row < len(self.memory) else None

    def models(self, working: Classifier) -> dict[str, Classifier]:
        """Each of `model_names`, given f_w before or after fine-tuning."""
        return {"working": working}

    def model_between_steps(self) -> Classifier:
        """The one that `evaluation.every_steps` scores, in the middle of a task."""
        return self.backbone.classifier

    def end_task(self) -> None:
        """Called after the task's evaluation and fine-tuning."""

    def grow(self, classes: int) -> None:
        """Called before a lesson, once every head has that many classes."""
        for name in self.kept.keys() & self.kept_per_class:
            old = self.kept[name]
            self.kept[name] = F.pad(old, (0, 0) * (old.ndim - 1) + (0, classes - len(old)))

    def task_batches(
        self, size: int = 128, rows: Tensor | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Un-augmented images and their labels: of `rows`, or of all of `task.train`."""
        for batch in (self.task.train if rows is None else rows).split(size):
            images, labels = self._read_images(batch)
            yield self.backbone.prepare(images.to(self.device)), labels.to(self.device)

    def generator(self, purpose: str) -> np.random.Generator:
        """For random choices outside a step. It starts afresh at each call."""
        return self._generators.fresh(purpose)

    def log_value(self, name: str, value: Tensor | float) -> None:
        """Record a number that is no part of the loss. It is averaged over each epoch."""
        if name not in self.logged_sums:
            self.logged_sums[name] = torch.zeros(2, device=self.device)
        total, count = self.logged_sums[name]  # added to in place, which a CUDA graph replays
        total.add_(value.detach().squeeze() if isinstance(value, torch.Tensor) else value)
        count.add_(1)

    def seen(self, logits: Tensor) -> Tensor:
        """Classes are numbered in the order of learning, so masking the unseen is a slice."""
        return logits[:, : self.task.seen]

    def current_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The current rows' cross-entropy in a step that replays."""
        if margin := self.preset.loss.old_class_margin:
            logits = logits - margin * self.absent
        return F.cross_entropy(self._less_scarcity(logits), labels)

    def _less_scarcity(self, logits: Tensor) -> Tensor:
        return logits if self.scarcity is None else logits - self.scarcity

    def draw_recall(self, rows: Tensor, generators: Generators) -> dict[str, Tensor]:
        """These rows of the memory, with their labels and their augmentation."""
        inputs = {"replay_rows": rows, "replay_labels": self.memory.labels[rows]}
        rng = generators["replay augmentation"]
        if self.stores == "images":
            return inputs | {"replay_views": self.backbone.draw_views(len(rows), rng)}
        return inputs | self.backbone.draw_token_views(len(rows), rng)

    def recalled_images(self, inputs: Inputs) -> Tensor:
        images = self.memory.get("images", inputs["replay_rows"])
        return self.backbone.view(images, inputs["replay_views"])

    def recalled_representations(self, inputs: Inputs) -> Tensor:
        if self.stores == "images":
            with torch.no_grad():
                return self.backbone.encode(self.recalled_images(inputs))
        stored = self.memory.get("representations", inputs["replay_rows"])
        return self.backbone.view_tokens(stored, inputs)

    @staticmethod
    def frozen_copy(part: Part) -> Part:
        """Of the backbone or of its classifier."""
        copied: nn.Module = copy.deepcopy(part)
        return copied.requires_grad_(False).eval()  # type: ignore[return-value]
