"""What is kept for replay."""

import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from birt_engine.config.schema.section import (
    NO_EFFECT_ON_RESULTS,
    AnySpelling,
    Count,
    Section,
    plain_spelling,
)

# Each codec's file, by the codec's name. They are listed and not imported, as they import this.
CODEC_FILES = {"none": "base"} | {
    str(plain_spelling(file.name)): file.name
    for file in pkgutil.iter_modules([str(Path(__file__).parents[2] / "memory" / "codecs")])
    if file.name != "base"
}
if TYPE_CHECKING:
    CodecName = str
else:
    CodecName = Literal[*CODEC_FILES]


class Memory(Section):
    """The episodic memory, shared equally by the classes seen."""

    size: Count = Field(
        500, description="The most rows that the memory (D_m) holds, unless `bytes` is set."
    )
    bytes: int | None = Field(
        None,
        ge=1,
        le=10**13,
        description="A budget in bytes, in place of `size`. It counts all that is stored for "
        "replay: rows, labels, logits and code books.",
    )
    codec: Annotated[CodecName, AnySpelling] = Field(
        "none",
        description="How stored representations are compressed: to `half` precision, to 8 or 4 "
        "bits a number, by `product` quantisation or by `transform` coding. Stored pixels are "
        "left as they are.",
    )
    codes: int = Field(
        8, ge=1, le=4096, description="Bytes per token with `product` and `transform`."
    )
    batch_size: int | None = Field(
        None, ge=1, le=65536, description="Replayed rows in a step. Unset, training.batch_size."
    )
    selection: Annotated[Literal["auto", "herding", "reservoir"], AnySpelling] = Field(
        "auto",
        description="How rows are chosen: by `herding` after each task, or by `reservoir` sampling "
        "during it. `auto` follows the method's paper.",
    )
    herding: Annotated[Literal["features", "representations"], AnySpelling] = Field(
        "features",
        description="What Algorithm 2 matches the class mean on (φ): the normalised `features` "
        "before the head, as BiRT's authors do, or g's `representations`, as the replication does.",
    )
    thumbnails: bool | None = Field(
        None,
        description="Save small pictures of the rows' images, for display only. "
        "Unset, on except for your own images, since run folders get shared.",
        json_schema_extra=NO_EFFECT_ON_RESULTS,
    )
