"""The tuned encoder against the plain module, and its use by a finished run."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F

import birt_engine
from birt_engine.backbones import cpu_encoder, cpu_linears
from birt_engine.backbones.architecture import Architecture
from birt_engine.backbones.cpu_linears import Int8Linear, Int8LinearAfterGelu, has_onednn
from birt_engine.backbones.pretrained import PretrainedBackbone
from birt_engine.common.workers import single_core_workers
from birt_engine.training.learner import encoding, saved_model
from birt_engine.training.learner.encoding import (
    encoder_identity,
    encoder_precision,
    storing_encoder,
)
from tests.photos import photo_run

on_x86 = pytest.mark.skipif(not has_onednn(), reason="needs oneDNN's x86 kernels")
PIXELS = torch.randint(256, (5, 3, 16, 16), generator=torch.Generator().manual_seed(0)).byte()


def backbone_in(precision, gated=False, settings=None):
    """With no bias of 0 and no scale of 1, so that folding any of them wrongly shows."""
    settings = {"data.path": ".", "data.image_size": 16} | (settings or {})
    preset = birt_engine.load_preset("photos", settings | {"model.encoder_precision": precision})
    sizes = {"width": 24, "blocks": 3, "heads": 2, "mlp_width": 40, "patch_size": 4}
    backbone = PretrainedBackbone(
        preset, Architecture(family="dinov2", gated_mlp=gated, **sizes), 2
    )
    generator = torch.Generator().manual_seed(0)
    for weight in backbone.parameters():
        weight.data = torch.randn(weight.shape, generator=generator) * (weight.ndim == 1 or 0.2)
    return backbone


def error_of(backbone, pixels=PIXELS):
    exact, stored = backbone.encode(backbone.prepare(pixels)), storing_encoder(backbone)(pixels)
    assert (stored.dtype, stored.shape) == (torch.half, exact.shape)
    return (stored - exact).norm() / exact.norm()


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 1e-3), ("bf16", 3e-2), ("fastest", 6e-2)]
)
def test_the_stored_outputs_are_gs_up_to_rounding(precision, tolerance, gated):
    assert error_of(backbone_in(precision, gated)) < tolerance


@pytest.mark.parametrize("settings", [{"model.tokens": 9}, {"model.encoder_blocks": 0}])
def test_g_may_merge_its_tokens_or_have_no_block(settings):
    assert error_of(backbone_in("fp32", settings=settings)) < 1e-3


@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_grey_image_is_encoded_in_int8(level):
    assert error_of(backbone_in("fastest"), torch.full((1, 1, 16, 16), level).byte()) < 6e-2


def without_x86_kernels(monkeypatch):
    for module in (cpu_linears, encoding):
        monkeypatch.setattr(module, "has_onednn", lambda: False)
    for module in (cpu_linears, cpu_encoder):
        monkeypatch.setattr(module, "has_bf16", lambda: False)


def test_without_x86_kernels_fastest_is_the_plain_module(monkeypatch):
    without_x86_kernels(monkeypatch)
    assert encoder_precision(backbone := backbone_in("fastest")) == "fp32"
    assert error_of(backbone) < 1e-3


@on_x86
def test_fastest_is_not_int8_on_a_first_zen(monkeypatch):
    monkeypatch.setattr(cpu_linears, "has_bf16", lambda: False)
    for has_clwb, expected in ((False, "fp32"), (True, "int8")):
        features = {"sse4a": True, "clwb": has_clwb}
        monkeypatch.setattr(torch.cpu, "get_capabilities", features.copy)
        assert cpu_linears.choose_precision("fastest", torch.device("cpu")) == expected


@on_x86
@pytest.mark.parametrize("gated", [False, True])
def test_int8_rounds_alike_without_its_kernels(monkeypatch, gated):
    monkeypatch.setattr(cpu_encoder, "has_bf16", lambda: False)
    backbone = backbone_in("int8", gated)
    native, exact = storing_encoder(backbone)(PIXELS), backbone.encode(backbone.prepare(PIXELS))
    without_x86_kernels(monkeypatch)
    emulated = storing_encoder(backbone)(PIXELS)
    assert (emulated - native).float().norm() < 0.2 * (exact - native).norm()


@on_x86
def test_a_run_keeps_its_precision_on_another_machine(tmp_path, monkeypatch):
    run = photo_run(tmp_path, {"model.encoder_precision": "fastest"})
    assert run.summary().pretrained.precision == "int8"
    without_x86_kernels(monkeypatch)
    assert encoder_precision(birt_engine.load_model(run).network) == "int8"


@on_x86
def test_each_precision_has_its_own_identity():
    assert len({encoder_identity(backbone_in(each)) for each in ("fp32", "bf16", "fastest")}) == 3


@on_x86
def test_an_image_gets_the_same_bits_in_any_batch_and_from_any_thread(two_threads):
    encode = storing_encoder(backbone_in("fastest"))
    with ThreadPoolExecutor(3) as pool:
        alone = torch.cat(list(pool.map(encode, PIXELS.split(1))))
    assert torch.equal(encode(PIXELS), alone)
    assert torch.equal(encode(PIXELS.flip(0)[:3]), alone.flip(0)[:3])


def test_workers_have_one_thread_each_and_leave_the_others_theirs(two_threads):
    workers = single_core_workers()
    assert {workers.submit(torch.get_num_threads).result() for _ in range(6)} == {1}
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2


@on_x86
def test_no_two_int8_products_overflow_16_bits(monkeypatch):
    """As they would on a CPU without VNNI, which this need not be."""
    seen = []
    monkeypatch.setattr(torch.ops.onednn, "qlinear_prepack", lambda levels, _: seen.append(levels))
    weight = torch.randn(50, 64, generator=torch.Generator().manual_seed(0))
    Int8LinearAfterGelu(torch.cat([weight, weight.sign()]), torch.zeros(100))
    pairs = seen[0].int().unflatten(1, (-1, 2))
    assert 255 * max(pairs.clamp(min=0).sum(2).max(), -pairs.clamp(max=0).sum(2).min()) < 2**15


@on_x86
@pytest.mark.parametrize("shift", [-9, 0, 9])
@pytest.mark.parametrize("spread", [0, 1])
def test_int8_takes_inputs_of_any_sign_or_all_alike(shift, spread):
    generator = torch.Generator().manual_seed(0)
    weight, rows = torch.randn(2, 8, 33, generator=generator)
    rows, bias = shift + spread * rows, torch.ones(8)
    exact = rows @ weight.T + bias
    rounded = Int8Linear(weight, bias, torch.float32, gelu=None)(rows)
    assert (rounded - exact).norm() < 0.03 * exact.norm()


def test_int8_keeps_the_zeros_of_a_sparse_mlp():
    generator = torch.Generator().manual_seed(0)
    weight, hidden = torch.randn(2, 8, 512, generator=generator)
    hidden = F.gelu(20 * hidden - 40)
    exact = hidden @ weight.T + 1
    rounded = cpu_linears.Int8LinearAfterSparseGelu(weight, torch.ones(8))(hidden)
    assert (rounded - exact).norm() < 0.015 * exact.norm()


def test_predict_gives_the_runs_own_answers_from_one_encoder(tmp_path, monkeypatch):
    run, built = photo_run(tmp_path, {"model.encoder_precision": "fastest"}), []
    verdicts = run.evaluation().verdicts
    predictions = birt_engine.predict(run, [verdict.file for verdict in verdicts])
    confidences = [max(each.probabilities.values()) for each in predictions]
    assert confidences == pytest.approx([verdict.confidence for verdict in verdicts], abs=1e-5)

    monkeypatch.setattr(
        saved_model, "storing_encoder", lambda g: built.append(g) or storing_encoder(g)
    )
    model = birt_engine.load_model(run)
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(model.encode, [PIXELS] * 3)
    assert len(built) == 1
    assert all(torch.equal(first, other) for other in others)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(twin.encode(PIXELS), first)
