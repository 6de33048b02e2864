"""A table of a preset, and the kinds of value that many keys share."""

import re
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MAX_SEED = 2**32 - 1
# For a field's `json_schema_extra`: runs that differ only there are one experiment.
NO_EFFECT_ON_RESULTS: dict[str, Any] = {"decides": False}


def plain_spelling(choice: object) -> object:
    """`CIFAR-10` is `cifar10`, and `DER++` is `derpp`."""
    return _plain(choice) if isinstance(choice, str) else choice


@lru_cache  # listing runs reads the same few words thousands of times
def _plain(choice: str) -> str:
    return re.sub(r"[\s_-]", "", choice).lower().replace("+", "p")


AnySpelling = BeforeValidator(plain_spelling)
Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1000)]
Seed = Annotated[int, Field(ge=0, le=MAX_SEED)]
Count = Annotated[int, Field(ge=1, le=10_000_000)]
LearningRate = Annotated[float, Field(gt=0, le=10)]


class Section(BaseModel):
    """A table of settings, each with a default and a description."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)
