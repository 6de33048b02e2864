"""Training a change, which may have nothing to train on, or nothing to be tested on."""

from dataclasses import replace
from typing import TYPE_CHECKING

import torch

from birt_engine.training.hardware import Hardware
from birt_engine.training.loop.passes import count_outcomes
from birt_engine.training.loop.trainer import Host, Stage, Trainer

if TYPE_CHECKING:
    from birt_engine.models.setup import ChangeSetup


class ChangeTrainer(Trainer):
    def __init__(self, setup: "ChangeSetup", hardware: Hardware, host: Host) -> None:
        self._setup = setup
        super().__init__(setup.preset, setup.learner, setup.stream, hardware, host)
        self.tuned = setup.upcoming.tuned

    def _all_stages(self) -> list[Stage]:
        stages = super()._all_stages()
        if not self._setup.upcoming.is_trained:
            stages = [stage for stage in stages if stage.phase in ("herding", "evaluating")]
        if self.learner.memory and not len(self.train_images):  # an edit changed it, if anything
            stages.insert(0, Stage(0, "herding", Trainer._announce_memory))
        if len(self.evaluation_images):
            return stages
        unscored = [stage for stage in stages if stage.phase != "evaluating"]
        return [*unscored, next(stage for stage in stages if stage.phase == "evaluating")]

    def _herd(self, task: int) -> None:
        """Where every row fits, the memory takes them as they are."""
        rows, images, memory = self._setup.upcoming.rows, self.train_images, self.learner.memory
        counts, digests = images.counts(self.tasks[task].seen), list(images.identities())
        like = {"representations": images.pixels[torch.arange(1)].half()}
        if rows and memory.share_after(len(counts), like, dict(enumerate(counts))) == max(counts):
            stacked = torch.stack([rows[digest] for digest in digests]).to(self.hardware.device)
            memory.fill({"representations": stacked}, counts, digests)
            self._announce_memory(task)
        else:
            super()._herd(task)

    def _evaluate(self, task: int, finetuned: bool = False) -> None:
        """Without test photos, the cross-validation gives the score."""
        if len(self.evaluation_images):
            super()._evaluate(task, finetuned)
        elif scores := self._setup.validation.out_of_fold:
            scored = replace(self.tasks[0], evaluation=scores.rows)
            labels, model = self.train_images.labels[scores.rows], self.preset.headline_model
            self.host.emit(count_outcomes(scores.logits, labels, [scored], model, finetuned))
