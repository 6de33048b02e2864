"""Accuracy every few training steps, as if the model had to answer at any time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from birt_engine.common.task import Task
from birt_engine.data.images.image_set import Images
from birt_engine.runs.events import Scored
from birt_engine.training.learner.encoding import Poll, encoded
from birt_engine.training.learner.learner import Learner
from birt_engine.training.loop.fit import Fit


class AnytimeScorer:
    """It counts training steps over all tasks, and leaves out fine-tuning."""

    def __init__(self, every_steps: int | None, tasks: Sequence[Task], images: Images) -> None:
        self._every_steps, self._tasks, self._images = every_steps, tasks, images
        self._steps: dict[int, int] = {}  # by task
        self._last_scored = 0

    def is_due(self, fit: Fit) -> bool:
        if self._every_steps is None or fit.phase != "training":
            return False
        self._steps[fit.task] = fit.steps_done
        step = sum(self._steps.values())
        return step % self._every_steps == 0 and step > self._last_scored

    @torch.no_grad()
    def score(self, learner: Learner, task: int, poll: Poll) -> Scored:
        """On the tasks so far, and on later ones that a blurry border has begun to show."""
        current = self._tasks[task]
        shown = self._tasks if learner.backbone.preset.data.blur else self._tasks[: task + 1]
        rows = torch.cat([each.evaluation for each in shown])
        with _evaluation_mode(learner.backbone):
            model = learner.method.model_between_steps()
            chunks = encoded(learner.backbone, self._images, rows, poll)
            answers = [model(tokens)[:, : current.seen].argmax(dim=1) for tokens in chunks]
        correct = int((torch.cat(answers).cpu() == self._images.labels[rows]).sum())
        self._last_scored = sum(self._steps.values())
        return Scored(task=task, step=self._last_scored, correct=correct, images=len(rows))

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps, "last_scored": self._last_scored}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._steps, self._last_scored = state["steps"], state["last_scored"]


@contextmanager
def _evaluation_mode(module: nn.Module) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode
