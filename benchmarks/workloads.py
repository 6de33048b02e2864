"""Task 2 of a preset, by the engine or by the baseline, on random pixels of the real shape.

Speed does not depend on what the pixels show, so no data set is needed.
"""

import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple, TypeVar

import psutil
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import baseline
from birt_engine import Preset, load_preset
from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.factory import build_backbone
from birt_engine.backbones.pretrained import PretrainedBackbone
from birt_engine.backbones.pretrained_sizes import PretrainedSizes
from birt_engine.backbones.sizes import representation_shape
from birt_engine.common.task import Task
from birt_engine.data.images.image_set import Images
from birt_engine.training.hardware import Hardware
from birt_engine.training.learner.learner import Learner
from birt_engine.training.loop.exemplars import rank_exemplars
from birt_engine.training.loop.fit import Fit
from birt_engine.training.loop.objectives import LearnTask
from birt_engine.training.loop.step_log import StepLog
from birt_engine.training.plan import Plan, plan_run

Result = TypeVar("Result")
WARM_UP_STEPS = 2
FASTEST_ON_CUDA = {
    "runtime.device": "cuda",
    "runtime.precision": "auto",
    "runtime.cuda_graphs": True,
}


class Measured(NamedTuple):
    images_per_second: float
    peak_bytes: int
    flops_per_image: float


def in_new_process(work: Callable[..., Result], *arguments: Any) -> Result:
    """So that peak memory is the work's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    def clock() -> float:
        if device.type != "cpu":
            torch.accelerator.synchronize()
        return time.perf_counter()

    began = clock()
    work()
    return clock() - began


def peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved()
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _backbone_and_inputs(plan: Plan, count: int) -> tuple[Backbone, Tensor]:
    """A pretrained backbone has random weights, and its images come encoded, as from its cache."""
    preset, classes, side = plan.preset, len(plan.class_names), plan.preset.data.image_size
    if sizes := PretrainedSizes.of(preset):
        encoded = torch.randn(count, sizes.tokens, sizes.row_width, dtype=torch.half)
        return PretrainedBackbone(preset, sizes.shape, classes).initialised().eval(), encoded
    pixels = torch.randint(256, (count, plan.channels, side, side), dtype=torch.uint8)
    return build_backbone(preset, plan.channels, classes), pixels


class SecondTask:
    """The engine as it stands after task 1, with a full memory."""

    def __init__(self, preset: Preset) -> None:
        self.preset, plan = preset, plan_run(preset)
        self.hardware = Hardware.choose(preset.runtime)
        self.hardware.configure(preset.runtime.threads)
        device = self.hardware.device
        first, self.classes = plan.tasks[:2]
        counts = plan.train_counts[: self.classes.stop]
        backbone, pixels = _backbone_and_inputs(plan, sum(counts))
        labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
        self.images = Images(pixels.to(device), labels)
        self.learner = Learner(preset, backbone.to(device))
        self.method, memory = self.learner.method, self.learner.memory
        share = memory.share_after(len(first))
        with torch.no_grad():
            fronts = {c: self.images.pixels[self.images.rows_of(c)[:share]] for c in first}
            memory.put({c: self.method.to_store(front) for c, front in fronts.items()})
        self.method.end_task()
        self.rows = torch.cat([self.images.rows_of(label) for label in self.classes])
        self.learner.enter(Task(self.rows, self.rows, list(self.classes), len(first)))
        self.method.begin_task()

    def fit(self, hardware: Hardware | None = None) -> Fit:
        objective = LearnTask(self.method, self.learner.trained_part, self.rows, self.images)
        return Fit(self.preset, hardware or self.hardware, objective, 1, "training")

    def update_memory(self) -> None:
        memory, images, stored = self.learner.memory, self.images, {}
        share = memory.share_after(self.classes.stop)
        with torch.no_grad(), self.hardware.autocast():
            for label in self.classes:
                rows = images.rows_of(label)
                ranked = rank_exemplars(self.learner.backbone, images, rows, share, lambda: None)
                stored[label] = self.method.to_store(images.pixels[ranked])
            memory.put(stored)


def _flops_per_image(step: Callable[[], object], preset: Preset) -> float:
    with FlopCounterMode(display=False) as counter:
        step()
    return int(counter.get_total_flops()) / preset.training.batch_size


def preset_for(name: str, overrides: dict[str, Any]) -> Preset:
    """`photos` borrows the digits' counts of images."""
    return load_preset(name, overrides | ({"data.dataset": "digits"} if name == "photos" else {}))


def run_engine(preset: Preset, steps: int) -> Measured:
    """Logging the losses counts, and so does capturing graphs."""
    task, images = SecondTask(preset), []
    device, fit = task.hardware.device, task.fit()
    log = StepLog(fit, task.hardware, lambda event: images.append(getattr(event, "images", 0)))

    def take(count: int) -> None:
        images.clear()
        for _ in range(count):
            log.take_step()
        log.flush()

    with fit.running():
        take(WARM_UP_STEPS)
        seconds = seconds_of(lambda: take(steps), device)
    peak = peak_bytes(device)
    direct = task.fit(Hardware(device, task.hardware.bf16, graphs=False))
    with direct.running():
        return Measured(sum(images) / seconds, peak, _flops_per_image(direct.step, preset))


def run_baseline(preset: Preset, steps: int) -> Measured:
    plan, device = plan_run(preset), Hardware.choose(preset.runtime).device
    draft = baseline.FirstDraft(preset, plan.channels, len(plan.class_names), device)
    first, second = plan.tasks[:2]
    for row in range(preset.memory.size):
        representation = torch.randn(representation_shape(preset), device=device)
        draft.buffer.append((representation, row % len(first)))
    side, size = preset.data.image_size, preset.training.batch_size
    shape = (sum(plan.train_counts[: second.stop]), side, side, plan.channels)
    pixels = torch.randint(256, shape, dtype=torch.uint8).numpy()

    def take(count: int) -> None:
        for _ in range(count):
            rows = torch.randint(len(pixels), (size,)).tolist()
            draft.step([(pixels[row], second[row % len(second)]) for row in rows], second.stop)

    take(WARM_UP_STEPS)
    rate = steps * size / seconds_of(lambda: take(steps), device)
    return Measured(rate, peak_bytes(device), _flops_per_image(lambda: take(1), preset))


def matmul_rate(hardware: Hardware) -> float:
    """The best FLOP/s of a large product, in the engine's precision."""
    side = 2048 if hardware.device.type == "cpu" else 8192
    dtype = torch.bfloat16 if hardware.bf16 else torch.float32
    matrix = torch.randn(side, side, dtype=dtype, device=hardware.device)
    return 2 * side**3 / min(seconds_of(lambda: matrix @ matrix, hardware.device) for _ in range(6))
