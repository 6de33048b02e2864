"""Learning a task, fine-tuning and evaluating."""

import math
from typing import Annotated, Literal

from pydantic import Field

from birt_engine.config.schema.section import AnySpelling, Count, LearningRate, Section, Weight

FEW_SHOTS = 8


class Training(Section):
    """The optimisation of each task, which starts with a fresh optimiser."""

    epochs: int = Field(20, ge=1, le=100_000, description="Passes over each task's images (E).")
    min_steps: int = Field(
        0,
        ge=0,
        le=10_000_000,
        description="A task with few images takes more epochs, until it has had this many steps.",
    )
    max_epochs: int | None = Field(
        None, ge=1, le=100_000, description="The most epochs that `min_steps` may lead to."
    )
    batch_size: int = Field(
        64, ge=1, le=65536, description="Images of the current task in a step (batch_size)."
    )
    accumulation: int = Field(
        2, ge=1, le=4096, description="Steps whose gradients make one update (accum_iter)."
    )
    optimizer: Annotated[Literal["adam", "adamw", "muon"], AnySpelling] = Field(
        "adam",
        description="`adam` adds weight decay to the gradient, and `adamw` decouples it. `muon` "
        "orthogonalises the updates of hidden matrices, and is `adamw` for the other weights.",
    )
    learning_rate: LearningRate = Field(5e-4, description="The peak learning rate (base_lr).")
    attention_rate: float = Field(
        1.0,
        gt=0,
        le=100,
        description="The weights of queries, keys and values learn at this multiple of the rate.",
    )
    full_rate_images: Count | None = Field(
        None,
        description="With fewer images than this, the first task's rate falls by the cube root "
        "of their share, so that a few images do not undo what a pretrained model knows.",
    )
    few_shot_head_rate: LearningRate | None = Field(
        None,
        description=f"The head's peak rate if the first task's classes have fewer than {FEW_SHOTS} "
        "images on average. The head then does more of the learning than the blocks.",
    )
    max_gradient_norm: float | None = Field(
        None,
        gt=0,
        le=1e6,
        description="A longer gradient is shortened to this before an update. Unset, none is.",
    )
    weight_decay: float = Field(1e-6, ge=0, le=10, description="Weight decay (weight_decay).")
    schedule: Annotated[Literal["constant", "cosine"], AnySpelling] = Field(
        "constant", description="The learning rate after warm-up, within each task."
    )
    warmup: float = Field(
        0.0, ge=0, le=0.9, description="The share of each task's steps in which the rate rises."
    )

    scarce_class_margin: float = Field(
        0.0,
        ge=0,
        le=10,
        description="Keeps large classes from drowning small ones. In training only, this times "
        "the log of a class's images is added to its logit (τ of Menon and others, 2021).",
    )

    def steps_per_epoch(self, rows: int) -> int:
        return math.ceil(rows / self.batch_size)

    def epochs_for(self, steps_per_epoch: int) -> int:
        needed = math.ceil(self.min_steps / max(steps_per_epoch, 1))
        return max(self.epochs, min(needed, self.max_epochs or needed))

    def steps_for(self, rows: int) -> int:
        """Of a task with that many training images."""
        steps_per_epoch = self.steps_per_epoch(rows)
        return steps_per_epoch * self.epochs_for(steps_per_epoch)

    def first_task_rate(self, images: int) -> float:
        """The peak learning rate."""
        share = min(images / self.full_rate_images, 1) if self.full_rate_images else 1
        return self.learning_rate * math.cbrt(share)


class Loss(Section):
    """The weights of the loss's terms (Eqs. 2, 6 and 8)."""

    replay: Weight = Field(
        0.4,
        description="Weight of the replayed rows' cross-entropy (α). Unless a preset sets it, it "
        "is 1 for `er`.",
    )
    old_class_margin: float = Field(
        0.0,
        ge=0,
        le=100,
        description="Taken off old classes' logits in the current rows' cross-entropy, against "
        "bias toward the newest classes. `er_ace`, `icarl` and `l2p` have their own means.",
    )
    consistency: Weight = Field(1.0, description="Weight of the whole consistency loss (ρ).")
    consistency_current: Weight = Field(
        0.05, description="Weight of consistency on the current task's rows (β1)."
    )
    consistency_replay: Weight = Field(
        0.01, description="Weight of consistency on the replayed rows (β2)."
    )
    consistency_classes: Annotated[Literal["seen", "old"], AnySpelling] = Field(
        "seen", description="Whose logits consistency compares: all `seen`, or the `old` only."
    )


class Finetune(Section):
    """Balanced fine-tuning of f_w after each task, with g frozen."""

    epochs: int = Field(
        5, ge=0, le=100_000, description="Passes over the balanced set; 0 is off (fine_tune_epoch)."
    )
    source: Annotated[Literal["memory", "dataset"], AnySpelling] = Field(
        "memory",
        description="The balanced set: the `memory`, as BiRT's authors do, or images of the "
        "`dataset`, as the replication does. Those are old images beyond the memory, and reports "
        "say so.",
    )
    images: Count = Field(1000, description="Size of the balanced set drawn from the `dataset`.")
    learning_rate: LearningRate | None = Field(
        None, description="The peak learning rate. Unset, training.learning_rate."
    )
    carry_forward: bool = Field(
        False,
        description="Train the next task from the tuned weights, as the replication does. Off, a "
        "copy is tuned, so the figures before fine-tuning owe nothing to it.",
    )


class Evaluation(Section):
    """Every model is evaluated after each task. This says which one counts, and when else."""

    model: Annotated[Literal["working", "semantic"], AnySpelling] = Field(
        "working",
        description="The model that gives the headline figures and the saved weights: f_w or f_s. "
        "Baselines have only f_w.",
    )
    every_steps: Count | None = Field(
        None,
        description="Also score the model after every this many training steps. The mean of those "
        "accuracies is `anytime_accuracy`. For one pass, set training.epochs to 1.",
    )
