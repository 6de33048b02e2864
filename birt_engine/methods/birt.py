"""BiRT: replay of g's representations under four noises, held to a slow semantic memory.

    L = CE(f_w(g(x)), y) + α CE(f_w(r), y_r) + ρ (β1 D(g(x)) + β2 D(r))

Current and replayed rows share one pass through f_w, and one through f_s.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from birt_engine.config.schema.section import Share
from birt_engine.methods import Draw, F, Inputs, Losses, Method, Section, _noises, torch

if TYPE_CHECKING:
    from collections.abc import Iterator

    from torch import Tensor

    from birt_engine.backbones.classifier import Classifier
    from birt_engine.common.randomness import Generators
    from birt_engine.config.schema.common import CommonSettings


class Consolidation(Section):
    """How the semantic memory f_s follows the working model f_w (Eq. 1)."""

    probability: Share = Field(0.003, description="Chance in each step that f_s moves (α_e).")
    decay: Share = Field(0.005, description="The share of the old f_s that a move keeps (γ).")
    after_task: bool = Field(
        False,
        description="f_s becomes a copy of f_w after every task, and not only after the first. "
        "With a probability of 0, it is a frozen teacher.",
    )


def distance(working: Tensor, semantic: Tensor) -> Tensor:
    """D of Eq. 6: the mean over rows of the Euclidean distance, not squared."""
    distances: Tensor = torch.linalg.vector_norm(working - semantic, dim=1)
    return distances.mean()


class Birt(Method):
    """BiRT: replays g's representations under four noises, held to a slow semantic memory."""

    title = "BiRT"
    checked_against = "the replication's equations and figures"
    stores = "representations"
    terms = ("current", "replay", "consistency")
    model_names = ("working", "semantic")
    untuned_models = ("semantic",)
    reads = ("loss.", "evaluation.model")
    tables: ClassVar = {"consolidation": Consolidation, "noise": _noises.Noise}

    @classmethod
    def gates(cls, preset: CommonSettings) -> dict[str, float]:
        noise = preset.table("noise")
        return {
            "label": noise.label.probability,
            "representation": noise.representation.probability,
            "attention": noise.attention.probability if noise.attention.enabled else 0.0,
            "supervision": noise.supervision.probability,
            "consolidation": preset.table("consolidation").probability,
        }

    @classmethod
    def headline_model(cls, preset: CommonSettings) -> str:
        return preset.evaluation.model

    @classmethod
    def doubts(cls, preset: CommonSettings, steps: int) -> Iterator[str]:
        yield from super().doubts(preset, steps)
        consolidation = preset.table("consolidation")
        moved = 1 - (1 - consolidation.probability * (1 - consolidation.decay)) ** steps
        if cls.headline_model(preset) == "semantic" and moved < 0.5:
            yield (
                f"A task has only {steps} steps, in which f_s moves {moved:.0%} of the way to f_w. "
                "Raise training.min_steps or consolidation.probability, lower consolidation.decay, "
                "or set evaluation.model to working."
            )

    @property
    def working(self) -> Classifier:
        return self.backbone.classifier

    @property
    def semantic(self) -> Classifier | None:
        """There is none in task 1."""
        return self.copies.get("semantic")

    def begin_task(self) -> None:
        loss = self.preset.loss
        self._current_weight = loss.consistency * loss.consistency_current
        self._replay_weight = loss.consistency * loss.consistency_replay
        self._memory_logits: Tensor | None = None  # f_s on every stored row, until f_s moves
        if self.semantic and self._replay_weight and self._keeping_logits_pays():
            self._memory_logits = self._semantic_on_memory(self.semantic)

    def end_task(self) -> None:
        if self.semantic is None or self.preset.table("consolidation").after_task:
            self.copies["semantic"] = self.frozen_copy(self.working)

    def models(self, working: Classifier) -> dict[str, Classifier]:
        # In task 1, f_s is the f_w that it is about to be copied from.
        return {"working": working, "semantic": self.semantic or self.working}

    def model_between_steps(self) -> Classifier:
        return self.models(self.working)[self.headline_model(self.preset)]

    def draw(self, generators: Generators) -> Draw:
        draw = super().draw(generators)
        inputs, fired = draw.inputs, draw.gates.get
        noise, rows, seen = self.preset.table("noise"), self.replayed_rows(), self.task.seen

        def spared(name: str) -> Tensor:
            share = getattr(noise, name).row_share
            return _noises.draw_spared_rows(rows, share, generators[f"{name} rows"])

        if fired("label"):
            classes = self.task.classes if noise.label.classes == "current" else range(seen)
            inputs["replay_labels"] = _noises.noisy_labels(
                inputs["replay_labels"], classes, noise.label, generators["label"]
            )
        if fired("representation"):
            inputs |= _noises.draw_mixing(rows, noise.representation, generators["representation"])
            inputs["shares"][spared("representation")] = 1
            if noise.representation.extrapolation:
                inputs["classmates"] = _noises.classmates(inputs["replay_labels"])
        if fired("attention"):
            inputs["attention_noise"] = _noises.draw_attention_noise(
                self.working.attention_shape(rows),
                noise.attention.std,
                generators.on_device("attention", self.device),
            )
            inputs["attention_noise"][:, spared("attention")] = 0
        if fired("supervision"):
            inputs["supervision_noise"] = _noises.draw_supervision_noise(
                (rows, seen), noise.supervision, generators["supervision"]
            )
            inputs["supervision_noise"][spared("supervision")] = 0
        return draw

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        if self.semantic is None:
            return super().losses(images, labels, inputs)
        replayed = self.recalled_representations(inputs)
        targets = F.one_hot(inputs["replay_labels"], self.task.seen).float()
        if "partners" in inputs:
            replayed = _noises.mix(replayed, inputs["partners"], inputs["shares"])
            targets = _noises.mix(targets, inputs["partners"], inputs["shares"])
        if "classmates" in inputs:
            away = self.preset.table("noise").representation.extrapolation
            replayed = replayed.lerp(replayed[inputs["classmates"]], -away)
        rows = torch.cat([self.backbone.encode(images), replayed])
        logits = self.seen(self.working(rows, inputs.get("attention_noise")))
        on_current, on_replayed = logits.tensor_split([len(images)])
        losses = {
            "current": self.current_loss(on_current, labels),
            "replay": self.preset.loss.replay * F.cross_entropy(on_replayed, targets),
        }
        if self._current_weight or self._replay_weight:
            teacher = self._semantic_logits(self.semantic, rows, len(images), inputs)
            losses["consistency"] = self._consistency(logits, teacher, len(images), inputs)
        return losses

    def _semantic_logits(
        self, semantic: Classifier, rows: Tensor, current_rows: int, inputs: Inputs
    ) -> Tensor:
        """f_s on the current rows, and on the replayed ones unless they carry no weight."""
        if self._memory_logits is not None and "partners" not in inputs:
            kept = self._memory_logits[inputs["replay_rows"]]
            return self.seen(torch.cat([semantic(rows[:current_rows]), kept]))
        return self.seen(semantic(rows if self._replay_weight else rows[:current_rows]))

    def _consistency(self, logits: Tensor, teacher: Tensor, current: int, inputs: Inputs) -> Tensor:
        """ρ L_cr (Eqs. 6 and 7). The first `current` rows are the current task's."""
        old_only = self.preset.loss.consistency_classes == "old"
        classes = slice(self.task.known if old_only else None)
        loss = self._current_weight * distance(
            logits[:current, classes], teacher[:current, classes]
        )
        if self._replay_weight:
            supervision = teacher[current:] + inputs.get("supervision_noise", 0)
            loss = loss + self._replay_weight * distance(
                logits[current:, classes], supervision[:, classes]
            )
        return loss

    def after_step(self, draw: Draw) -> None:
        if self.semantic and draw.gates["consolidation"]:
            # Eq. 1: θ_s ← γ θ_s + (1 − γ) θ_w
            torch._foreach_lerp_(
                list(self.semantic.parameters()),
                list(self.working.parameters()),
                1 - self.preset.table("consolidation").decay,
            )
            if self._memory_logits is not None:
                self._memory_logits.copy_(self._semantic_on_memory(self.semantic))

    def _keeping_logits_pays(self) -> bool:
        """Whether refreshing them whenever f_s moves takes fewer rows than it saves."""
        chances, augment = self.gates(self.preset), self.preset.augment
        saved = self.replayed_rows() * (1 - chances["representation"])
        is_augmented = augment.replay_flip + augment.replay_shift > 0
        rows_stay = self.filling(self.preset) == "by herding" and not is_augmented
        return rows_stay and len(self.memory) * chances["consolidation"] < saved

    def _semantic_on_memory(self, semantic: Classifier) -> Tensor:
        return semantic.in_chunks(self.memory.get("representations"))
