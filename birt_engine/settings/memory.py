"""What is kept for replay."""

from typing import Annotated, Literal

from pydantic import Field

from birt_engine.settings.section import DECIDES_NOTHING, AnySpelling, Count, Section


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
        json_schema_extra=DECIDES_NOTHING,
    )
