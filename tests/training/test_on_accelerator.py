"""Every built-in method and backbone on a pretended GPU. See accelerator.py for what it refuses."""

from itertools import product

import pytest
import torch
from starlette.testclient import TestClient

import birt_engine
from birt_engine.checks.sandbox import write_random_model
from birt_engine.methods.naive import Naive
from birt_engine.methods.registry import built_in_methods
from tests.backbones.test_pretrained import tiny_siglip
from tests.inference.serving.asking import scores
from tests.photos import draw_photos, model_settings, tiny_model
from tests.runs.helpers import StopAfter
from tests.stepping import FAST_RECIPE, NOISES, with_noises
from tests.support import tiny_preset
from tests.training.accelerator import playing_a_gpu

SHORT = with_noises(*NOISES) | {
    "data.tasks": 2,
    "data.train_per_class": 3,  # two would tie in herding
    "data.test_per_class": 1,
    "model.blocks": 2,
    "training.epochs": 1,
    "training.batch_size": 8,
    "training.accumulation": 1,
    "memory.size": 10,
    "finetune.epochs": 1,
    "consolidation.probability": 1.0,
}
FILTERS = {"model.stem": "filters", "model.filters": 4, "model.regions": 2, "model.blocks": 1}
BACKBONES = {
    "patches": {"model.dropout": 0.1, "memory.codec": "int8"},
    "conv": FAST_RECIPE | {"memory.codec": "half"},
    "filters": FILTERS
    | {"model.encoder_blocks": 0, "model.stem_channels": 4, "augment.replay_flip": 0.5}
    | {"memory.codec": "product", "memory.codes": 2},
    "strong filters": FILTERS
    | {"model.encoder_blocks": 0, "model.stem_channels": 4, "model.flip_averaging": True}
    | {"model.filter_iterations": 2, "model.colour_filters": 2, "memory.codec": "transform"},
    "pretrained": {"model.encoder_blocks": 0, "model.encoder_precision": "fp32"},
}


def course_of(preset):
    run = birt_engine.open_run(birt_engine.train(preset).id)
    history = run.history()
    notes = [event.text for event in history.milestones if event.kind == "note"]
    if history.status != "finished":
        pytest.fail(notes[-1], pytrace=False)  # where it slipped
    losses = [loss for curve in history.curves.values() for loss in curve.losses["total"]]
    return history.starts[0].device, losses


@pytest.mark.parametrize(
    ("method", "backbone"),
    [
        *product(built_in_methods(), ["patches"]),
        *product(["birt", "icarl"], list(BACKBONES)[1:]),
        ("ridge", "pretrained"),
    ],
)
def test_a_run_keeps_to_its_device_and_never_waits_within_a_step(
    monkeypatch, tmp_path, method, backbone
):
    settings = SHORT | BACKBONES[backbone] | {"method": method}
    if backbone == "pretrained":
        settings["model.pretrained"] = str(tiny_model(tmp_path / "model"))
    _, expected = course_of(preset := tiny_preset(settings))
    monkeypatch.setenv("BIRT_TUI_HOME", str(tmp_path / "with no cache"))
    with playing_a_gpu(monkeypatch):
        assert course_of(preset) == ("meta", pytest.approx(expected, rel=1e-3))


def test_convolutions_avoid_the_layout_that_mps_gets_wrong(monkeypatch):
    preset = tiny_preset(SHORT | FAST_RECIPE | {"data.tasks": 1})
    _, expected = course_of(preset)
    monkeypatch.setattr(torch.Tensor, "is_mps", property(lambda tensor: tensor.is_meta))
    with playing_a_gpu(monkeypatch):
        assert course_of(preset)[1] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda labels: labels + torch.ones(len(labels)), "mixes the host's"),
        (lambda labels: torch.ones(2).to(labels.device), "takes a tensor from the host"),
        (lambda labels: bool(labels.any()), "reads back"),
        (lambda labels: labels.tolist(), "reads back"),
        (lambda labels: labels[labels > 0], "reads back"),
        (lambda labels: labels.double(), "no float64"),
    ],
)
def test_the_accelerator_notices_a_slip(monkeypatch, slip, words):
    monkeypatch.setattr(Naive, "losses", lambda _method, _images, labels, _inputs: slip(labels))
    with playing_a_gpu(monkeypatch):
        assert words in birt_engine.train(tiny_preset(SHORT | {"method": "naive"})).cause


NETWORKS = {"dinov2": tiny_model, "vit": write_random_model, "siglip": tiny_siglip}


def served_by_a_model(root, family, device):
    """Learn, teach with a stop and a resume, and then ask the server about a photo."""
    NETWORKS[family](root / family)
    settings = model_settings(root) | {"model.encoder_precision": "fp32", "runtime.device": device}
    settings |= {"model.pretrained": str(root / family), "training.min_steps": 4}
    test = draw_photos(root / "test", ["ant", "bee"], 1, seed=1)
    birt_engine.learn(draw_photos(root / "few", ["ant", "bee"], 2), settings, test=test)
    eels, control = draw_photos(root / "new", ["eel"], 2), StopAfter(3)
    stopped = birt_engine.teach("few", eels, control=control, on_event=control.on_event)
    taught = birt_engine.resume(stopped.id, device=device)
    assert (stopped.status, taught.status) == ("stopped", "finished"), taught.cause
    with TestClient(
        birt_engine.serving_app(taught.id, device=device), "http://localhost"
    ) as client:
        answer = client.post("/predict", content=(eels / "eel" / "0.png").read_bytes())
    assert answer.status_code == 200, answer.text
    return birt_engine.open_run(taught.id).history().starts[-1].device, scores(answer.json())


@pytest.mark.parametrize("family", ["dinov2", "siglip"])  # vit has the modules of dinov2
def test_a_model_is_learnt_resumed_and_served_on_the_device(monkeypatch, tmp_path, family):
    _, expected = served_by_a_model(tmp_path, family, "cpu")
    monkeypatch.setenv("BIRT_TUI_HOME", str(tmp_path / "with no cache"))
    with playing_a_gpu(monkeypatch):
        found = served_by_a_model(tmp_path, family, "cuda")
    assert found == ("meta", pytest.approx(expected, abs=0.01))
