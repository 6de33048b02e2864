"""A task: the rows of the data set that are learnt together."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Task:
    """Classes are numbered in the order in which they are first met. Tasks may share them."""

    train: Tensor  # row numbers, on the host
    evaluation: Tensor
    classes: list[int]
    known: int  # how many classes the tasks before it had
    name: str | None = None  # of its domain
    blurred_in: tuple[int, ...] = ()  # those of `classes` that `data.blur` took from other tasks

    @property
    def own_classes(self) -> list[int]:
        return [label for label in self.classes if label not in self.blurred_in]

    @property
    def seen(self) -> int:
        return max(self.known, max(self.classes) + 1)
