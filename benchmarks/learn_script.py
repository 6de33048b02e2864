"""The scripts that a user could write in place of `learn`.

Each takes a network's pooled feature through transformers, with the model's own image processor and
in fp32, and fits scikit-learn's class-weighted logistic regression.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from numpy.typing import NDArray
from PIL import Image
from sklearn.linear_model import LogisticRegression

from benchmarks.learn_sets import Photos

_BATCH = 4


@dataclass
class Network:
    name: str
    kind: Any  # the class of transformers that loads it
    length: float | None = None  # that its features are scaled to

    @cached_property
    def _processor_and_model(self) -> tuple[Any, Any]:
        processor: Any = transformers.AutoImageProcessor
        return processor.from_pretrained(self.name), self.kind.from_pretrained(self.name).eval()

    @torch.inference_mode()
    def __call__(self, photos: Sequence[Path]) -> torch.Tensor:
        processor, model = self._processor_and_model
        pictures = [Image.open(photo).convert("RGB") for photo in photos]
        features: torch.Tensor = model(**processor(pictures, return_tensors="pt")).pooler_output
        return self.length * F.normalize(features) if self.length else features


NETWORKS = {
    "DINOv2": Network("facebook/dinov2-small", transformers.Dinov2Model),
    "SigLIP 2": Network("google/siglip2-base-patch16-224", transformers.SiglipVisionModel, 30),
}


class Script:
    """Keeps the features of each photo under `root` in a file under `cache`."""

    def __init__(self, network: Network, root: Path, cache: Path) -> None:
        self.network, self.root, self.cache = network, root, cache / network.name

    def features(self, photos: Sequence[Path]) -> NDArray[np.float32]:
        files = {photo: self.cache / f"{photo.relative_to(self.root)}.npy" for photo in photos}
        missing = [photo for photo in photos if not files[photo].exists()]
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            for photo, features in zip(batch, self.network(batch), strict=True):
                files[photo].parent.mkdir(parents=True, exist_ok=True)
                np.save(files[photo], features.numpy())
        return np.stack([np.load(files[photo]) for photo in photos])

    def score(self, train: Photos, test: Photos) -> tuple[float, dict[str, float]]:
        """The accuracy on all test photos and on each class's, in percent."""
        features = self.features([photo for photos in train.values() for photo in photos])
        labels = [name for name, photos in train.items() for _ in photos]
        model = LogisticRegression(C=1, class_weight="balanced", max_iter=1000)
        model.fit(features, labels)
        right = {
            name: model.predict(self.features(photos)) == name for name, photos in test.items()
        }
        by_class = {name: 100 * float(own.mean()) for name, own in right.items()}
        return 100 * float(np.concatenate([*right.values()]).mean()), by_class


if __name__ == "__main__":  # the SigLIP 2 script, given a training and a test folder
    folders = [Path(argument) for argument in sys.argv[1:]]
    splits = [{own.name: sorted(own.iterdir()) for own in each.iterdir()} for each in folders]
    with TemporaryDirectory() as scratch:
        script = Script(NETWORKS["SigLIP 2"], folders[0].parent, Path(scratch))
        print(script.score(*splits)[0])
