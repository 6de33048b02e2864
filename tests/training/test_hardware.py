"""Choosing a device, with NVIDIA's cards, drivers and tool played by stand-ins."""

import json

import pytest
import torch

import birt_engine
from benchmarks.workloads import FASTEST_ON_CUDA
from birt_engine import InputError
from birt_engine.backbones import narrow_attention
from birt_engine.common import nvidia
from birt_engine.training import hardware
from birt_engine.training.hardware import Hardware, fallback_warning
from birt_engine.training.learner.devices import pick_device
from tests.support import call, tiny_arguments


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def build(driver=None, cuda="13.0", capability=None, cards=1, on_bus=False, mps=False):
        """torch sees the card only if it has a `capability`."""
        gpus = [nvidia.Gpu("GTX 9", driver)] * cards if driver else None
        monkeypatch.setattr(nvidia, "_ask_driver", lambda: gpus)
        monkeypatch.setattr(nvidia, "PCI_DEVICES", tmp_path / "bus")
        (card := tmp_path / "bus" / "01").mkdir(parents=True)
        (card / "vendor").write_text("0x10de\n" if on_bus else "0x8086\n")
        (card / "class").write_text("0x030200\n")
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        answers = {
            "is_available": bool(capability),
            "get_device_capability": capability,
            "get_device_name": "GTX 9",
            "get_arch_list": ["sm_75", "sm_90a", "sm_120", "compute_120"],
            "is_bf16_supported": True,
            "device_count": cards if capability else 0,
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    hardware.platform.platform()  # it asks `uname` once, and remembers
    return build


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({"capability": (7, 5), "mps": True}, "cuda"),
        ({"mps": True}, "mps"),
        ({}, "cpu"),
        ({"driver": "580.1", "cards": 0, "on_bus": True}, "cpu"),  # a job that asked for no GPU
    ],
)
def test_auto_prefers_cuda_then_mps_and_has_nothing_to_say(machine, parts, expected):
    machine(**parts)
    assert (pick_device("auto").type, fallback_warning("auto")) == (expected, None)


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"driver": "590.1", "cuda": None}, "GTX 9: this torch was built without CUDA. Install"),
        ({"driver": "575.57.08"}, "575.57.08, and this torch's CUDA 13.0 needs 580 or later"),
        ({"driver": "470.1", "cuda": "12.8"}, "needs 525 or later"),
        ({"driver": "580.1"}, "does not start"),
        ({"on_bus": True}, "no driver answers"),
        ({"capability": (6, 1)}, "capability 6.1, and this torch needs 7.5"),
    ],
)
def test_a_card_that_torch_cannot_use_is_explained(machine, parts, words):
    machine(**parts)
    assert words in fallback_warning("auto")
    assert fallback_warning("cpu") is None
    with pytest.raises(InputError, match=words):
        pick_device("cuda")


def test_runs_sweeps_and_the_doctor_say_why_they_use_the_cpu(machine):
    machine(driver="575.1")
    preset = tiny_arguments({"runtime.device": "auto", "method": "naive"})
    for command in (["run", *preset], ["sweep", *preset, "--max-time=1"], ["doctor"]):
        outcome = call(*command)
        assert (outcome.status, "needs 580 or later" in outcome.stderr) == (0, True)


def test_what_no_gpu_has_run_is_opt_in(machine):
    machine(capability=(9, 0))
    plain, fastest = (
        Hardware.choose(birt_engine.load_preset("cifar100", overrides).runtime)
        for overrides in ({}, FASTEST_ON_CUDA)
    )
    assert plain == Hardware(torch.device("cuda"), bf16=False, graphs=False)
    assert fastest == Hardware(torch.device("cuda"), bf16=True, graphs=True)


def test_cuda_computes_without_tf32_and_records_it(machine):
    machine(capability=(9, 0))
    cuda = Hardware(torch.device("cuda"), bf16=False, graphs=False)
    assert cuda.describe().tf32  # torch's default
    with hardware.restoring_torch_settings():
        cuda.configure(None)
        assert (cuda.describe().tf32, torch.backends.cudnn.allow_tf32) == (False, False)
    assert torch.backends.cudnn.allow_tf32


def test_the_doctor_describes_a_sound_machine(home):
    outcome = call("doctor", "--set=runtime.device=cpu", "--json")
    found = json.loads(outcome.stdout)
    assert (outcome.status, found["faults"], found["machine"]["threads"]) == (0, [], 1)
    assert found["folders"]["cache"]["path"] == str(home / "cache")
    assert {"filters", "a pretrained network, by learn"} < found["steps"].keys()
    assert all(each["steps"] >= 10 for each in found["steps"].values())
    assert not list(home.glob("*/*"))


def test_the_doctor_finds_wrong_arithmetic_and_a_folder_that_cannot_be_written(home, monkeypatch):
    home.mkdir()
    (home / "cache").touch()
    monkeypatch.setattr(narrow_attention, "attend", lambda p: 3 * narrow_attention.values_of(p))
    outcome = call("doctor", "--set=runtime.device=cpu")
    assert (outcome.status, "FAILED" in outcome.stdout) == (1, True)
    assert "off the CPU's" in outcome.stderr
    assert f"{home / 'cache'} cannot be written" in outcome.stderr


def test_a_gpu_is_chosen_by_its_number(machine):
    machine(capability=(7, 5), cards=2)
    runtime = birt_engine.load_preset("digits", {"runtime.device": "CUDA:1"}).runtime
    assert Hardware.choose(runtime).device == torch.device("cuda", 1)
    with pytest.raises(InputError, match="No cuda:2 device: torch finds only cuda:0, cuda:1"):
        pick_device("cuda:2")
    with pytest.raises(InputError, match="No device gpu: Choose auto"):
        pick_device("gpu")
