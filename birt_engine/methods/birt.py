"""BiRT: replay of g's representations under four noises, held to a slow semantic memory.

    L = CE(f_w(g(x)), y) + α CE(f_w(r), y_r) + ρ (β1 D(g(x)) + β2 D(r))

Current and replayed rows share one pass through f_w, and one through f_s.
"""

import copy
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from birt_engine.data.augment import normalise
from birt_engine.methods import noise
from birt_engine.methods.base import CHUNK_ROWS, Draw, Inputs, Losses, Method
from birt_engine.methods.memory import Columns
from birt_engine.methods.token_views import draw_token_views, view_tokens
from birt_engine.models.vit import Classifier, Network
from birt_engine.preset.schema import Preset
from birt_engine.preset.sizes import attended_tokens
from birt_engine.randomness import Generators, reseed
from birt_engine.runs.events import ModelName


def distance(working: Tensor, semantic: Tensor) -> Tensor:
    """D of Eq. 6: the mean over rows of the Euclidean distance, not squared."""
    distances: Tensor = torch.linalg.vector_norm(working - semantic, dim=1)
    return distances.mean()


class Birt(Method):
    def __init__(self, preset: Preset, network: Network) -> None:
        super().__init__(preset, network)
        self.working = network.classifier
        self.semantic: Classifier | None = None  # there is none in task 1
        self._memory_logits: Tensor | None = None  # f_s on every stored row, until f_s moves
        self._attention_generator = torch.Generator(self.device)
        self._augments_replay = preset.augment.replay_flip + preset.augment.replay_shift > 0
        self._current_weight = preset.loss.consistency * preset.loss.consistency_current
        self._replay_weight = preset.loss.consistency * preset.loss.consistency_replay

    def begin_task(self, classes: range) -> None:
        super().begin_task(classes)
        self._memory_logits = None
        if self.semantic and self._replay_weight and self._keeping_logits_pays():
            self._memory_logits = self._semantic_on_memory(self.semantic)

    def learner(self) -> nn.Module:
        return self.working if self.semantic else self.network

    def end_task(self) -> None:
        if self.semantic is None:
            self._begin_consolidating()

    def _begin_consolidating(self) -> None:
        self.network.encoder.requires_grad_(False)
        self.semantic = copy.deepcopy(self.working).requires_grad_(False)

    def models(self, working: Classifier) -> dict[ModelName, Classifier]:
        # In task 1, f_s is the f_w that it is about to be copied from.
        return {"working": working, "semantic": self.semantic or self.working}

    def to_store(self, pixels: Tensor) -> Columns:
        encoded = [self.network.encoder(normalise(chunk)) for chunk in pixels.split(CHUNK_ROWS)]
        return {"representations": torch.cat(encoded).float()}

    def draw_recall(self, rows: Tensor, generators: Generators) -> dict[str, Tensor]:
        inputs = {"replay_rows": rows, "replay_labels": self.memory.labels[rows]}
        if self._augments_replay:
            inputs |= draw_token_views(self.preset, len(rows), generators["replay augmentation"])
        return inputs

    def recalled_representations(self, inputs: Inputs) -> Tensor:
        stored, rows = self.memory.columns["representations"], inputs["replay_rows"]
        if self._augments_replay:
            return view_tokens(stored, rows, inputs["cells"], inputs["flipped"])
        return stored[rows]

    def draw(self, generators: Generators) -> Draw:
        if self.semantic is None:
            return Draw()
        settings, rows, seen = self.preset.noise, self.preset.replay_batch_size, self.classes.stop
        inputs = self.draw_recall(self.memory.sample(rows, generators["replay"]), generators)
        gates = {
            gate: generators[f"{gate} gate"].random() < probability
            for gate, probability in self.preset.gate_probabilities.items()
        }
        if gates["label"]:
            inputs["replay_labels"] = noise.noisy_labels(
                inputs["replay_labels"], seen, settings.label, generators["label"]
            )
        if gates["representation"]:
            inputs |= noise.draw_mixing(rows, settings.representation, generators["representation"])
        if gates["attention"]:
            tokens = attended_tokens(self.preset)
            inputs["attention_noise"] = noise.draw_attention_noise(
                (len(self.working.blocks), rows, self.preset.model.heads, tokens, tokens),
                settings.attention.std,
                reseed(self._attention_generator, generators["attention"]),
            )
        if gates["supervision"]:
            inputs["supervision_noise"] = noise.draw_supervision_noise(
                (rows, seen), settings.supervision, generators["supervision"]
            )
        return Draw(inputs, gates)

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        if self.semantic is None:
            return super().losses(images, labels, inputs)
        replayed = self.recalled_representations(inputs)
        targets = F.one_hot(inputs["replay_labels"], self.classes.stop).float()
        if "partners" in inputs:
            replayed, targets = (
                noise.mix(rows, inputs["partners"], inputs["shares"])
                for rows in (replayed, targets)
            )
        rows = torch.cat([self.network.encoder(images), replayed])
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
        classes = slice(self.classes.start if old_only else None)
        loss = self._current_weight * distance(
            logits[:current, classes], teacher[:current, classes]
        )
        if self._replay_weight:
            supervision = teacher[current:] + inputs.get("supervision_noise", 0)
            loss = loss + self._replay_weight * distance(
                logits[current:, classes], supervision[:, classes]
            )
        return loss

    @torch.no_grad()
    def after_step(self, draw: Draw) -> None:
        if self.semantic and draw.gates["consolidation"]:
            # Eq. 1: θ_s ← γ θ_s + (1 − γ) θ_w
            torch._foreach_lerp_(
                list(self.semantic.parameters()),
                list(self.working.parameters()),
                1 - self.preset.consolidation.decay,
            )
            if self._memory_logits is not None:
                self._memory_logits.copy_(self._semantic_on_memory(self.semantic))

    def _keeping_logits_pays(self) -> bool:
        """Whether refreshing them whenever f_s moves takes fewer rows than it saves."""
        chances = self.preset.gate_probabilities
        saved = self.preset.replay_batch_size * (1 - chances["representation"])
        return not self._augments_replay and len(self.memory) * chances["consolidation"] < saved

    def _semantic_on_memory(self, semantic: Classifier) -> Tensor:
        chunks = self.memory.columns["representations"].split(CHUNK_ROWS)
        return torch.cat([semantic(chunk) for chunk in chunks])

    def state_dict(self) -> dict[str, Any]:
        semantic = self.semantic.state_dict() if self.semantic else None
        return super().state_dict() | {"semantic": semantic}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        if state["semantic"] is not None:
            self._begin_consolidating()
        if self.semantic:
            self.semantic.load_state_dict(state["semantic"])
