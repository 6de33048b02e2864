import pytest

import birt_engine
from benchmarks.workloads import FASTEST_ON_CUDA
from tests.app.driving import ENDLESS, statuses, using
from tests.support import tiny_preset

pytestmark = pytest.mark.cuda


async def test_the_app_trains_pauses_stops_and_resumes_on_cuda():
    async with using(start=tiny_preset(ENDLESS | FASTEST_ON_CUDA)) as user:
        await user.sees("training task 1/3", "img/s", "cuda")
        await user.press("p", "paused")
        history = user.app.screen.view.history
        images = history.images_done
        await user.press("p", "running")
        await user.until(lambda: history.images_done > images)
        await user.press("s", "Stop digits?")
        await user.press("y", "stopped")
        await user.trained()
        await user.press("r", "running")
        await user.press("s", "Stop digits?")
        await user.press("y", "stopped")
        await user.trained()
    assert statuses() == ["stopped"]


async def test_the_app_fires_the_gates_that_a_headless_run_fires():
    preset = tiny_preset(FASTEST_ON_CUDA | {"training.epochs": 6})
    async with using(start=preset) as user:
        await user.sees("finished")
    (in_app,) = birt_engine.list_runs()
    assert in_app.noise == birt_engine.train(preset).noise
    assert all(count.fired for count in in_app.noise.values())
