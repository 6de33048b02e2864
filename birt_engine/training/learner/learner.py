"""A learner: a backbone, a memory and a method, with one state."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.classifier import Classifier
from birt_engine.common.randomness import Generators
from birt_engine.common.task import Task
from birt_engine.common.tensor_files import by_first_name, flattened, under
from birt_engine.config.schema.common import CommonSettings
from birt_engine.data.images.image_set import Images
from birt_engine.memory.episodic import EpisodicMemory
from birt_engine.methods.registry import method_named

State = dict[str, Tensor]


class Learner:
    def __init__(self, preset: CommonSettings, backbone: Backbone) -> None:
        self.backbone = backbone
        self.memory = EpisodicMemory(preset.memory)
        self.method = method_named(preset.method)(preset, backbone, self.memory)

    def enter(self, task: Task) -> None:
        absent = torch.tensor([label not in task.classes for label in range(task.seen)])
        self.method.task, self.method.absent = task, absent.to(self.backbone.device)
        if task.known and self.method.stores == "representations":
            self.backbone.freeze_encoder()  # or what is stored would go stale

    def give_data(self, images: Images, generators: Generators) -> None:
        """Let the method pass over these images, and draw from these outside its steps."""
        self.method._read_images = lambda rows: (images.pixels[rows], images.labels[rows])
        self.method._generators = generators

    @property
    def trained_part(self) -> nn.Module:
        """Without a g that has nothing to learn, whose batch statistics must stay too."""
        trains_g = any(weight.requires_grad for weight in self.backbone.encoder.parameters())
        return self.backbone if trains_g else self.backbone.classifier

    @property
    def classifiers(self) -> list[Classifier]:
        """The working one, and those in the method's copies."""
        parts = [self.backbone, *self.method.copies.values()]
        return [part if isinstance(part, Classifier) else part.classifier for part in parts]

    def grow(self, classes: int) -> None:
        for classifier in self.classifiers:
            classifier.head.grow(classes)
        self.method.grow(classes)

    @property
    def state_bytes(self) -> int:
        """All that is kept between tasks, beyond the weights of the networks."""
        return self.memory.stored_bytes + sum(each.nbytes for each in self.method.kept.values())

    def state_dict(self) -> State:
        parts = {
            "backbone": self.backbone.learnt_state(),
            "memory": self.memory.state_dict(),
            "kept": self.method.kept,
        }
        for name, copy in self.method.copies.items():
            if isinstance(copy, Classifier):
                parts[f"classifiers.{name}"] = copy.state_dict()
            else:
                parts[f"backbones.{name}"] = copy.learnt_state()
        return flattened(parts)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        backbone, method = self.backbone, self.method
        backbone.load_learnt_state(under("backbone", state))
        self.memory.load_state_dict(under("memory", state), backbone.device)
        method.kept = {name: v.to(backbone.device) for name, v in under("kept", state).items()}
        for name, weights in by_first_name(under("classifiers", state)).items():
            method.copies[name] = method.frozen_copy(backbone.classifier)
            method.copies[name].load_state_dict(weights)
        for name, weights in by_first_name(under("backbones", state)).items():
            method.copies[name] = method.frozen_copy(backbone)
            method.copies[name].load_learnt_state(weights)
