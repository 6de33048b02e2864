"""The machine."""

from typing import Annotated, Literal

from pydantic import Field

from birt_engine.config.schema.section import NO_EFFECT_ON_RESULTS, AnySpelling, Section

NumberedGpu = Annotated[str, Field(pattern=r"^cuda:(0|[1-9][0-9]?)$", examples=["cuda:1"])]
TrackerName = Annotated[Literal["tensorboard", "mlflow", "wandb"], AnySpelling]


class Runtime(Section):
    """Where and how the run computes."""

    device: Annotated[Literal["auto", "cuda", "mps", "cpu"] | NumberedGpu, AnySpelling] = Field(
        "auto",
        description="`auto` picks CUDA, then MPS, then the CPU. `cuda:1` is the second GPU.",
        json_schema_extra=NO_EFFECT_ON_RESULTS,
    )
    precision: Annotated[Literal["auto", "fp32", "bf16"], AnySpelling] = Field(
        "fp32",
        description="`bf16` is autocast, which is slow on CPUs that only emulate it. `auto` is "
        "`bf16` on CUDA devices that have it, otherwise `fp32`.",
    )
    cuda_graphs: bool = Field(
        False,
        description="Replay each step as one CUDA graph.",
        json_schema_extra=NO_EFFECT_ON_RESULTS,
    )
    threads: int | None = Field(
        None,
        ge=1,
        le=1024,
        description="CPU threads. Unset, one for each core that the process may use.",
        json_schema_extra=NO_EFFECT_ON_RESULTS,
    )
    checkpoint_seconds: float = Field(
        60.0,
        ge=0,
        le=86400,
        description="Seconds between checkpoints within a task.",
        json_schema_extra=NO_EFFECT_ON_RESULTS,
    )
    trackers: TrackerName | list[TrackerName] | None = Field(
        None,
        description="Also log the curves there while the run trains. Each needs the extra of its "
        "name, and writes local files unless its own environment variables say otherwise.",
        json_schema_extra=NO_EFFECT_ON_RESULTS,
    )

    @property
    def tracker_names(self) -> list[str]:
        listed = [self.trackers] if isinstance(self.trackers, str) else self.trackers
        return list(dict.fromkeys(listed or ()))
