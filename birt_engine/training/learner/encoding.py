"""Taking images through g, a batch at a time."""

import copy
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from birt_engine.backbones.architecture import Precision
from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.classifier import CHUNK_ROWS
from birt_engine.backbones.cpu_encoder import CpuBlock, CpuEncoder, Layer, float_type
from birt_engine.backbones.cpu_linears import choose_precision, has_onednn
from birt_engine.backbones.pretrained import PretrainedEncoder
from birt_engine.backbones.second_encoder import with_second_feature
from birt_engine.common.allocator import keep_freed_memory
from birt_engine.common.workers import single_core_workers
from birt_engine.data.images.image_set import Images

Poll = Callable[[], None]  # called between chunks; it may raise, to stop the run
_CUDA_CHUNK_ROWS = 512
_LUMA = (0.299, 0.587, 0.114)
_CPU_BATCH_PIXELS = 4 * 224**2  # larger batches fall out of a core's cache
_DEVICE_BATCH_PIXELS = 64 * 224**2
_WORKER_PIXELS = 224**2  # smaller images go several at a time, or Python would set the pace
_CPU_ENGINE = "oneDNN 3"  # count up when `CpuEncoder` comes to round differently


def encoded(backbone: Backbone, images: Images, rows: Tensor, poll: Poll) -> Iterator[Tensor]:
    """g's outputs, a chunk at a time."""
    device = backbone.device
    for chunk in rows.split(_CUDA_CHUNK_ROWS if device.type == "cuda" else CHUNK_ROWS):
        poll()
        yield backbone.encode(backbone.prepare(images.pixels[chunk].to(device)))


def with_channels(images: Images, channels: int) -> Images:
    """Image files are decoded in colour. A model of one channel takes their luma."""
    if images.pixels.shape[1] == channels:
        return images
    colour = images.pixels[torch.arange(len(images))].float()
    grey = (colour * torch.tensor(_LUMA).view(3, 1, 1)).sum(dim=1, keepdim=True)
    return replace(images, pixels=grey.round().byte())


def encoder_precision(backbone: Backbone) -> Precision:
    """A pretrained g keeps the precision that it began with, wherever it runs."""
    model = backbone.preset.model
    return (
        choose_precision(model.encoder_precision, backbone.device) if model.pretrained else "fp32"
    )


def encoder_identity(backbone: Backbone) -> str:
    """All that changes the bits of `storing_encoder`'s outputs, but for g and the image."""
    precision, device = encoder_precision(backbone), backbone.device
    engine = f"{_CPU_ENGINE} with {float_type(precision)}" if _is_tuned(backbone) else "module"
    if device.type == "cuda" and not _is_tuned(backbone):  # the kinds say whether TF32 is on
        kinds = torch.backends.cudnn.conv, torch.backends.cuda.matmul  # type: ignore[attr-defined]
        hardware = f"{torch.cuda.get_device_name(device)} {[each.fp32_precision for each in kinds]}"
    else:
        hardware = f"{device.type} {torch.backends.cpu.get_cpu_capability()}"
    return f"{engine}, {precision}, {hardware}, torch {torch.__version__}"


def storing_encoder(backbone: Backbone) -> Layer:
    """From pixels to g's outputs as they are stored: on the host, in half precision.

    Build it once for many images. Several threads may call it at once.
    """
    if _is_tuned(backbone):
        return _tuned_encoder(backbone)
    device, bf16 = backbone.device, encoder_precision(backbone) == "bf16"

    def encode(pixels: Tensor) -> Tensor:
        with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            return _as_stored(backbone.encoder(backbone.prepare(pixels.to(device))))

    return encode


def batch_rows(backbone: Backbone) -> int:
    """How many images to give `storing_encoder` at a time."""
    is_tuned = _is_tuned(backbone)
    is_on_cpu = is_tuned or backbone.device.type == "cpu"
    pixels = _CPU_BATCH_PIXELS if is_on_cpu else _DEVICE_BATCH_PIXELS
    workers = torch.get_num_threads() if is_tuned else 1
    return workers * max(1, pixels // backbone.preset.data.image_size**2)


def _is_tuned(backbone: Backbone) -> bool:
    """Only `CpuEncoder` computes in int8, so it does that for a model on a GPU too."""
    precision, is_on_cpu = encoder_precision(backbone), backbone.device.type == "cpu"
    gains = is_on_cpu and (has_onednn() or precision == "bf16")
    return bool(backbone.preset.model.pretrained) and (gains or precision == "int8")


@torch.no_grad()
def _tuned_encoder(backbone: Backbone) -> Layer:
    """Each core takes its own images through the whole of g."""
    g = backbone.encoder if backbone.device.type == "cpu" else copy.deepcopy(backbone.encoder).cpu()
    assert isinstance(g, PretrainedEncoder)
    keep_freed_memory()
    precision, workers = encoder_precision(backbone), single_core_workers()
    encoder = _rearranged(g, precision, workers)
    rows_at_once = max(1, _WORKER_PIXELS // backbone.preset.data.image_size**2)
    if precision == "int8":  # or an image's rounding would depend on the others
        rows_at_once = 1

    @torch.no_grad()
    def encode_part(pixels: Tensor) -> Tensor:
        return _as_stored(encoder(pixels.cpu()))

    def encode(pixels: Tensor) -> Tensor:
        if len(pixels) <= rows_at_once:  # a lone image gets every core
            return encode_part(pixels)
        parts = workers.map(encode_part, pixels.split(rows_at_once))
        # torch's own threads would wake for this copy, and then spin on the workers' cores.
        return torch.from_numpy(np.concatenate([part.numpy() for part in parts]))

    return encode


def _rearranged(g: PretrainedEncoder, precision: Precision, workers: Executor) -> Layer:
    in_floats = "bf16" if float_type(precision) == torch.bfloat16 else "fp32"
    precisions = [in_floats if n < g.float_blocks else precision for n in range(len(g.blocks))]
    encoder = CpuEncoder(g, workers.map(CpuBlock, g.blocks, precisions), precision)
    if not (second := g.second):
        return encoder
    other = _rearranged(second.encoder, precision, workers)
    return lambda pixels: with_second_feature(
        encoder(pixels), second.classifier.features(other(second.fitted(pixels)))
    )


def _as_stored(tokens: Tensor) -> Tensor:
    largest = torch.finfo(torch.half).max
    return tokens.float().clamp(-largest, largest).half().cpu()
