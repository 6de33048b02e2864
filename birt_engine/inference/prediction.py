"""What a model says about one image. It is plain data, so the app needs no torch to show it."""

from collections.abc import Callable
from typing import Any, NamedTuple

OnUnreadable = Callable[[str, str], object]  # called with a file, and why it cannot be read


class Prediction(NamedTuple):
    path: str
    probabilities: dict[str, float]  # by class name, the likeliest first
    unknown: bool | None  # whether it is like no class; None if the run has no threshold
    doubtful: bool  # whether a person should look at it

    @property
    def class_name(self) -> str:
        return next(iter(self.probabilities))

    @property
    def probability(self) -> float:
        return self.probabilities[self.class_name]

    def as_json(self) -> dict[str, Any]:
        keys = ("probability", "unknown", "doubtful")
        return {"path": self.path, "class": self.class_name} | {k: getattr(self, k) for k in keys}


class SimilarPhoto(NamedTuple):
    """One that the model learnt."""

    path: str | None
    class_name: str
    similarity: float  # the cosine of the two photos' features
    digest: str


class Explanation(NamedTuple):
    path: str
    class_name: str
    probability: float
    unknown: bool | None
    doubtful: bool
    similar: list[SimilarPhoto]  # the most similar first
    map: list[list[float]]  # rows over the whole image, from 0 to 1 where the class is seen most

    @property
    def peak(self) -> tuple[float, float]:
        """Where the map is highest, as shares of the width and of the height."""
        row = max(self.map, key=max)
        return (row.index(max(row)) + 0.5) / len(row), (self.map.index(row) + 0.5) / len(self.map)

    def describe(self) -> str:
        mark = " (unknown)" if self.unknown else " (doubtful)" if self.doubtful else ""
        return f"{self.class_name} {self.probability:.0%}{mark}"

    def as_json(self) -> dict[str, Any]:
        similar = [
            {"path": each.path, "class": each.class_name, "similarity": each.similarity}
            for each in self.similar
        ]
        record = {key.removesuffix("_name"): value for key, value in self._asdict().items()}
        return record | {"similar": similar}


class SortedPhoto(NamedTuple):
    path: str
    likeliest: dict[str, float]  # the few highest probabilities by class, the highest first
    unknown: bool | None
    doubtful: bool
    novelty: float  # 1 minus the cosine to the nearest stored photo, or for a plain run, class
    group: int | None  # shared by photos that look like each other and like no class
    label: str | None  # the class that the model has for it, if it knows this very photo
    nearest: list[SimilarPhoto]
    digest: str
    pixels: str  # the digest of the picture, which a copy with other tags shares

    @property
    def class_name(self) -> str:
        return next(iter(self.likeliest))

    @property
    def probability(self) -> float:
        return self.likeliest[self.class_name]

    def as_json(self) -> dict[str, Any]:
        keys = ("probability", "unknown", "novelty", "group", "doubtful", "label")
        return {"path": self.path, "class": self.class_name} | {k: getattr(self, k) for k in keys}
