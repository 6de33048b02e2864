"""Passes over un-augmented images in evaluation mode: to fit the head, and to evaluate."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.blocks import evaluation_mode
from birt_engine.backbones.classifier import CHUNK_ROWS, Classifier
from birt_engine.backbones.second_encoder import PairedClassifier, PairedHead, fit_regression
from birt_engine.common.task import Task
from birt_engine.data.images.image_set import Images
from birt_engine.runs.events import Evaluated, Scored
from birt_engine.training.learner.encoding import Poll, encoded
from birt_engine.training.learner.learner import Learner
from birt_engine.training.loop.fit import Fit


@torch.no_grad()
def mean_features(backbone: Backbone, images: Images, rows: Tensor, poll: Poll) -> Tensor:
    """The direction in which one class's features lie."""
    features = map(backbone.classifier.features, encoded(backbone, images, rows, poll))
    return F.normalize(F.normalize(torch.cat(list(features))).mean(dim=0), dim=0)


def point_at_new_classes(learner: Learner, images: Images, poll: Poll) -> None:
    """Start each new class's weights in the head at the mean of its features."""
    task = learner.method.task
    new = range(task.known, task.seen)
    rows = [images.rows_of(label, task.train) for label in new]
    means = [mean_features(learner.backbone, images, each, poll) for each in rows]
    for classifier in learner.classifiers if means else []:
        classifier.head.point_at(new, torch.stack(means))


@contextmanager
def second_encoder_apart(
    learner: Learner, others: Iterable[Classifier], images: Images, poll: Poll
) -> Iterator[None]:
    """f trains as it would alone. Then the second encoder's regression is fitted, and blended in.

    It learns from the task's images and the memory. `others` are further copies of f.
    """
    working, memory, method = learner.backbone.classifier, learner.memory, learner.method
    heads = [f.head for f in (*learner.classifiers, *others) if isinstance(f.head, PairedHead)]
    for head in heads:
        head.blend.zero_()
    yield
    if heads and isinstance(working, PairedClassifier):
        stored = torch.arange(len(memory)).split(CHUNK_ROWS) if memory else ()
        tokens = chain(
            encoded(learner.backbone, images, method.task.train, poll),
            (memory.get(method.stores, rows) for rows in stored),
        )
        labels = [
            images.labels[method.task.train].cpu(),
            *([memory.labels.cpu()] if memory else []),
        ]
        features = map(working.second_features, tokens)
        regression = fit_regression(features, torch.cat(labels), working.head.out_features)
        for head in heads:
            head.take_regression(*regression)


@torch.no_grad()
def evaluate(
    backbone: Backbone,
    models: Mapping[str, Classifier],
    images: Images,
    tasks: Sequence[Task],
    finetuned: bool,
    poll: Poll,
) -> list[Evaluated]:
    """Evaluate on `tasks`, those seen so far. The models share one pass through g."""
    rows, seen = torch.cat([task.evaluation for task in tasks]), tasks[-1].seen
    logits: dict[str, list[Tensor]] = {name: [] for name in models}
    for tokens in encoded(backbone, images, rows, poll):
        for name, model in models.items():
            logits[name].append(model(tokens)[:, :seen])
    return [
        count_outcomes(torch.cat(chunks).cpu(), images.labels[rows], tasks, name, finetuned)
        for name, chunks in logits.items()
    ]


def count_outcomes(
    logits: Tensor, labels: Tensor, tasks: Sequence[Task], model: str, finetuned: bool
) -> Evaluated:
    """The rows are the tasks' evaluation rows, task by task."""
    count, classes = len(tasks), logits.shape[1]
    holds = torch.zeros(count, classes, dtype=torch.bool)
    for index, task in enumerate(tasks):
        holds[index, task.own_classes] = True
    sizes = torch.tensor([len(task.evaluation) for task in tasks])
    own_task, predicted = torch.arange(count).repeat_interleave(sizes), logits.argmax(dim=1)
    holds[own_task, labels] = True  # a lesson may be scored on earlier classes
    within_task = logits.masked_fill(~holds[own_task], -torch.inf).argmax(dim=1)
    # A class that tasks share counts for the image's own task, or else for the first that has it.
    predicted_task = own_task.where(holds[own_task, predicted], holds.byte().argmax(0)[predicted])
    pairs = own_task * count + predicted_task
    return Evaluated(
        task=count - 1,
        model=model,
        finetuned=finetuned,
        correct=own_task[predicted == labels].bincount(minlength=count).tolist(),
        correct_within_task=own_task[within_task == labels].bincount(minlength=count).tolist(),
        confusion=pairs.bincount(minlength=count**2).view(count, count).tolist(),
        class_correct=labels[predicted == labels].bincount(minlength=classes).tolist(),
        class_images=labels.bincount(minlength=classes).tolist(),
    )


class AnytimeScorer:
    """Accuracy every few training steps, counted over all tasks and without fine-tuning."""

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
        with evaluation_mode(learner.backbone):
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
