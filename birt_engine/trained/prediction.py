"""Using a finished run's model on new images."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.building import build_backbone
from birt_engine.backbones.classifier import CHUNK_ROWS
from birt_engine.data.layout import files_under, is_picture
from birt_engine.data.pictures import UnreadablePictureError, read_picture
from birt_engine.errors import InputError
from birt_engine.runs.folder import Run
from birt_engine.tensor_files import read_tensors
from birt_engine.text import printable


class Prediction(NamedTuple):
    path: str
    probabilities: dict[str, float]  # by class name, the likeliest first


class TrainedModel(nn.Module):
    """Normalised images, (batch, channels, side, side), to logits in the order of `class_names`."""

    def __init__(self, network: Backbone, class_names: list[str], channels: int, side: int) -> None:
        super().__init__()
        self.network = network
        self.class_names = class_names
        self.channels = channels
        self.image_size = side

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(images)
        return logits

    def preprocess(self, paths: Iterable[str | Path]) -> Tensor:
        """Image files as the run saw its own: resized, and normalised."""
        pictures = [read_picture(path, self.image_size, self.channels) for path in paths]
        return self.network.normalise(torch.from_numpy(np.stack(pictures)))


def load_trained_model(run: Run) -> TrainedModel:
    history = run.history()
    if history.prepared is None or history.weights_sha256 is None:
        message = f"It is {history.status}. Finish it with `birt-tui resume {run.reference}`."
        raise InputError(f"Run {run.id} has no final weights", message)
    names, channels = history.prepared.class_names, history.prepared.channels
    network = build_backbone(run.preset, channels, len(names))
    try:
        network.load_state_dict(read_tensors(run.weights_path, history.weights_sha256))
    except RuntimeError as error:
        raise InputError(f"Cannot read {run.weights_path}", str(error)) from error
    return TrainedModel(network, names, channels, run.preset.data.image_size).eval()


def predict_files(model: TrainedModel, paths: Sequence[str | Path]) -> list[Prediction]:
    """A folder stands for all the images under it."""
    files = [
        file
        for path in paths
        for file in (filter(is_picture, files_under(path)) if os.path.isdir(path) else [str(path)])
    ]
    if not files:
        raise InputError("No images", f"There are none in {', '.join(map(str, paths))}.")
    probabilities: list[list[float]] = []
    faults = []
    for start in range(0, len(files), CHUNK_ROWS):
        images = []
        for file in files[start : start + CHUNK_ROWS]:
            try:
                images.append(model.preprocess([file]))
            except UnreadablePictureError as error:
                faults.append(printable(f"- {file}: {error.message}"))
        if not faults:
            with torch.no_grad():
                probabilities += model(torch.cat(images)).softmax(dim=1).tolist()
    if faults:
        raise InputError("Cannot read these images", "\n".join(faults))
    by_name = (zip(model.class_names, row, strict=True) for row in probabilities)
    ranked = (dict(sorted(pairs, key=lambda pair: -pair[1])) for pairs in by_name)
    return list(map(Prediction, files, ranked))
