import gc
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from importlib import import_module

# Two test processes share the machine, and one thread is fastest for such small models.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it as it is imported

import pytest
from hypothesis import HealthCheck, settings

import birt_engine
from birt_engine.common.control import STOP_SIGNALS
from tests.forking import ForkingPopen, end_queue, fork
from tests.support import Outcome

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

if os.name == "nt":  # these cannot even be imported, or have shell scripts play Slurm
    collect_ignore = ["app/test_terminal.py", "training/test_killing.py", "studies/test_slurm.py"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test gets an empty BIRT_TUI_HOME of its own."""
    monkeypatch.setenv("BIRT_TUI_HOME", str(tmp_path / "home"))
    yield tmp_path / "home"
    monkeypatch.undo()
    monkeypatch.setenv("BIRT_TUI_HOME", str(tmp_path / "home"))
    end_queue()


@pytest.fixture(autouse=True)
def no_outside_network(monkeypatch):
    """Anything but loopback goes to a proxy on a closed loopback port, in child processes too."""
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        value = "127.0.0.1" if name == "no_proxy" else "http://127.0.0.1:1"
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.upper(), value)


@pytest.fixture(autouse=True, scope="session")
def children_hear_signals():
    """Under nohup or in the background they would inherit "ignore". A handler is not inherited."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """No test cuts the power. Child processes still make the real call."""
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.fixture(scope="session")
def _shared_photo_run(tmp_path_factory):
    from tests.photos import photo_run

    root = tmp_path_factory.mktemp("shared")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BIRT_TUI_HOME", str(root / "home"))
        return photo_run(root)


@pytest.fixture
def finished_photo_run(_shared_photo_run, home):
    """This test's own copy of a `photo_run`. Its photos and pretrained model are shared."""
    run = _shared_photo_run
    return birt_engine.open_run(shutil.copytree(run.path, home / "runs" / run.id))


@pytest.fixture(scope="session")
def shop_root(tmp_path_factory):
    """The photos that `shop` learnt, and its test photos. No test may change them."""
    from tests.photos import photo_model

    root = tmp_path_factory.mktemp("shop")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BIRT_TUI_HOME", str(root / "home"))
        photo_model(root)
    return root


@pytest.fixture
def shop(shop_root, home):
    """This test's own copy of the model: ant, bee, cow and dog, with ten photos each."""
    for part in ("runs", "models"):
        shutil.copytree(shop_root / "home" / part, home / part)
    return "shop"


@pytest.fixture
def drive(tmp_path):
    """Run a command in a process of its own. The options are those of `driver.run_command`.

    A stream that is given as None is a pipe whose reader has left.
    """
    from tests.driver import run_command

    files = tmp_path / "stdout", tmp_path / "stderr"

    def drive(*arguments, stdout=True, stderr=True, **options):
        reader, broken = os.pipe()
        os.close(reader)
        with files[0].open("w") as out, files[1].open("w") as err, open(broken, "w"):
            streams = {1: out.fileno() if stdout else broken, 2: err.fileno() if stderr else broken}
            process = fork(partial(run_command, **options), [arguments], streams)
        process.join()
        return Outcome(process.exitcode, *(file.read_text() for file in files))

    return drive


@pytest.fixture
def forked_children(monkeypatch):
    """The queue's workers and the app's second process start with torch imported."""
    if os.name != "nt":
        monkeypatch.setattr(subprocess, "Popen", ForkingPopen)


def pytest_collection_finish():
    if "torch" in sys.modules:  # its first optimiser would import this while a test fakes CUDA
        import_module("torch._dynamo")
    gc.freeze()  # or every full collection would walk all that the tests have imported


def pytest_configure(config):
    gc.set_threshold(50_000)  # at the default, a quarter of the imports' time goes to collecting
    config.addinivalue_line("markers", "posix: needs signals that Windows lacks, and skips there")


def pytest_runtest_setup(item):
    if os.name == "nt" and (item.get_closest_marker("posix") or "drive" in item.fixturenames):
        pytest.skip("needs POSIX signals")
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
