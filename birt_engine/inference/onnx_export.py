"""A finished run's model as an ONNX file, with its normalisation and class names inside."""

import json
import logging
import math
import shutil
import warnings
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from birt_engine.backbones.blocks import SelfAttention
from birt_engine.common.errors import InputError
from birt_engine.common.outputs import refuse_overwriting, writing_output
from birt_engine.runs.folder import Run
from birt_engine.runs.promise import doubtful_below
from birt_engine.training.learner.novelty import NearestRow
from birt_engine.training.learner.saved_model import TrainedModel, load_saved_model
from birt_engine.training.learner.scoring import answer_chunk, threshold_for

MODEL_FILE = "model.onnx"
OPSET = 20
MOST_INLINE_BYTES = 1_500_000_000  # one ONNX file cannot pass 2 GB


class _Standalone(nn.Module):
    """From pixels in 0..1 to probabilities, `unknown` and, for a model's promise, `doubtful`."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.model = model
        for module in self.modules():
            if isinstance(module, SelfAttention):
                module.fast = False  # ONNX cannot express our own kernel

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        model, network = self.model, self.model.network
        tokens = model.rounded(network.encode(network.normalise(255 * images)))
        answers = answer_chunk(network.classifier, tokens, model.nearest_row, model.temperature)
        threshold = -math.inf if model.unknown_below is None else model.unknown_below
        outputs = answers.logits.softmax(dim=1), answers.familiarity < threshold
        if model.promise is None:
            return outputs
        return *outputs, answers.doubtful(threshold, doubtful_below(model.promise))


def write_onnx(run: Run, folder: Path, photo_features: bool) -> Path:
    """A large model's weights go in `model.onnx.data`, beside the file."""
    if not find_spec("onnxscript"):
        raise InputError("Exporting as ONNX needs onnxscript", "Run pip install onnxscript.")
    refuse_overwriting([folder / MODEL_FILE])
    model = load_saved_model(run, *run.finished())
    if not photo_features:
        _compare_with_class_means(model, run)
    program, data = _exported(model), model.network.preset.data
    is_bicubic = data.resize == "crop" or data.interpolation == "bicubic"
    program.model.metadata_props.update(
        class_names=json.dumps(model.class_names),
        resize=data.resize,
        interpolation="bicubic" if is_bicubic else "bilinear",
        unknown_below=json.dumps(model.unknown_below),
        doubtful_below=json.dumps(min(doubtful_below(model.promise), 2)),  # JSON has no infinity
    )
    is_large = sum(t.nbytes for t in (*model.parameters(), *model.buffers())) > MOST_INLINE_BYTES
    with TemporaryDirectory() as scratch:
        program.save(Path(scratch, MODEL_FILE), external_data=is_large)
        for file in sorted(Path(scratch).iterdir(), reverse=True):  # the weights first
            with file.open("rb") as saved, writing_output(folder / file.name) as output:
                shutil.copyfileobj(saved, output)
    return folder / MODEL_FILE


def _compare_with_class_means(model: TrainedModel, run: Run) -> None:
    """A vector for each photo would tell who was in it, so the file gets one for each class."""
    if not (nearest := model.nearest_row):
        return
    record, rows = run.image_record(), nearest.rows
    names = [record.by_digest[digest.hex()].class_name for digest in nearest.digests]
    labels = torch.tensor([model.class_names.index(name) for name in names])
    sums = rows.new_zeros(len(model.class_names), rows.shape[1]).index_add(0, labels, rows)
    means = F.normalize(sums)
    # The threshold is set anew, with each photo left out of its own class's mean.
    to_own = F.cosine_similarity(rows, sums[labels] - rows)
    familiarity = (rows @ means.T).scatter(1, labels[:, None], to_own[:, None]).amax(dim=1)
    model.unknown_below = threshold_for(familiarity, run.preset.keep.unknown_share)
    by_class = dict(zip(map(str.encode, model.class_names), means, strict=True))
    model.nearest_row = NearestRow(nearest.untrained, by_class)


def _exported(model: TrainedModel) -> torch.onnx.ONNXProgram:
    example = torch.zeros(2, model.channels, model.image_size, model.image_size)
    for talker in ("torch.onnx", "onnxscript", "onnx_ir"):  # the engine prints nothing
        logging.getLogger(talker).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Standalone(model).eval(),
            (example,),
            input_names=["images"],
            output_names=["probabilities", "unknown", "doubtful"][: 3 if model.promise else 2],
            opset_version=OPSET,
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program
