"""The backbone, and its views of images and tokens."""

import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from birt_engine.config.schema.section import AnySpelling, Section, Share

# The stems' files are listed and not imported, as they import this. The default comes first.
_STEM_FILES = pkgutil.iter_modules([str(Path(__file__).parents[2] / "backbones" / "stems")])
STEMS = tuple(dict.fromkeys(["patches", *(file.name for file in _STEM_FILES)]))
if TYPE_CHECKING:
    StemName = str
else:
    StemName = Literal[*STEMS]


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
        0.0,
        description="Probability of flipping a stored representation. "
        "Needs the `conv` or `filters` stem.",
    )
    replay_shift: Share = Field(
        0.0,
        description="Probability of shifting a stored representation by up to one token each way. "
        "Needs the `conv` stem.",
    )


class Model(Section):
    """The vision transformer: the encoder g, then the classifier f."""

    pretrained: str | None = Field(
        None,
        min_length=1,
        max_length=4096,
        description="A ViT, DINOv2 or SigLIP to start from, in the format of transformers or timm: "
        "its name on Hugging Face, or its folder. It brings its own sizes, and its g is frozen "
        "from the start. Unset, train from scratch.",
    )
    second_encoder: str | None = Field(
        None,
        min_length=1,
        max_length=4096,
        description="Another such network, beside `pretrained`. It stays frozen as a whole. Each "
        "row also carries its feature of the image, and the head sees both networks' features.",
    )
    stem: Annotated[StemName, AnySpelling] = Field(
        "patches",
        description="`patches` embeds each patch linearly. With `conv`, g is two convolutions, "
        "and f begins with a third, which merges 2 × 2 tokens. With `filters`, g is made of "
        "task 1's whitened patches, and is never trained.",
    )
    stem_channels: int = Field(
        64,
        ge=4,
        le=4096,
        description="Numbers per token that the `conv` or `filters` stem's g gives.",
    )
    filters: int = Field(
        64, ge=1, le=16384, description="Patches that the `filters` stem draws, and then mirrors."
    )
    filter_size: int = Field(6, ge=2, le=32, description="Pixels per side of such a patch.")
    filter_iterations: int = Field(
        0, ge=0, le=1000, description="Rounds of k-means that make the drawn patches typical."
    )
    colour_filters: int = Field(
        0,
        ge=0,
        le=16384,
        description="Further filters of 2 × 2 pixels, which see brightness and contrast too.",
    )
    flip_averaging: bool = Field(
        False,
        description="With the `filters` stem, answer by the mean of an image's features and its "
        "mirror image's.",
    )
    regions: int = Field(
        3, ge=2, le=32, description="Tokens per side that the `filters` stem's g gives."
    )
    patch_size: int = Field(4, ge=1, le=64, description="Pixels per side of a token (patch_size).")
    patch_overlap: int = Field(
        0, ge=0, le=32, description="Pixels by which a patch reaches into each neighbour."
    )
    width: int = Field(48, ge=2, le=16384, description="Numbers per token (hidden_size).")
    blocks: int = Field(
        5,
        ge=0,
        le=256,
        description="Transformer blocks in g and f together (num_hidden_layers). "
        "With the `filters` stem, 0 makes f a linear head on all of its responses.",
    )
    encoder_blocks: int = Field(
        2,
        ge=-256,
        le=255,
        description="How many of the blocks belong to g, frozen after task 1. With a pretrained "
        "model, -1 is all but the last.",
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
    cosine_scale: float = Field(
        20.0,
        ge=0,
        le=1000,
        description="A pretrained model's logits are cosines times this. 0 gives it a linear head.",
    )
    tokens: int | None = Field(
        None,
        ge=2,
        le=65536,
        description="The most tokens that a pretrained g gives for an image, with the class token. "
        "Similar patches are merged, which makes stored rows smaller. Unset, all are kept.",
    )
    normalise: bool = Field(
        True,
        description="Normalise a pretrained model's input as its files say. Off, pixels are in "
        "0..1, as in the code of L2P, SimpleCIL and RanPAC.",
    )
    encoder_precision: Annotated[
        Literal["auto", "fp32", "bf16", "int8", "fastest"], AnySpelling
    ] = Field(
        "auto",
        description="Of the one pass through a pretrained g. `auto` is `bf16` on CPUs that have it "
        "natively, otherwise `fp32`. `fastest` is `int8` on x86 CPUs where that is quicker, and "
        "`bf16` on CUDA. A run keeps what it began with, on every machine.",
    )

    @property
    def all_filters(self) -> int:
        return self.filters + self.colour_filters
