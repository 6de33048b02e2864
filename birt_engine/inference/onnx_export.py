"""A finished run's model as an ONNX file, with its normalisation and class names inside."""

import json
import logging
import math
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor, nn

from birt_engine.backbones.blocks import SelfAttention
from birt_engine.common.errors import InputError
from birt_engine.training.learner.saved_model import TrainedModel
from birt_engine.training.learner.scoring import answer_chunk

MODEL_FILE = "model.onnx"
OPSET = 20
MOST_INLINE_BYTES = 1_500_000_000  # one ONNX file cannot pass 2 GB


class _Standalone(nn.Module):
    """From pixels in 0..1 to what `TrainedModel.answer` gives."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.model = model
        for module in self.modules():
            if isinstance(module, SelfAttention):
                module.fast = False  # ONNX cannot express our own kernel

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        model, network = self.model, self.model.network
        tokens = model.rounded(network.encode(network.normalise(255 * images)))
        logits, familiarity = answer_chunk(
            network.classifier, tokens, model.nearest_row, model.temperature
        )
        threshold = -math.inf if model.unknown_below is None else model.unknown_below
        return logits.softmax(dim=1), familiarity < threshold


def write_onnx(model: TrainedModel, folder: Path) -> Path:
    """A large model's weights go in `model.onnx.data`, beside the file."""
    program = _exported(model)
    program.model.metadata_props.update(
        class_names=json.dumps(model.class_names),
        resize=model.network.preset.data.resize,
        unknown_below=json.dumps(model.unknown_below),
    )
    is_large = sum(t.nbytes for t in (*model.parameters(), *model.buffers())) > MOST_INLINE_BYTES
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=folder) as unfinished:
            program.save(Path(unfinished, MODEL_FILE), external_data=is_large)
            for file in sorted(Path(unfinished).iterdir(), reverse=True):  # the weights first
                file.replace(folder / file.name)
    except OSError as error:
        message = f"{error.strerror}. Choose another folder."
        raise InputError(f"Cannot write {folder / MODEL_FILE}", message) from error
    return folder / MODEL_FILE


def _exported(model: TrainedModel) -> torch.onnx.ONNXProgram:
    example = torch.zeros(2, model.channels, model.image_size, model.image_size)
    for talker in ("torch.onnx", "onnxscript", "onnx_ir"):  # the engine prints nothing
        logging.getLogger(talker).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Standalone(model).eval(),
            (example,),
            input_names=["images"],
            output_names=["probabilities", "unknown"],
            opset_version=OPSET,
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program
