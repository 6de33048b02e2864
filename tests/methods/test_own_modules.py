"""Methods that own modules, log values or go wrong, and `methods check` on them."""

import json
import pickle
import re

import onnxruntime
import pytest
import torch

import birt_engine
from birt_engine import InputError
from birt_engine.backbones.pretrained_weights import load_pretrained
from birt_engine.common.tensor_files import read_tensors
from birt_engine.methods import F, Method, registry
from birt_engine.runs.folder import Run
from birt_engine.training.learner.method_modules import add_method_modules
from tests.methods.conftest import forget_methods
from tests.photos import photo_preset, photo_run
from tests.runs.helpers import carry_on, outcome
from tests.support import call, tiny_preset


def faults_of(name):
    checked = call("methods", "check", name, "--json")
    findings = json.loads(checked.stdout)
    faults = {(f["backbone"], f["check"]): f["fault"] for f in findings if f["fault"]}
    assert checked.status == bool(faults)
    return faults, len(findings)


@pytest.mark.parametrize(("name", "checks"), [("adapters", 4), ("lora", 4), ("prototypes", 8)])
def test_the_examples_of_the_docs_pass_the_check(plug_in, home, name, checks):
    plug_in(name)
    assert faults_of(name) == ({}, checks)
    assert not home.exists()


def test_adapters_alone_learn_and_their_model_needs_its_plug_in(plug_in, tmp_path):
    plug_in("adapters")
    run = photo_run(tmp_path, {"method": "adapters"})
    model = birt_engine.load_model(run)
    f, original = model.network.classifier, tmp_path / "model" / "model.safetensors"
    weights = read_tensors(original, run.summary().pretrained.sha256)
    assert f.blocks[0].up.weight.equal(weights["encoder.layer.0.mlp.fc1.weight"])
    assert all(block.adapter.up.weight.any() for block in f.blocks)
    images = model.preprocess([photo := tmp_path / "photos" / "cow" / "0.png"])
    assert pickle.loads(pickle.dumps(model))(images).equal(model(images))
    with pytest.raises(InputError, match=r"model\.pretrained: must be set"):
        tiny_preset({"method": "adapters"})
    with pytest.raises(InputError, match="weights do not fit"):
        birt_engine.teach(run, tmp_path / "photos", {"adapters.rank": 3})
    del registry.plug_ins().methods["adapters"]
    forget_methods()
    assert call("report", run.id).status == 0
    refusal = call("predict", run.id, photo)
    assert (refusal.status, "needs the method adapters" in refusal.stderr) == (2, True)


def test_l2p_without_prompts_trains_a_linear_head_alone(tmp_path):
    run = photo_run(tmp_path, {"method": "l2p", "l2p.pool": 0, "data.tasks": 1})
    assert run.summary().last_accuracy == 100
    trained = birt_engine.load_model(run).network.state_dict()
    start = load_pretrained(run.preset, tmp_path / "model", 4)[0].state_dict()
    changed = {name for name, weight in trained.items() if not weight.equal(start[name])}
    assert changed == {"classifier.head.weight", "classifier.head.bias"}


def test_l2ps_prompts_learn_at_their_own_rate(tmp_path):
    """The head starts at zero, so prompts first move in step 2, by 0.744 of Adam's rate."""
    training = {"epochs": 2, "min_steps": 1, "batch_size": 999, "accumulation": 1, "warmup": 0}
    training |= {"learning_rate": 0.001, "schedule": "constant", "weight_decay": 0}
    settings = {f"training.{key}": value for key, value in training.items()}
    run = photo_run(tmp_path, settings | {"method": "l2p", "l2p.prompt_rate": 10, "data.tasks": 1})
    start = load_pretrained(run.preset, tmp_path / "model", 4)[0]
    add_method_modules(start, run.preset)
    trained = birt_engine.load_model(run).network.classifier
    for name, step in [("keys", 2 * 0.001), ("prompts", 0.744 * 0.01)]:
        moved = trained.get_parameter(name) - start.classifier.get_parameter(name)
        assert moved.abs().max().item() == pytest.approx(step, rel=0.02)


def test_prompts_are_exported(tmp_path):
    run = photo_run(tmp_path, {"method": "l2p", "training.learning_rate": 0.03})
    model, files = birt_engine.load_model(run), sorted((tmp_path / "photos").glob("*/0.png"))
    session = onnxruntime.InferenceSession(birt_engine.export_onnx(run, tmp_path))
    exported = session.run(None, {"images": (model.read(files) / 255).numpy()})[0]
    expected = model(model.preprocess(files)).softmax(dim=1).detach()
    torch.testing.assert_close(torch.from_numpy(exported), expected, atol=1e-3, rtol=0)
    assert len(birt_engine.attention_maps(run, files[0])["working"]) == 4


class InsideG(Method):
    @classmethod
    def build_modules(cls, preset, backbone):
        backbone.encoder.blocks.append(torch.nn.LayerNorm(backbone.classifier.head.in_features))


def test_a_module_in_g_learns_from_scratch_and_is_refused_where_g_is_cached(plug_in, tmp_path):
    plug_in("inside", InsideG)
    run = photo_run(tmp_path, {"method": "inside"}, pretrained=False)
    assert birt_engine.load_model(run).network.encoder.blocks[-1].bias.any()
    with pytest.raises(InputError, match="changes g, whose outputs are cached"):
        birt_engine.train(photo_preset(tmp_path, {"method": "inside"}))


class Careless(Method):
    needs_pretrained, steps = True, 0

    @classmethod
    def build_modules(cls, preset, backbone):
        backbone.classifier.forgotten = torch.nn.Linear(1, 1, bias=False)

    def losses(self, images, labels, inputs):
        self.steps += 1
        return {"current": super().losses(images, labels, inputs)["current"] / self.steps}


def test_the_check_finds_an_unused_module_and_unsaved_state(plug_in):
    plug_in("careless", Careless)
    faults, _ = faults_of("careless")
    assert list(faults) == [("pretrained", "training"), ("pretrained", "resume")]
    assert "never changed forgotten.weight" in faults["pretrained", "training"]


class Counting(Method):
    needs_pretrained = True

    @classmethod
    def build_modules(cls, preset, backbone):
        head = backbone.classifier.head
        head.register_buffer("counts", torch.zeros(head.out_features))


def test_the_check_names_a_tensor_that_per_class_omits(plug_in):
    plug_in("counting", Counting)
    faults, _ = faults_of("counting")
    assert list(faults) == [("pretrained", "teaching")]
    assert "the head's counts" in faults["pretrained", "teaching"]


class Failing(Method):
    def losses(self, images, labels, inputs):
        return {"current": F.cross_entropy(images, labels[:1])}


def test_a_failure_names_its_line_and_keeps_its_traceback(plug_in):
    plug_in("failing", Failing)
    summary = birt_engine.train(tiny_preset({"method": "failing"}))
    assert re.search(r"test_own_modules.py, line \d+, in losses: return \{", summary.cause)
    kept = birt_engine.open_run(summary.id).path / "traceback.txt"
    assert "labels[:1]" in kept.read_text(encoding="utf-8")
    assert "\nTraceback (most recent call last):\n" in call("methods", "check", "failing").stderr


class Late(Method):
    """A term from each task's fourth step on, a frozen norm, and values of its own."""

    stores = "representations"

    def before_training(self):
        self.kept["step"] = torch.zeros(())

    def begin_task(self):
        self.backbone.classifier.norm.requires_grad_(False)

    def draw(self, generators):
        draw = super().draw(generators)
        if self.kept["step"].add_(1) > 3:
            draw.inputs["late"] = torch.tensor(0.5)
        return draw

    def losses(self, images, labels, inputs):
        self.log_value("step", self.kept["step"])
        losses = super().losses(images, labels, inputs)
        return {"late": inputs["late"]} | losses if "late" in inputs else losses

    def end_task(self):
        self.log_value("images", sum(len(labels) for _, labels in self.task_batches(7)))


def test_late_terms_and_logged_values_survive_stops(plug_in):
    plug_in("late", Late)
    unbroken, run = (Run.create(tiny_preset({"method": "late"})) for _ in range(2))
    birt_engine.resume(unbroken)
    while carry_on(run, 7).status == "stopped":
        pass
    assert outcome(run) == outcome(unbroken)
    history = run.history()
    assert history.curves[1, "training"].losses["late"] == [0] * 3 + [0.5] * 5
    logged = [e.values for e in history.milestones if e.kind == "measured" and e.task == 1]
    assert logged == [{"step": 2.5}, {"step": 6.5}, {"images": 30}]
    assert not birt_engine.load_model(run).network.classifier.norm.bias.any()
