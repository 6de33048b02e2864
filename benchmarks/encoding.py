"""How fast a pretrained g encodes, beside transformers, onnxruntime and OpenVINO.

python -m benchmarks.encoding [--model NAME] [--images COUNT] [--rounds COUNT]

All take the same pixels through the same blocks, with as many threads as torch has. They take
turns, so that a busy machine slows them alike. The two runtimes are given g's ONNX export.
Each is also checked: its error is 1 minus the cosine of its features to the exact ones.
"""

import argparse
import logging
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

import onnx
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor

from birt_engine import load_preset
from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.cpu_linears import has_bf16
from birt_engine.backbones.hub import fetch_model
from birt_engine.backbones.pretrained_weights import load_pretrained
from birt_engine.common.progress import no_progress
from birt_engine.training.learner.encoding import batch_rows, encoder_precision, storing_encoder
from birt_tui.console.output import show
from birt_tui.console.tables import table

PEER_BATCH = 4
Encoder = Callable[[Tensor], Tensor]  # from uint8 pixels to tokens
Contenders = Iterator[tuple[str, Encoder]]


def _backbone(folder: Path, precision: str) -> Backbone:
    settings = {"data.path": ".", "model.pretrained": str(folder)}
    preset = load_preset("photos", settings | {"model.encoder_precision": precision})
    return load_pretrained(preset, folder, 2)[0]


def _in_batches(encode: Encoder, size: int = PEER_BATCH) -> Encoder:
    return lambda pixels: torch.cat([encode(batch) for batch in pixels.split(size)])


def _ours(folder: Path) -> Contenders:
    for setting in ["fp32", *["bf16"] * has_bf16(), "fastest"]:
        backbone = _backbone(folder, setting)
        encode = _in_batches(storing_encoder(backbone), batch_rows(backbone))
        yield f"birt-tui, {encoder_precision(backbone)}", encode


def _transformers(folder: Path, ours: Backbone, precision: str) -> tuple[str, Encoder]:
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    whole = transformers.AutoModel.from_pretrained(folder, dtype=dtype)
    model, blocks = (
        getattr(whole, "vision_model", whole),
        len([*ours.encoder.get_submodule("blocks").children()]),
    )
    del (model.encoder.layers if model is not whole else model.encoder.layer)[blocks:]

    @torch.inference_mode()
    def encode(pixels: Tensor) -> Tensor:
        tokens = model.encoder(model.embeddings(ours.normalise(pixels).to(dtype))).last_hidden_state
        return F.pad(tokens, (0, 0, int(model is not whole), 0))  # SigLIP has no class token

    return f"transformers, {precision}", _in_batches(encode)


def _export(ours: Backbone, path: Path) -> Path:
    example = torch.zeros(PEER_BATCH, 3, *[ours.preset.data.image_size] * 2)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(ours.encoder, (example,), input_names=["x"], verbose=False)
    assert program
    model = program.model_proto
    del model.graph.value_info[:]  # onnxruntime's quantiser infers the shapes for itself
    onnx.save(model, path)
    return path


def _onnxruntime(path: Path, ours: Backbone) -> Contenders:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnxruntime = import_module("onnxruntime")
    quantize_dynamic = import_module("onnxruntime.quantization").quantize_dynamic
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()

    def encoder(file: Path) -> Encoder:
        session = onnxruntime.InferenceSession(file, options)
        run = partial(session.run, None)
        return _in_batches(lambda x: torch.from_numpy(run({"x": ours.normalise(x).numpy()})[0]))

    quantised = path.with_stem("int8")
    quantize_dynamic(path, quantised, op_types_to_quantize=["MatMul"], per_channel=True)
    yield "onnxruntime, fp32", encoder(path)
    yield "onnxruntime, int8", encoder(quantised)


def _openvino(path: Path, ours: Backbone) -> tuple[str, Encoder]:
    """In the precision that it chooses, and with as many batches at once as it asks for."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so it cannot be imported
    openvino = import_module("openvino")
    options = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_NUM_THREADS": torch.get_num_threads()}
    model = openvino.Core().compile_model(path, "CPU", options)
    requests = openvino.AsyncInferQueue(model)

    def encode(pixels: Tensor) -> Tensor:
        done: dict[int, Tensor] = {}
        requests.set_callback(
            lambda r, n: done.update({n: torch.tensor(r.get_output_tensor().data)})
        )
        for number, batch in enumerate(pixels.split(PEER_BATCH)):
            requests.start_async(ours.normalise(batch).numpy(), number)
        requests.wait_all()
        return torch.cat([done[number] for number in sorted(done)])

    precision = model.get_property("INFERENCE_PRECISION_HINT").get_type_name()
    return f"OpenVINO, {precision.replace('f32', 'fp32')}", encode


def _peers(folder: Path, ours: Backbone) -> Contenders:
    for precision in ["fp32", *["bf16"] * has_bf16()]:
        yield _transformers(folder, ours, precision)
    with tempfile.TemporaryDirectory() as scratch:
        path = _export(ours, Path(scratch) / "g.onnx")
        yield from _onnxruntime(path, ours)
        yield _openvino(path, ours)


def _rates(encode: Encoder, pixels: Tensor) -> tuple[float, float]:
    """Images a second, and images a CPU second."""
    began, spent = time.perf_counter(), time.process_time()
    encode(pixels)
    return len(pixels) / (time.perf_counter() - began), len(pixels) / (time.process_time() - spent)


@torch.no_grad()
def _error(encode: Encoder, exact: Backbone, pixels: Tensor) -> float:
    both = encode(pixels).float(), exact.encode(exact.normalise(pixels))
    found, expected = map(exact.classifier.features, both)
    return float(1 - F.cosine_similarity(found, expected).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="facebook/dinov2-small")
    parser.add_argument("--images", type=int, default=16 * torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    folder = fetch_model(options.model, no_progress)
    peers = dict(_peers(folder, exact := _backbone(folder, "fp32")))
    contenders = peers | dict(_ours(folder))
    count = max(options.images // PEER_BATCH, 1) * PEER_BATCH
    blots = 255 * torch.rand(count, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    pixels = F.interpolate(blots, 224, mode="bilinear").byte()
    errors = [f"{_error(each, exact, pixels[:PEER_BATCH]):.4f}" for each in contenders.values()]
    rounds = [
        {name: _rates(encode, pixels) for name, encode in contenders.items()}
        for _ in range(options.rounds)
    ]
    columns = []
    for clock in range(2):
        rates = {name: statistics.median(r[name][clock] for r in rounds) for name in contenders}
        best = max(rates[name] for name in peers)
        columns.append([f"{rate:.1f}" for rate in rates.values()])
        columns.append([f"{rate / best:.2f}" for rate in rates.values()])
    headings = ["", "Images/s", "Of the best peer", "Images/CPU s", "Of the best peer", "Error"]
    rows = [list(row) for row in zip(contenders, *columns, errors, strict=True)]
    show(table(headings, rows, f"{options.model}, {torch.get_num_threads()} threads"))


if __name__ == "__main__":
    main()
