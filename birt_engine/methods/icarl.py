"""iCaRL (Rebuffi and others, 2017, arXiv 1611.07725).

It trains on the task's images and the memory's together, with a sigmoid for each class. A new
class's target is the label, and an old class's is what the network said before the task (its
Algorithm 3). It classifies by the nearest mean of the memory's images (its Algorithm 1).

The paper trains from scratch. On a pretrained network, sigmoids that start far from their targets
would ruin the features, and those are all that the answers depend on. So there, each new class's
sigmoid is first fitted to the features as they are, and training then goes on at a lower rate.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from birt_engine.methods import F, Head, Inputs, Losses, Method, Section, torch

if TYPE_CHECKING:
    from collections.abc import Iterator

    from torch import Tensor

    from birt_engine.methods import Backbone, Classifier, CommonSettings

_PRETRAINED_RATE = 0.2  # times the preset's; 0.1 and 0.33 did equally well on validation images
_PROBE_PENALTY = 0.02  # as a share of the features' mean variance
_PROBE_ITERATIONS = 50


def _probes(preset: CommonSettings) -> bool:
    return bool(preset.model.pretrained and preset.table("icarl").probe)


class IncrementalClassifier(Method):
    """iCaRL: distils old classes on new and stored images, and picks the nearest class mean."""

    title = "iCaRL"
    checked_against = "its authors' code, for herding and the class means"
    stores = "images"
    terms = ("current", "distillation")
    model_names = ("means", "working")

    class Settings(Section):
        """The iCaRL baseline."""

        probe: bool = Field(
            True,
            description="On a pretrained network, use a linear head, fit it to each task before "
            f"training, and train at {_PRETRAINED_RATE} times the rate. Off, it has the preset's "
            "head and rate.",
        )

    @classmethod
    def has_cosine_head(cls, preset: CommonSettings) -> bool:
        return super().has_cosine_head(preset) and not _probes(preset)

    @classmethod
    def additions(cls, preset: CommonSettings) -> Iterator[str]:
        yield from super().additions(preset)
        if _probes(preset):
            yield "a linear head that is fitted before each task, and a lower rate (icarl.probe)"

    @classmethod
    def build_modules(cls, preset: CommonSettings, backbone: Backbone) -> None:
        if _probes(preset):
            classes, width = backbone.classifier.head.weight.shape
            backbone.classifier.head = Head(width, classes)

    def before_training(self) -> None:
        known, seen, classifier = self.task.known, self.task.seen, self.backbone.classifier
        if not _probes(self.preset) or known == seen:
            return
        batches = [(classifier.features(rows), labels) for rows, labels in self.task_batches()]
        if self.memory:
            stored = classifier.features_in_chunks(self.memory.get("images"))
            batches.append((stored, self.memory.labels))
        features, labels = (
            torch.cat([part.cpu() for part in parts]) for parts in zip(*batches, strict=True)
        )
        weights, biases = _fitted_sigmoids(features, F.one_hot(labels, seen)[:, known:].float())
        classifier.head.weight[known:seen].copy_(weights)
        classifier.head.bias[known:seen].copy_(biases)

    def rate_multiple(self, weight: str) -> float:
        return _PRETRAINED_RATE if _probes(self.preset) else 1

    def replayed_rows(self) -> int:
        """The memory's share of a batch that is drawn from it and the task together."""
        batch = min(self.preset.training.batch_size, len(self.task.train))
        return max(1, round(batch * len(self.memory) / len(self.task.train)))

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        if self.memory:
            images = torch.cat([images, self.recalled_images(inputs)])
            labels = torch.cat([labels, inputs["replay_labels"]])
        logits = self.seen(self.backbone(images))
        targets = F.one_hot(labels, self.task.seen).float()
        if previous := self.copies.get("previous"):
            targets = self.seen(previous(images)).sigmoid().where(self.absent, targets)
        by_class = F.binary_cross_entropy_with_logits(logits, targets, reduction="none").mean(dim=0)
        losses = {"current": (by_class * ~self.absent).sum()}
        return losses | {"distillation": (by_class * self.absent).sum()} if previous else losses

    def end_task(self) -> None:
        self.copies["previous"] = self.frozen_copy(self.backbone)

    def models(self, working: Classifier) -> dict[str, Classifier]:
        tokens = self.backbone.represent(self.memory.get("images"))
        features = F.normalize(working.features_in_chunks(tokens))
        means = torch.stack([rows.mean(dim=0) for rows in features.split(self.memory.counts)])
        # Among unit vectors the nearest has the largest product, so the means serve as a head.
        nearest = self.frozen_copy(working)
        nearest.head.point_at(range(len(means)), F.normalize(means.nan_to_num()))  # NaN if empty
        return {"means": nearest, "working": working}


def _fitted_sigmoids(features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The weights and biases of a logistic regression for each column of `targets`."""
    mean = features.mean(dim=0)
    centred = features - mean
    penalty = _PROBE_PENALTY * centred.square().mean()
    weights = torch.zeros(targets.shape[1], len(mean), requires_grad=True)
    biases = torch.zeros(targets.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weights, biases], max_iter=_PROBE_ITERATIONS, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        logits = F.linear(centred, weights, biases)
        errors = F.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
        (total := errors / len(targets) + penalty * weights.square().sum()).backward()
        return total

    optimizer.step(loss)
    return weights, biases - weights @ mean
