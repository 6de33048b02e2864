"""A finished run's model, from the run's folder alone."""

import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.factory import build_backbone
from birt_engine.common.errors import InputError
from birt_engine.common.tensor_files import read_tensors, under
from birt_engine.config.presets.preset import Preset
from birt_engine.data.images.pictures import ImageSource, read_picture
from birt_engine.memory.codecs import codec_for
from birt_engine.runs.events import Prepared, WeightsSaved
from birt_engine.runs.folder import Run
from birt_engine.runs.saved_files import BASE_FILE, FEATURES
from birt_engine.training.learner.encoding import storing_encoder
from birt_engine.training.learner.method_modules import add_method_modules
from birt_engine.training.learner.novelty import NearestRow, with_weights
from birt_engine.training.learner.row_files import StoredRows
from birt_engine.training.learner.scoring import Answers, answer

# Kept outside the models, so that those can be copied, pickled and exported like any module.
_encoders: WeakKeyDictionary[nn.Module, Callable[[Tensor], Tensor]] = WeakKeyDictionary()
_building = threading.Lock()


class TrainedModel(nn.Module):
    """Normalised images, (batch, channels, side, side), to logits in the order of `class_names`."""

    def __init__(self, network: Backbone, prepared: Prepared, saved: WeightsSaved) -> None:
        super().__init__()
        self.network = network
        self.class_names = prepared.class_names
        self.channels = prepared.channels
        self.image_size = network.preset.data.image_size
        self.unknown_below = saved.unknown_below
        self.promise = saved.promise
        self.temperature = saved.temperature
        self.nearest_row: NearestRow | None = None  # only a model that `learn` made has one
        self._codec = codec_for(network.preset.memory) if saved.refits else None

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network.classifier(self.rounded(self.network.encode(images)))
        return logits / self.temperature

    def rounded(self, tokens: Tensor) -> Tensor:
        """A model that was fitted and scored on stored rows sees every image as it stores them."""
        return self._codec.rounded(tokens) if self._codec else tokens

    def answer(self, chunks: Iterable[Tensor], with_features: bool = False) -> Answers:
        """For chunks of g's outputs."""
        classifier, rounded = self.network.classifier, map(self.rounded, chunks)
        return answer(classifier, rounded, self.nearest_row, self.temperature, with_features)

    def preprocess(self, paths: Iterable[str | Path]) -> Tensor:
        """Image files as the run saw its own: resized, and normalised."""
        return self.network.normalise(self.read(paths))

    def read(self, images: Iterable[ImageSource]) -> Tensor:
        """Image files as uint8 pixels, (batch, channels, side, side)."""
        data = self.network.preset.data
        pictures = [read_picture(each, self.image_size, self.channels, data) for each in images]
        return torch.from_numpy(np.stack(pictures))

    @torch.no_grad()
    def encode(self, pixels: Tensor) -> Tensor:
        """From uint8 pixels to g's outputs, which pass through as they are. Threads may share it.

        A pretrained g runs as it did in training, with the weights that it has at the first call.
        """
        network = self.network
        if network.is_encoded(pixels) or not network.preset.model.pretrained:
            return network.represent(pixels.to(network.device)).float()
        with _building:
            if self not in _encoders:
                _encoders[self] = storing_encoder(network)
        return _encoders[self](pixels).to(network.device, torch.float32)


def load_saved_model(
    run: Run, prepared: Prepared, saved: WeightsSaved, preset: Preset | None = None
) -> TrainedModel:
    """With `preset`, the model follows that in whatever a lesson may change."""
    classes, preset = len(prepared.class_names), preset or run.preset
    network = build_backbone(preset, prepared.channels, classes, prepared.pretrained)
    add_method_modules(network, preset)
    model, weights = (
        TrainedModel(network, prepared, saved),
        read_tensors(run.weights_path, saved.sha256),
    )
    base = read_tensors(run.path / BASE_FILE, saved.base_sha256) if saved.base_sha256 else {}
    try:
        network.load_state_dict(
            weights | {k: w for k, w in base.items() if k.startswith("encoder.")}
        )
        if saved.refits:
            untrained = with_weights(network.classifier, under("untrained", base))
            model.nearest_row = NearestRow(untrained, StoredRows(run.path, saved, FEATURES))
    except RuntimeError as error:
        remedy = f"Keep the settings and the code that shaped the modules of {preset.method}."
        raise InputError(f"Run {run.id}'s weights do not fit", f"{remedy}\n{error}") from error
    return model.eval()
