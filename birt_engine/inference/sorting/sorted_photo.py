"""What a model makes of one photo, and how much a label for it would teach."""

from typing import Any, NamedTuple

SURE_FROM = 0.8  # below this probability, an answer is doubtful
NEAREST = 4  # known photos that are kept for each


class KnownPhoto(NamedTuple):
    path: str | None
    class_name: str
    digest: str


class SortedPhoto(NamedTuple):
    path: str
    likeliest: dict[str, float]  # probabilities by class, the highest first
    unknown: bool | None  # whether it is like no class; None if the run has no threshold
    novelty: float  # 1 minus the cosine to the nearest stored photo, or for a plain run, class
    group: int | None  # shared by photos that look like each other and like no class
    label: str | None  # the class that the model has for it, if it knows this very photo
    nearest: list[KnownPhoto]
    digest: str
    pixels: str  # the digest of the picture, which a copy with other tags shares

    @property
    def class_name(self) -> str:
        return next(iter(self.likeliest))

    @property
    def probability(self) -> float:
        return self.likeliest[self.class_name]

    @property
    def doubtful(self) -> bool:
        return bool(self.unknown) or self.probability < SURE_FROM

    def as_json(self) -> dict[str, Any]:
        keys = ("probability", "unknown", "novelty", "group", "doubtful", "label")
        return {"path": self.path, "class": self.class_name} | {k: getattr(self, k) for k in keys}
