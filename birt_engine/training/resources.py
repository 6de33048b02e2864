"""The memory, disk and time that a planned run needs, and whether it fits."""

from typing import NamedTuple

import psutil

from birt_engine.backbones.pretrained_sizes import PretrainedSizes
from birt_engine.backbones.sizes import sizes_of
from birt_engine.common.errors import InputError
from birt_engine.common.limits import memory_limit, stays_mapped, usable_threads
from birt_engine.common.progress import Progress, no_progress
from birt_engine.common.text import format_bytes, format_duration
from birt_engine.config.presets.preset import Preset
from birt_engine.methods.registry import method_named
from birt_engine.training.plan import Plan, plan_run

FLOAT_BYTES = 4
# What a recent laptop's core makes of a transformer, by `model.encoder_precision`. Few have bf16.
CORE_FLOPS = {"auto": 80e9, "fp32": 80e9, "bf16": 150e9, "int8": 160e9, "fastest": 160e9}


class EncodingCost(NamedTuple):
    images: int
    disk_bytes: int  # of the decoded and the encoded images
    cpu_seconds: float
    is_of_this_model: bool  # or of a small stand-in, until the model has been downloaded

    def __str__(self) -> str:
        cost = (
            f"{self.images:,} images once, in roughly {format_duration(self.cpu_seconds)} on this "
            f"CPU, into {format_bytes(self.disk_bytes)} of cache; less where they are cached"
        )
        return (
            cost if self.is_of_this_model else f"{cost}; more if the model is larger than a ViT-S"
        )


def encoding_cost(plan: Plan) -> EncodingCost | None:
    """What a pretrained g's one pass takes, if none of the images is cached yet."""
    if (sizes := PretrainedSizes.of(plan.preset)) is None:
        return None
    images = sum(plan.train_counts) + sum(plan.evaluation_counts)
    cores = plan.preset.runtime.threads or usable_threads(psutil.cpu_count(logical=False) or 1)
    rate = cores * CORE_FLOPS[plan.preset.model.encoder_precision]
    seconds = images * sizes.encoding_flops / rate
    disk = images * (2 * sizes.tokens * sizes.row_width + plan.image_bytes)
    return EncodingCost(images, disk, seconds, sizes.is_known)


def device_bytes(plan: Plan) -> dict[str, int]:
    """A low estimate of what a run holds at once, by the keys that would shrink each part."""
    rows = min(plan.preset.training.batch_size, max(plan.task_images))
    if plan.preset.has_memory and len(plan.tasks) > 1:
        rows += plan.preset.replay_batch_size
    activations = rows * (sizes := sizes_of(plan.preset)).activations
    pretrained = PretrainedSizes.of(plan.preset)
    frozen = pretrained.frozen_parameters if pretrained else 0
    images = plan.image_bytes * (sum(plan.train_counts) + sum(plan.evaluation_counts))
    is_mapped = stays_mapped(images) or (plan.preset.data.dataset == "folder" and bool(pretrained))
    return {
        # The weights, their gradients and Adam's two moments.
        "the model (model.width, model.blocks)": FLOAT_BYTES * (4 * plan.parameters - 3 * frozen),
        "a step (training.batch_size, model.patch_size)": FLOAT_BYTES * activations,
        "the encoder (model.filters, data.image_size)": FLOAT_BYTES * sizes.encoding_floats,
        # While it is rebuilt, the old rows and the new exist together.
        "the memory (memory.size)": 2 * plan.memory_bytes,
        "the images (data.image_size)": 0 if is_mapped else images,
    } | method_named(plan.preset.method).working_bytes(plan.preset)


def check_fit(plan: Plan, capacity_bytes: int, device: str) -> None:
    parts = device_bytes(plan)
    if (needed := sum(parts.values())) > capacity_bytes:
        largest = max(parts, key=parts.__getitem__)
        raise InputError(
            f"Preset {plan.preset.name} does not fit",
            f"It needs at least {format_bytes(needed)}, and the limit of the {device} is "
            f"{format_bytes(capacity_bytes)}. Shrink {largest}: {format_bytes(parts[largest])}.",
        )


def check_fit_on_host(plan: Plan) -> None:
    """Before a device is chosen, the memory that this process may use stands in for it."""
    check_fit(plan, memory_limit(), "host")


def checked_plan(preset: Preset, progress: Progress = no_progress) -> Plan:
    """The preset's plan, unless the run would not fit this machine."""
    check_fit_on_host(plan := plan_run(preset, progress))
    return plan
