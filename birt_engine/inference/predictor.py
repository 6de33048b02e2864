"""A model that is loaded once, and then names the class of any number of images."""

import os
from collections.abc import Callable, Iterable, Sequence
from io import BytesIO
from pathlib import Path

from PIL import Image
from torch import Tensor

from birt_engine.inference.prediction_tuple import Prediction
from birt_engine.runs.folder import Run
from birt_engine.training.learner.encoding import batch_rows
from birt_engine.training.learner.saved_model import load_saved_model

OneImage = str | Path | bytes | Image.Image


class Predictor:
    """Threads may share it. It never reads the run's folder again, and writes nothing."""

    def __init__(self, run: Run, previous: "Predictor | None" = None) -> None:
        """If `previous` has the same g, the two share it, which saves memory and tuning it."""
        prepared, saved = run.finished()
        self.run, self.version = run, run.record.version
        self.model = load_saved_model(run, prepared, saved)
        self.class_names = self.model.class_names
        self.encode: Callable[[Tensor], Tensor] = self.model.encode
        self._g: object = (saved.base_sha256, run.preset.model, run.preset.runtime.device)
        if previous and saved.base_sha256 and previous._g == self._g:
            self.encode, self.model.network.encoder = (
                previous.encode,
                previous.model.network.encoder,
            )

    def predict(self, images: OneImage | Iterable[OneImage]) -> list[Prediction]:
        """For paths, the bytes of image files, or PIL images. Only a path gives a `path`."""
        listed = [images] if isinstance(images, OneImage) else list(images)
        size, predictions = batch_rows(self.model.network), []
        for start in range(0, len(listed), size):
            batch = listed[start : start + size]
            pixels = self.model.read(BytesIO(i) if isinstance(i, bytes) else i for i in batch)
            paths = [os.fspath(i) if isinstance(i, str | Path) else "" for i in batch]
            predictions += self.predict_encoded(paths, [self.encode(pixels)])
        return predictions

    def predict_encoded(self, paths: Sequence[str], chunks: Iterable[Tensor]) -> list[Prediction]:
        """For chunks of g's outputs, which together have a row for each path."""
        answers, predictions = self.model.answer(chunks), []
        rows, flags = answers.logits.softmax(dim=1), answers.unknown(self.model.unknown_below)
        for path, row, unknown in zip(paths, rows.tolist(), flags, strict=True):
            ranked = sorted(zip(self.class_names, row, strict=True), key=lambda pair: -pair[1])
            predictions.append(Prediction(path, dict(ranked), unknown))
        return predictions

    def warm_up(self) -> None:
        """The first answer takes far longer than the rest, as it tunes g for this CPU."""
        self.predict(Image.new("RGB", (self.model.image_size,) * 2))
