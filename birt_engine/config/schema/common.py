"""What a preset holds whatever its method."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from birt_engine.config.schema.data import Data
from birt_engine.config.schema.lessons import Keep, Lesson
from birt_engine.config.schema.memory import Memory
from birt_engine.config.schema.model import Augment, Model
from birt_engine.config.schema.runtime import Runtime
from birt_engine.config.schema.section import NO_EFFECT_ON_RESULTS, Section, Seed
from birt_engine.config.schema.training import Evaluation, Finetune, Loss, Training


class CommonSettings(Section):
    """Everything that decides a run."""

    model_config = ConfigDict(extra="allow")  # the methods' own tables

    name: str = Field(
        "untitled",
        min_length=1,
        max_length=200,
        description="The run's name.",
        json_schema_extra=NO_EFFECT_ON_RESULTS,
    )
    seed: Seed = Field(0, description="Seeds weights, data order, augmentation, replay and noise.")
    method: str = Field("birt", description="How to learn. `birt-tui methods` describes each.")
    data: Data = Data()
    augment: Augment = Augment()
    model: Model = Model()
    training: Training = Training()
    memory: Memory = Memory()
    loss: Loss = Loss()
    finetune: Finetune = Finetune()
    evaluation: Evaluation = Evaluation()
    keep: Keep = Keep()
    lesson: Lesson = Lesson()
    runtime: Runtime = Runtime()

    def table(self, name: str) -> Any:
        """One of the tables that methods declare, or None."""
        return (self.model_extra or {}).get(name)

    @property
    def flip_probability(self) -> float:
        if self.augment.flip is not None:
            return self.augment.flip
        return 0.0 if self.data.dataset == "digits" else 0.5

    @property
    def replay_batch_size(self) -> int:
        return self.memory.batch_size or self.training.batch_size

    @property
    def keeps_thumbnails(self) -> bool:
        if self.memory.thumbnails is not None:
            return self.memory.thumbnails
        return self.data.dataset != "folder"

    @property
    def evaluated_on(self) -> Literal["test", "validation"]:
        return "validation" if self.data.validation_share else "test"
