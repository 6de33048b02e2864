"""A small BiRT in task 2, and the baseline with the same weights, to compare single steps."""

import torch

from benchmarks.baseline import FirstDraft, Replay
from birt_engine.backbones.factory import build_backbone
from birt_engine.backbones.pretrained_weights import load_pretrained
from birt_engine.common.randomness import Generators
from birt_engine.common.task import Task
from birt_engine.data.images.image_set import Images
from birt_engine.training.learner.learner import Learner
from birt_engine.training.learner.method_modules import add_method_modules
from tests.photos import tiny_model
from tests.support import tiny_preset

NOISES = ("label", "representation", "attention", "supervision")
OLD, CURRENT, CLASSES = range(3), range(3, 6), 10
FAST_RECIPE = {
    "model.stem": "conv",
    "model.stem_channels": 8,
    "model.encoder_blocks": 0,
    "model.patch_overlap": 0,
    "augment.replay_flip": 0.5,
    "augment.replay_shift": 0.5,
    "training.optimizer": "muon",
    "loss.old_class_margin": 2.0,
    "loss.consistency_classes": "old",
}
FILTERS = {
    "model.stem": "filters",
    "model.filters": 6,
    "model.filter_size": 3,
    "model.stem_channels": 8,
    "model.blocks": 1,
    "model.encoder_blocks": 0,
    "augment.replay_flip": 0.5,
}


def with_noises(*firing):
    return {f"noise.{noise}.probability": float(noise in firing) for noise in NOISES}


def random_pixels(count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(256, (count, 1, 8, 8), dtype=torch.uint8, generator=generator)


def task_of(classes, evaluation_rows=0):
    return Task(torch.arange(30), torch.arange(evaluation_rows), list(classes), classes.start)


def second_task(overrides=None, device="cpu"):
    """The method, after f_w has moved away from any copy of it."""
    preset = tiny_preset({"model.init_std": 0.2, "memory.batch_size": 6} | (overrides or {}))
    learner = Learner(preset, build_backbone(preset, 1, CLASSES).to(device))
    method = learner.method
    learner.enter(task_of(OLD))
    with torch.no_grad():
        if preset.has_memory:
            method.memory.put({c: method.to_store(random_pixels(5, c).to(device)) for c in OLD})
        method.end_task()
        generator = torch.Generator().manual_seed(1)
        for weight in learner.backbone.classifier.parameters():
            weight += 0.05 * torch.randn(weight.shape, generator=generator).to(device)
    learner.enter(task_of(CURRENT))
    method.begin_task()
    return method


def one_step(method):
    """The current images, their labels, and the method's draws."""
    images = random_pixels(5, seed=9).to(method.device) / 127.5 - 1
    draw = method.draw(Generators(0))
    inputs = {name: tensor.to(method.device) for name, tensor in draw.inputs.items()}
    return images, torch.tensor([3, 4, 5, 3, 4], device=method.device), inputs


def oracle_of(method):
    draft = FirstDraft(method.preset, 1, CLASSES, method.device)
    draft.g.load_state_dict(method.backbone.encoder.state_dict())
    draft.f_w.load_state_dict(method.working.state_dict())
    draft.f_s.load_state_dict(method.semantic.state_dict())
    return draft


def assert_matches_oracle(method, **tolerance):
    images, labels, inputs = one_step(method)
    draft = oracle_of(method)
    replay = Replay(
        method.memory.get("representations")[inputs["replay_rows"]],
        inputs["replay_labels"],
        *map(inputs.get, ("partners", "shares", "attention_noise", "supervision_noise")),
    )
    expected = draft.loss(images, labels, replay, CURRENT.stop)
    loss = sum(method.losses(images, labels, inputs).values())
    torch.testing.assert_close(loss, expected, **tolerance)
    loss.backward()
    expected.backward()
    torch.testing.assert_close(gradients_of(method.working), gradients_of(draft.f_w), **tolerance)


def gradients_of(module):
    return {name: weight.grad for name, weight in module.named_parameters()}


IMAGES = Images(random_pixels(60), torch.arange(60) // 10)


def learner_of(overrides, folder=None):
    preset = tiny_preset({"model.init_std": 0.2, "model.blocks": 3} | overrides)
    if folder:
        preset = tiny_preset({"model.pretrained": str(tiny_model(folder))} | overrides)
    backbone = load_pretrained(preset, folder, 6)[0] if folder else build_backbone(preset, 1, 6)
    add_method_modules(backbone, preset)
    return Learner(preset, backbone)


@torch.no_grad()
def learn_without_gradients(learner, task):
    rows = torch.arange(30 * task, 30 * task + 30)
    learner.enter(Task(rows, rows[:0], list(range(3 * task, 3 * task + 3)), 3 * task))
    learner.give_data(IMAGES, Generators(0))
    learner.method.before_training()
    learner.method.begin_task()
    for images, labels in learner.method.task_batches(8):
        learner.method.losses(images, labels, {})
    learner.method.after_training()


@torch.no_grad()
def shake(module, seed):
    generator = torch.Generator().manual_seed(seed)
    for weight in module.parameters():
        weight += 0.05 * torch.randn(weight.shape, generator=generator)


def features_and_scores(learner):
    for task in range(2):
        learner.method.logged_sums.clear()
        learn_without_gradients(learner, task)
    backbone = learner.backbone
    with torch.no_grad():
        features = backbone.classifier.features(backbone.represent(IMAGES.pixels))
        return features.double().numpy(), backbone.classifier.head(features).numpy()
