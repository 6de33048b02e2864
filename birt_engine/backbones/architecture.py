"""What a pretrained vision transformer is made of, read from its files without torch."""

import json
import math
import pkgutil
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, PositiveInt

from birt_engine.backbones import families
from birt_engine.common.errors import InputError

CONFIG_FILE = "config.json"
PREPROCESSOR_FILE = "preprocessor_config.json"
WEIGHTS_FILE = "model.safetensors"
SHARDS_FILE = "model.safetensors.index.json"
Precision = Literal["fp32", "bf16", "int8"]
Config = Mapping[str, Any]
_PILLOW_FILTERS = {2: "bilinear", 3: "bicubic"}


class Architecture(BaseModel):
    """A run records it, and so rebuilds its model without the network."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    family: str
    width: PositiveInt
    blocks: PositiveInt  # attention pooling counts as the last
    heads: PositiveInt
    mlp_width: PositiveInt
    patch_size: PositiveInt
    gated_mlp: bool = False
    sparse_mlp: bool = False  # whether nearly all of its hidden activations are 0
    float_blocks: int = 0  # the first ones, which int8 would spoil
    gelu: Literal["exact", "tanh"] = "exact"
    pooling: Literal["class token", "attention"] = "class token"
    epsilon: float = 1e-6
    # How its input is prepared. The mean and the deviation are of pixels in 0..1.
    mean: tuple[float, float, float] = (0.5, 0.5, 0.5)
    std: tuple[float, float, float] = (0.5, 0.5, 0.5)
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"


class Origin(BaseModel):
    """Which weights a run began with, and the precision in which their g made its rows."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    revision: str | None  # the commit on Hugging Face; a folder has none
    sha256: str
    architecture: Architecture
    precision: Precision | None = None
    second: "Origin | None" = None  # of `model.second_encoder`


class Family(ABC):
    """How one kind of checkpoint describes its network, and names its tensors."""

    # Patterns and their replacements, applied in turn. They lead to `patches`, `class_token`,
    # `positions`, `norm`, and `blocks.N.` with a layer of `PretrainedBlock`. A block's `qkv` may
    # come as `query`, `key` and `value`.
    renames: ClassVar[Mapping[str, str]]
    ignored: ClassVar[tuple[str, ...]]  # how the names of tensors that it never loads begin
    has_preprocessor: ClassVar[bool] = True  # a file of its own that describes the input
    antialiases_positions: ClassVar[bool] = False  # when they are resized for another image size

    @abstractmethod
    def reads(self, config: Config) -> bool: ...

    @abstractmethod
    def architecture(self, config: Config) -> dict[str, Any]:
        """The fields of `Architecture`. It raises ValueError for a variant that it cannot run."""

    def our_name(self, name: str) -> str | None:
        for pattern, replacement in self.renames.items():
            name = re.sub(pattern, replacement, name)
        return None if name.startswith(self.ignored) else name


@cache
def all_families() -> dict[str, Family]:
    for file in pkgutil.iter_modules(families.__path__):
        import_module(f"{families.__name__}.{file.name}")
    return {kind.__module__.rpartition(".")[2]: kind() for kind in Family.__subclasses__()}


def read_architecture(folder: Path) -> Architecture:
    preprocessor = folder / PREPROCESSOR_FILE
    try:
        config = json.loads((folder / CONFIG_FILE).read_bytes())
        name = next((name for name, each in all_families().items() if each.reads(config)), None)
        if name is None:
            raise ValueError(f"its model_type is {config.get('model_type')}")
        shape = Architecture(family=name, **all_families()[name].architecture(config))
        if preprocessor.exists():
            shape = _with_input_of(json.loads(preprocessor.read_bytes()), shape)
        if not all(0 < deviation < math.inf for deviation in shape.std):
            raise ValueError("its rescale_factor and image_std must be above 0")
        return shape
    except (OSError, ValueError, KeyError, TypeError, AttributeError, ArithmeticError) as error:
        raise InputError(
            f"Cannot use the model in {folder}",
            f"{type(error).__name__}: {error}\nmodel.pretrained takes a vision transformer with a "
            f"{CONFIG_FILE} and safetensors, of one of these kinds: {', '.join(all_families())}.",
        ) from error


def _with_input_of(preprocessor: Config, shape: Architecture) -> Architecture:
    """What the preprocessor of transformers states takes the place of the family's custom."""
    mean, std = preprocessor.get("image_mean", shape.mean), preprocessor.get("image_std", shape.std)
    if not preprocessor.get("do_normalize", True):
        mean, std = [0] * 3, [1] * 3
    white = 255
    if preprocessor.get("do_rescale", True):
        white *= preprocessor.get("rescale_factor", 1 / 255)
    stated = {
        "mean": [number / white for number in mean],
        "std": [number / white for number in std],
        "interpolation": _PILLOW_FILTERS.get(preprocessor.get("resample", 0), shape.interpolation),
    }
    return Architecture(**shape.model_dump() | stated)


def weight_files(folder: Path) -> list[str]:
    """The one file's name, or those of the shards that the index lists."""
    if (folder / WEIGHTS_FILE).exists() or not (index := folder / SHARDS_FILE).exists():
        return [WEIGHTS_FILE]
    try:
        shards = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
        if not shards or not all(re.fullmatch(r"[\w.-]+\.safetensors", name) for name in shards):
            raise ValueError("it must list safetensors files of its own folder")
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"Cannot read {index}", f"{type(error).__name__}: {error}") from error
    return shards
