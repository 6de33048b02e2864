"""The later use of a finished run: what it keeps, and how it is taught."""

from pydantic import Field

from birt_engine.config.schema.section import NO_EFFECT_ON_RESULTS, LearningRate, Section


class Keep(Section):
    """What a finished run keeps, for lessons and for predicting."""

    held_out: int = Field(
        5,
        ge=0,
        le=10_000,
        description="Keep g's outputs for this many evaluation images of each class, so that a "
        "lesson can measure what it cost. They are never trained on. 0 keeps none.",
        json_schema_extra=NO_EFFECT_ON_RESULTS,
    )
    unknown_share: float = Field(
        0.05,
        ge=0,
        le=0.5,
        description="The share of known images that `predict` may call unknown. 0 never does.",
        json_schema_extra=NO_EFFECT_ON_RESULTS,
    )
    max_error: float | None = Field(
        None,
        gt=0,
        le=0.5,
        description="Promise this error rate for the answers that are not marked doubtful, such as "
        "0.05. Unset, an answer is doubtful below a probability of 80%.",
        json_schema_extra=NO_EFFECT_ON_RESULTS,
    )


class Lesson(Section):
    """How lessons differ from the run that they are taught to."""

    learning_rate: LearningRate | None = Field(
        None,
        description="Their training.learning_rate. A lower one forgets less over many small "
        "lessons. Unset, the parent's.",
        json_schema_extra=NO_EFFECT_ON_RESULTS,
    )
