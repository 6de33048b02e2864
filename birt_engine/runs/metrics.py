"""Continual-learning metrics, as percentages derived from an evaluation's stored counts."""

from collections.abc import Sequence
from statistics import fmean

from pydantic import BaseModel

from birt_engine.runs.events import Evaluated


class Metrics(BaseModel):
    """One model's figures, taking the latest task evaluated as the last."""

    last_accuracy: float
    average_accuracy: float
    forgetting: float | None
    backward_transfer: float | None
    task_incremental_accuracy: float
    accuracy_matrix: list[list[float]]  # R[i][j]: on task j, after task i
    accuracy_after_task: list[float]  # on all classes seen

    @property
    def figures(self) -> dict[str, float | None]:
        """Those that are single numbers."""
        return self.model_dump(exclude={"accuracy_matrix", "accuracy_after_task"})

    @property
    def task_mean_accuracy(self) -> float:
        """GEM's ACC: every task counts the same, however many images it has."""
        return fmean(self.accuracy_matrix[-1])


def _percent(correct: int, images: int) -> float:
    return 100 * correct / images


def class_accuracy(names: Sequence[str], evaluation: Evaluated) -> dict[str, float]:
    """Of the classes that have evaluation images."""
    counts = zip(names, evaluation.class_correct, evaluation.class_images, strict=False)
    return {name: _percent(correct, images) for name, correct, images in counts if images}


def measure(evaluations: Sequence[Evaluated]) -> Metrics:
    """`evaluations` holds one model's evaluation after each task so far."""
    images = [[sum(row) for row in evaluation.confusion] for evaluation in evaluations]
    rounds = list(zip(evaluations, images, strict=True))
    matrix = [list(map(_percent, evaluation.correct, counts)) for evaluation, counts in rounds]
    seen = [_percent(sum(evaluation.correct), sum(counts)) for evaluation, counts in rounds]
    *earlier, last = matrix
    old_tasks = range(len(earlier))
    forgotten = [max(row[j] for row in earlier[j:]) - last[j] for j in old_tasks]
    transferred = [last[j] - matrix[j][j] for j in old_tasks]
    return Metrics(
        last_accuracy=seen[-1],
        average_accuracy=fmean(seen),
        forgetting=fmean(forgotten) if earlier else None,
        backward_transfer=fmean(transferred) if earlier else None,
        task_incremental_accuracy=_percent(
            sum(evaluations[-1].correct_within_task), sum(images[-1])
        ),
        accuracy_matrix=matrix,
        accuracy_after_task=seen,
    )
