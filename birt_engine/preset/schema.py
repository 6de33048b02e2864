"""The preset schema: the only place that knows a field.

The editor's form, `--set`, error messages and the reference page are all made from it. Defaults
are the study's behaviour, with the values of its Table 6.
"""

import re
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from birt_engine.preset.conflicts import find_conflicts

CONFLICTS_CHECKED_BY_CALLER = "conflicts checked by caller"
MAX_SEED = 2**32 - 1


def _plain_spelling(choice: object) -> object:
    """`CIFAR-10` is `cifar10`, and `DER++` is `derpp`."""
    if not isinstance(choice, str):
        return choice
    return re.sub(r"[\s_-]", "", choice).lower().replace("+", "p")


AnySpelling = BeforeValidator(_plain_spelling)
Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1000)]
Seed = Annotated[int, Field(ge=0, le=MAX_SEED)]
Count = Annotated[int, Field(ge=1, le=10_000_000)]
LearningRate = Annotated[float, Field(gt=0, le=10)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Data(Section):
    """The images, and how their classes are cut into tasks."""

    dataset: Annotated[Literal["digits", "cifar10", "cifar100", "folder"], AnySpelling] = Field(
        "digits", description="The data set. `digits` is built in; `folder` is your own images."
    )
    path: str | None = Field(
        None,
        min_length=1,
        max_length=4096,
        description="A folder of class folders, or of CIFAR's official files. "
        "Unset, CIFAR is downloaded on first use.",
    )
    image_size: int = Field(
        32, ge=4, le=512, description="Side of the square that images are resized to (image_size)."
    )
    tasks: Count | Annotated[list[Count], Field(min_length=1)] = Field(
        5, description="The number of tasks (T), or a list of their sizes in classes."
    )
    class_order: Annotated[Literal["natural", "shuffled"], AnySpelling] | list[int] | list[str] = (
        Field(
            "natural",
            description="The order of learning: `natural`, `shuffled`, or a list of all labels "
            "or of all class names.",
        )
    )
    class_order_seed: Seed = Field(0, description="Seeds a `shuffled` class order.")
    train_per_class: Count | None = Field(
        None, description="Train on at most this many images of each class. Unset, on all."
    )
    test_per_class: Count | None = Field(
        None, description="Evaluate on at most this many images of each class. Unset, on all."
    )
    validation_share: float = Field(
        0.0,
        ge=0,
        le=0.9,
        description="Above 0, hold out this share of each class's training images and evaluate on "
        "them instead of the test set. Use it for tuning.",
    )
    test_share: float = Field(
        0.2,
        gt=0,
        le=0.9,
        description="The share of each class held out as the test set when the data has none.",
    )
    split_seed: Seed = Field(0, description="Seeds which images are held out.")


class Augment(Section):
    """Augmentation of training images, drawn anew for each image."""

    flip: Share | None = Field(
        None, description="Probability of a horizontal flip. Unset, 0 for digits and otherwise 0.5."
    )
    crop_scale: float = Field(
        0.8, ge=0.05, le=1, description="The smallest share of the area that a random crop keeps."
    )
    crop_ratio: float = Field(
        4 / 3, ge=1, le=4, description="A crop's aspect ratio lies between 1 / this and this."
    )
    replay_flip: Share = Field(
        0.0, description="Probability of flipping a stored representation. Needs the `conv` stem."
    )
    replay_shift: Share = Field(
        0.0,
        description="Probability of shifting a stored representation by up to one token each way. "
        "Needs the `conv` stem.",
    )


class Model(Section):
    """The vision transformer: the encoder g, then the classifier f."""

    stem: Annotated[Literal["patches", "conv"], AnySpelling] = Field(
        "patches",
        description="`patches` embeds each patch linearly. With `conv`, g is two convolutions, "
        "and f begins with a third, which merges 2 × 2 tokens.",
    )
    stem_channels: int = Field(
        64, ge=4, le=4096, description="Numbers per token that the `conv` stem's g gives."
    )
    patch_size: int = Field(4, ge=1, le=64, description="Pixels per side of a token (patch_size).")
    patch_overlap: int = Field(
        0, ge=0, le=32, description="Pixels by which a patch reaches into each neighbour."
    )
    width: int = Field(48, ge=2, le=16384, description="Numbers per token (hidden_size).")
    blocks: int = Field(
        5, ge=1, le=256, description="Transformer blocks in g and f together (num_hidden_layers)."
    )
    encoder_blocks: int = Field(
        2, ge=0, le=255, description="How many of the blocks belong to g, frozen after task 1."
    )
    heads: int = Field(12, ge=1, le=256, description="Attention heads (num_attention_heads).")
    mlp_width: int = Field(
        192, ge=1, le=65536, description="Hidden width of each block's MLP (intermediate_size)."
    )
    dropout: float = Field(
        0.0, ge=0, le=0.9, description="Dropout on tokens (hidden_dropout_prob)."
    )
    attention_dropout: float = Field(
        0.0, ge=0, le=0.9, description="Dropout on attention (attention_probs_dropout_prob)."
    )
    init_std: float = Field(
        0.02, gt=0, le=1, description="Standard deviation of initial weights (initializer_range)."
    )
    qkv_bias: bool = Field(True, description="Give queries, keys and values a bias (qkv_bias).")
    fast_attention: bool = Field(
        True,
        description="Use the device's fastest attention, not the literal softmax "
        "(use_faster_attention). They differ by rounding only.",
    )


class Training(Section):
    """The optimisation of each task, which starts with a fresh optimiser."""

    epochs: int = Field(20, ge=1, le=100_000, description="Passes over each task's images (E).")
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
    weight_decay: float = Field(1e-6, ge=0, le=10, description="Weight decay (weight_decay).")
    schedule: Annotated[Literal["constant", "cosine"], AnySpelling] = Field(
        "constant", description="The learning rate after warm-up, within each task."
    )
    warmup: float = Field(
        0.0, ge=0, le=0.9, description="The share of each task's steps in which the rate rises."
    )


class Memory(Section):
    """The episodic memory, shared equally by the classes seen."""

    size: Count = Field(500, description="The most exemplars that the memory (D_m) holds.")
    batch_size: int | None = Field(
        None, ge=1, le=65536, description="Replayed rows in a step. Unset, training.batch_size."
    )
    herding: Annotated[Literal["features", "representations"], AnySpelling] = Field(
        "features",
        description="What Algorithm 2 matches the class mean on (φ): the normalised `features` "
        "before the head, as BiRT's authors do, or g's `representations`, as the study does.",
    )
    thumbnails: bool | None = Field(
        None,
        description="Save small pictures of the exemplars, for display only. "
        "Unset, on except for your own images, since run folders get shared.",
    )


class Loss(Section):
    """The weights of the loss's terms (Eqs. 2, 6 and 8)."""

    replay: Weight = Field(0.4, description="Weight of the replayed rows' cross-entropy (α).")
    old_class_margin: float = Field(
        0.0,
        ge=0,
        le=100,
        description="Taken off old classes' logits in the current rows' cross-entropy, against "
        "bias toward the newest classes. It applies to every method that replays.",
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


class Consolidation(Section):
    """How the semantic memory f_s follows the working model f_w (Eq. 1)."""

    probability: Share = Field(0.003, description="Chance in each step that f_s moves (α_e).")
    decay: Share = Field(0.005, description="The share of the old f_s that a move keeps (γ).")


class LabelNoise(Section):
    """Some replayed rows get a random class among those seen."""

    probability: Share = Field(0.005, description="Chance in each step that it fires (α_t).")
    percent: float = Field(
        5.0,
        ge=0,
        le=100,
        description="Percent of the replayed rows, rounded down but at least one "
        "(percentage_change).",
    )


class RepresentationNoise(Section):
    """Pairs of replayed rows are mixed, and their labels too (Eqs. 3 and 4)."""

    probability: Share = Field(0.0, description="Chance in each step that it fires (α_m).")
    concentration: float = Field(
        1.0, ge=0.01, le=100, description="Each pair's share λ is drawn from Beta(a, a) (a)."
    )


class AttentionNoise(Section):
    """Gaussian noise on f_w's attention weights, for the replayed rows (Eq. 5)."""

    enabled: bool = Field(True, description="Off, it never fires, whatever its probability (c).")
    probability: Share = Field(0.005, description="Chance in each step that it fires (α_a).")
    std: float = Field(1.0, ge=0, le=100, description="Standard deviation of the noise (σ).")


class SupervisionNoise(Section):
    """Gaussian noise on f_s's logits for the replayed rows (Eq. 7)."""

    probability: Share = Field(0.005, description="Chance in each step that it fires (α_s).")
    mean: float = Field(0.0, ge=-100, le=100, description="Mean of the noise δ (mean).")
    std: float = Field(1.0, ge=0, le=100, description="Standard deviation of the noise δ (σ).")


class Noise(Section):
    """BiRT's four constructive noises."""

    label: LabelNoise = LabelNoise()
    representation: RepresentationNoise = RepresentationNoise()
    attention: AttentionNoise = AttentionNoise()
    supervision: SupervisionNoise = SupervisionNoise()


class Finetune(Section):
    """Balanced fine-tuning of f_w after each task, with g frozen."""

    epochs: int = Field(
        5, ge=0, le=100_000, description="Passes over the balanced set; 0 is off (fine_tune_epoch)."
    )
    source: Annotated[Literal["memory", "dataset"], AnySpelling] = Field(
        "dataset",
        description="The balanced set: the `memory`, as BiRT's authors do, or images of the "
        "`dataset`, as the study does. That uses old images beyond the memory, and reports say so.",
    )
    images: Count = Field(1000, description="Size of the balanced set drawn from the `dataset`.")
    learning_rate: LearningRate | None = Field(
        None, description="The peak learning rate. Unset, training.learning_rate."
    )
    carry_forward: bool = Field(
        False,
        description="Train the next task from the tuned weights, as the study does. Off, a copy "
        "is tuned, so the figures before fine-tuning owe nothing to it.",
    )


class Evaluation(Section):
    """Both models are always evaluated; this says beforehand which one counts."""

    model: Annotated[Literal["working", "semantic"], AnySpelling] = Field(
        "working",
        description="The model that gives the headline figures and the saved weights: f_w or f_s. "
        "Baselines have only f_w.",
    )


class Derpp(Section):
    """The DER++ baseline."""

    logits: Weight = Field(0.2, description="Weight of the stored logits' squared error (its α).")
    labels: Weight = Field(0.5, description="Weight of the stored labels' cross-entropy (its β).")


class Runtime(Section):
    """Where and how the run computes."""

    device: Annotated[Literal["auto", "cuda", "mps", "cpu"], AnySpelling] = Field(
        "auto", description="`auto` picks CUDA, then MPS, then the CPU."
    )
    precision: Annotated[Literal["auto", "fp32", "bf16"], AnySpelling] = Field(
        "fp32",
        description="`bf16` is autocast, which is slow on CPUs that only emulate it. `auto` is "
        "`bf16` on CUDA devices that have it, otherwise `fp32`.",
    )
    cuda_graphs: bool = Field(False, description="Replay each step as one CUDA graph.")
    threads: int | None = Field(
        None, ge=1, le=1024, description="CPU threads. Unset, torch's default."
    )
    checkpoint_seconds: float = Field(
        60.0, ge=0, le=86400, description="Seconds between checkpoints within a task."
    )


class Preset(Section):
    """Everything that decides a run."""

    name: str = Field("untitled", min_length=1, max_length=200, description="The run's name.")
    seed: Seed = Field(0, description="Seeds weights, data order, augmentation, replay and noise.")
    method: Annotated[Literal["birt", "naive", "er", "derpp"], AnySpelling] = Field(
        "birt",
        description="`birt`, or a baseline: `naive` (no replay), `er` (stored images) or `derpp` "
        "(stored images and logits).",
    )
    data: Data = Data()
    augment: Augment = Augment()
    model: Model = Model()
    training: Training = Training()
    memory: Memory = Memory()
    loss: Loss = Loss()
    consolidation: Consolidation = Consolidation()
    noise: Noise = Noise()
    finetune: Finetune = Finetune()
    evaluation: Evaluation = Evaluation()
    derpp: Derpp = Derpp()
    runtime: Runtime = Runtime()

    @model_validator(mode="after")
    def _refuse_conflicts(self, info: ValidationInfo) -> Self:
        if info.context != CONFLICTS_CHECKED_BY_CALLER and (conflicts := find_conflicts(self)):
            raise ValueError("; ".join(str(conflict.problem) for conflict in conflicts))
        return self

    @property
    def flip_probability(self) -> float:
        if self.augment.flip is not None:
            return self.augment.flip
        return 0.0 if self.data.dataset == "digits" else 0.5

    @property
    def replay_batch_size(self) -> int:
        return self.memory.batch_size or self.training.batch_size

    @property
    def has_memory(self) -> bool:
        return self.method != "naive"

    @property
    def keeps_thumbnails(self) -> bool:
        if self.memory.thumbnails is not None:
            return self.memory.thumbnails
        return self.data.dataset != "folder"

    @property
    def finetunes(self) -> bool:
        return self.finetune.epochs > 0 and self.has_memory

    @property
    def headline_model(self) -> Literal["working", "semantic"]:
        return self.evaluation.model if self.method == "birt" else "working"

    @property
    def evaluated_on(self) -> Literal["test", "validation"]:
        return "validation" if self.data.validation_share else "test"

    @property
    def gate_probabilities(self) -> dict[str, float]:
        """The chance of each of BiRT's five gates in a step that replays."""
        noise = self.noise
        chances = {
            "label": noise.label.probability,
            "representation": noise.representation.probability,
            "attention": noise.attention.probability if noise.attention.enabled else 0.0,
            "supervision": noise.supervision.probability,
            "consolidation": self.consolidation.probability,
        }
        return chances if self.method == "birt" else dict.fromkeys(chances, 0.0)
