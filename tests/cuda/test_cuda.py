from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import birt_engine
from benchmarks.workloads import FASTEST_ON_CUDA, SecondTask
from birt_engine.checks.machine import check_machine
from birt_engine.runs import events as ev
from tests.photos import tiny_model
from tests.stepping import FAST_RECIPE, NOISES, assert_matches_oracle, second_task, with_noises
from tests.support import tiny_preset
from tests.training.test_on_accelerator import BACKBONES, NETWORKS, SHORT, served_by_a_model

pytestmark = pytest.mark.cuda

GRAPHED = {"runtime.device": "cuda", "runtime.cuda_graphs": True, "training.epochs": 6}


@pytest.fixture(autouse=True)
def exact_convolutions(monkeypatch):
    """For steps that are taken outside a run."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def losses_of(summary):
    assert summary.status == "finished", summary.cause
    curves = birt_engine.open_run(summary.id).history().curves
    return torch.tensor([loss for curve in curves.values() for loss in curve.losses["total"]])


def train(overrides, **options):
    return birt_engine.train(tiny_preset(overrides), **options)


def assert_same_course(first, second, tolerance=2e-3):
    torch.testing.assert_close(losses_of(first), losses_of(second), rtol=tolerance, atol=tolerance)
    assert first.noise == second.noise


class StopAfterPolls(birt_engine.Control):
    def __init__(self, polls):
        super().__init__()
        self.polls = polls

    @property
    def stop_cause(self):
        self.polls -= 1
        return "Stopped by the test." if self.polls < 0 else None


@pytest.mark.parametrize("firing", [(), NOISES])
def test_a_step_matches_the_oracle(firing):
    assert_matches_oracle(second_task(with_noises(*firing), "cuda"), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"model.dropout": 0.1, "model.attention_dropout": 0.1},
        {"consolidation.probability": 0.1, "finetune.source": "dataset"},
        FAST_RECIPE,
        {"method": "naive"},
        {"method": "er"},
        {"method": "derpp"},
        {"method": "er_ace"},
        {"method": "icarl"},
        {"method": "lwf"},
        BACKBONES["filters"],
    ],
    ids=str,
)
def test_graphs_change_nothing(overrides):
    direct = train(GRAPHED | overrides | {"runtime.cuda_graphs": False})
    assert_same_course(train(GRAPHED | overrides), direct)


@pytest.mark.parametrize("runtime", [{}, FASTEST_ON_CUDA])
def test_the_doctor_finds_no_fault(runtime):
    checkup = check_machine(runtime)
    assert (checkup.machine.device, checkup.faults) == ("cuda", [])


def test_cuda_follows_the_cpu():
    # Attention noise is the one draw that each device makes for itself.
    settings = GRAPHED | {"noise.attention.probability": 0.0}
    assert_same_course(train(settings), train(settings | {"runtime.device": "cpu"}))


@pytest.mark.parametrize(("overrides", "precision"), [({}, "fp32"), (FASTEST_ON_CUDA, "bf16")])
def test_the_digits_are_learnt(overrides, precision):
    summary = birt_engine.train(birt_engine.load_preset("digits", overrides))
    started = birt_engine.open_run(summary.id).history().starts[0]
    assert (started.device, started.precision) == ("cuda", precision)
    assert summary.last_accuracy > 85


@pytest.mark.parametrize("graphs", [True, False])
def test_a_step_never_waits_for_the_device(graphs):
    fit = SecondTask(
        tiny_preset(GRAPHED | {"runtime.cuda_graphs": graphs} | with_noises(*NOISES))
    ).fit()
    with fit.running():
        for _ in range(3 * fit.steps_per_epoch):
            fit.step()
        torch.cuda.set_sync_debug_mode("error")
        try:
            outcomes = [fit.step() for _ in range(fit.steps_per_epoch)]
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert all(outcome.losses.isfinite().all() for outcome in outcomes)


@pytest.mark.parametrize(("first", "then"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_resumes_on_any_device(first, then):
    settings = GRAPHED | {"noise.attention.probability": 0.0, "runtime.device": first}
    stopped = train(settings, control=StopAfterPolls(60))
    assert (stopped.status, len(stopped.accuracy_matrix)) == ("stopped", 1)
    assert_same_course(birt_engine.resume(stopped.id, device=then), train(settings))


def test_pausing_in_a_worker_thread_changes_nothing():
    control, pauses = birt_engine.Control(), []

    def pause_at_each_phase(event):
        if isinstance(event, ev.PhaseBegan):
            control.pause()
        elif isinstance(event, ev.StatusChanged) and event.status == "paused":
            pauses.append(event)
            control.proceed()

    with ThreadPoolExecutor(1) as pool:
        paused = pool.submit(train, GRAPHED, on_event=pause_at_each_phase, control=control).result()
    assert len(pauses) == 15
    assert_same_course(paused, train(GRAPHED))


@pytest.mark.parametrize("backbone", BACKBONES)
def test_every_backbone_follows_the_cpu(tmp_path, monkeypatch, backbone):
    settings = SHORT | BACKBONES[backbone] | {"noise.attention.probability": 0.0}
    settings |= {"model.dropout": 0.0, "loss.consistency": 0.0}
    if backbone == "pretrained":
        settings["model.pretrained"] = str(tiny_model(tmp_path / "model"))
    expected = losses_of(train(settings))
    monkeypatch.setenv("BIRT_TUI_HOME", str(tmp_path / "with no cache"))
    found = losses_of(train(settings | {"runtime.device": "cuda"}))
    torch.testing.assert_close(found, expected, rtol=0.01, atol=0.01)


@pytest.mark.parametrize("family", NETWORKS)
def test_a_model_is_learnt_resumed_and_served(tmp_path, monkeypatch, family):
    _, expected = served_by_a_model(tmp_path, family, "cpu")
    monkeypatch.setenv("BIRT_TUI_HOME", str(tmp_path / "with no cache"))
    found = served_by_a_model(tmp_path, family, "cuda")
    assert found == ("cuda", pytest.approx(expected, abs=0.02))
