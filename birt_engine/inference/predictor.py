"""The one place where an image becomes an answer.

    files, bytes or arrays → pixels → g's outputs → `Answers` → `Prediction`

`predict`, `evaluate`, `sort`, `review`, `explain`, `serve` and the app all ask a `Predictor`.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from birt_engine.backbones.classifier import CHUNK_ROWS
from birt_engine.common.errors import InputError
from birt_engine.common.out_of_memory import exhausted_memory
from birt_engine.common.progress import Progress
from birt_engine.common.spinning import sharing_cores
from birt_engine.common.text import printable
from birt_engine.data.cache.decoded import CHANNELS
from birt_engine.data.images.image_set import Images
from birt_engine.data.images.pictures import ImageSource, UnreadablePictureError
from birt_engine.inference.prediction import OnUnreadable, Prediction
from birt_engine.runs.folder import Run
from birt_engine.runs.promise import doubtful_below
from birt_engine.training.hardware import Hardware, restoring_torch_settings
from birt_engine.training.learner.encoded_cache import encode_once
from birt_engine.training.learner.encoded_files import EncodedFiles, encode_files
from birt_engine.training.learner.encoding import batch_rows
from birt_engine.training.learner.saved_model import load_saved_model
from birt_engine.training.learner.scoring import Answers

OneImage = str | Path | bytes | Image.Image | NDArray[Any]
T = TypeVar("T")
# torch crashes when several threads use MPS (pytorch#197805).
_MPS_THREAD = ThreadPoolExecutor(1, "birt-mps")


class OutOfMemoryError(InputError):
    """The host or the device has too little memory for the model or its images."""


class Predictor:
    """A loaded model. Threads may share its `predict`, which reads and writes no file of ours."""

    def __init__(
        self,
        run: Run,
        device: str | None = None,
        previous: "Predictor | None" = None,
        is_shared: bool = True,
    ) -> None:
        """If `previous` has the same g, the two share it, which saves memory and tuning it."""
        prepared, saved = run.finished()
        self.run, self.version, self.hardware = (
            run,
            run.record.version,
            choose_hardware(run, device),
        )
        self._has_own_thread = is_shared and self.hardware.device.type == "mps"
        self.model = model = load_saved_model(run, prepared, saved)
        self.class_names = model.class_names
        self.encode: Callable[[Tensor], Tensor] = model.encode
        self._encoder_key: object = (saved.base_sha256, run.preset.model, self.hardware.device)
        if previous and saved.base_sha256 and previous._encoder_key == self._encoder_key:
            self.encode, model.network.encoder = previous.encode, previous.model.network.encoder
        self._on_device(lambda: model.to(self.hardware.device))

    def predict(self, images: OneImage | Iterable[OneImage]) -> list[Prediction]:
        """For paths, the bytes of image files, PIL images or NumPy arrays, or a list of them."""
        listed = _listed(images)
        size, predictions = self.batch_size, []
        for start in range(0, len(listed), size):
            batch = listed[start : start + size]
            pixels = self.model.read(map(_as_source, batch))
            paths = [os.fspath(each) if isinstance(each, str | Path) else "" for each in batch]
            predictions += self.predictions(paths, self.answer([pixels]))
        return predictions

    def warm_up(self) -> None:
        """The first answer takes far longer than the rest, as it tunes g for this CPU."""
        self.predict(Image.new("RGB", (self.model.image_size,) * 2))

    @property
    def batch_size(self) -> int:
        return min(batch_rows(self.model.network), CHUNK_ROWS)

    def answer(self, batches: Iterable[Tensor], with_features: bool = False) -> Answers:
        """For batches of uint8 pixels, or of g's outputs."""
        return self._on_device(lambda: self.model.answer(map(self.encode, batches), with_features))

    def predictions(self, paths: Sequence[str], answers: Answers) -> list[Prediction]:
        rows = answers.logits.softmax(dim=1).tolist()
        ranked = (sorted(zip(self.class_names, row, strict=True), key=_by_value) for row in rows)
        return list(map(Prediction, paths, map(dict, ranked), *self.marks(answers)))

    def marks(self, answers: Answers) -> tuple[list[bool | None], list[bool]]:
        """Whether each image is unknown, and whether its answer is doubtful."""
        unknown_below, promise = self.model.unknown_below, self.model.promise
        doubtful = answers.doubtful(unknown_below, doubtful_below(promise))
        return answers.unknown(unknown_below), doubtful.tolist()

    def answer_images(
        self, images: Images, progress: Progress, with_features: bool = False
    ) -> Answers:
        """A frozen g's outputs come from the cache, and go into it."""
        if self.model.network.is_frozen and len(images.pixels.shape) == 4:
            (images,) = encode_once(self.model.network, [images], progress)

        def batches() -> Iterator[Tensor]:
            for number, rows in enumerate(torch.arange(len(images)).split(CHUNK_ROWS)):
                progress("Answering", number * CHUNK_ROWS, len(images))
                yield images.pixels[rows]

        return self.answer(batches(), with_features)

    def read_files(self, files: Sequence[str], progress: Progress) -> EncodedFiles:
        """Through the caches, so that a photo is decoded and encoded only once."""
        return encode_files(self.model.network, files, self.model.channels, progress)

    def predict_files(
        self, files: Sequence[str], on_unreadable: OnUnreadable | None, progress: Progress
    ) -> list[Prediction]:
        found, predictions = None, list[Prediction]()
        if self.model.channels == CHANNELS:  # the cache is in colour, and grey would round twice
            with suppress(InputError, OSError):  # it cannot be written
                found = self.read_files(files, progress)
        if found is None:
            predictions, unreadable = self._predict_one_by_one(files, progress)
        else:
            unreadable = found.unreadable
            if readable := found.inputs.files:
                predictions = self.predictions(readable, self.answer_images(found.inputs, progress))
        report_unreadable(unreadable, on_unreadable if predictions else None)
        return predictions

    def _predict_one_by_one(
        self, files: Sequence[str], progress: Progress
    ) -> tuple[list[Prediction], dict[str, str]]:
        predictions, unreadable = [], {}
        for done, file in enumerate(files):
            progress("Answering", done, len(files))
            try:
                predictions += self.predict(file)
            except UnreadablePictureError as error:
                unreadable[file] = error.message
        return predictions, unreadable

    def _on_device(self, work: Callable[[], T]) -> T:
        with _naming_exhausted_memory():
            return _MPS_THREAD.submit(work).result() if self._has_own_thread else work()


@contextmanager
def open_predictor(run: Run, device: str | None = None) -> Iterator[Predictor]:
    """For one job in one thread. The device's memory is given back at the end."""
    hardware, predictor = choose_hardware(run, device), None
    with computing_on(hardware), _naming_exhausted_memory():
        try:
            yield (predictor := Predictor(run, device, is_shared=False))
        finally:
            if predictor:
                predictor.model.cpu()
            if hardware.device.type in ("cuda", "mps"):
                torch.get_device_module(hardware.device).empty_cache()


def choose_hardware(run: Run, device: str | None) -> Hardware:
    """Unasked, only a pretrained g is worth a GPU, and not if its run asked for the CPU."""
    preset = run.preset
    usual = "auto" if preset.model.pretrained and preset.runtime.device != "cpu" else "cpu"
    return Hardware.choose(preset.runtime, device or usual)


@contextmanager
def computing_on(hardware: Hardware) -> Iterator[None]:
    """With training's settings of torch: a container's own cores, and no TF32."""
    with restoring_torch_settings():
        hardware.configure(None)
        with sharing_cores():
            yield


def report_unreadable(reasons: Mapping[str, str], on_unreadable: OnUnreadable | None) -> None:
    """Pass each file on, or with nobody to take them, raise an error that lists them all."""
    if on_unreadable:
        for file, reason in reasons.items():
            on_unreadable(file, reason)
    elif reasons:
        listed = (printable(f"- {file}: {reason}") for file, reason in reasons.items())
        raise InputError("Cannot read these images", "\n".join(listed))


@contextmanager
def _naming_exhausted_memory() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError, OSError) as error:
        if (memory := exhausted_memory(error)) is None:
            raise
        title, remedy = {
            "device": ("The GPU is out of memory", "Free some of it, or use --device cpu."),
            "host": ("The machine is out of RAM", "Close other programs, or give fewer images."),
        }[memory]
        raise OutOfMemoryError(title, remedy) from None  # a traceback would hold the tensors


def _by_value(pair: tuple[str, float]) -> float:
    return -pair[1]


def _listed(images: Any) -> list[OneImage]:
    """An array of four axes is a batch."""
    is_one = images.ndim != 4 if isinstance(images, np.ndarray) else False
    return [images] if is_one or isinstance(images, str | Path | bytes | Image.Image) else [*images]


def _as_source(image: OneImage) -> ImageSource:
    if isinstance(image, bytes):
        return BytesIO(image)
    return _from_array(image) if isinstance(image, np.ndarray) else image


def _from_array(array: NDArray[Any]) -> Image.Image:
    """Pillow takes grey of any depth, but colour only as bytes."""
    is_colour = array.ndim == 3 and array.shape[2] in (3, 4)
    if array.size and (array.ndim == 2 or array.shape[2:] == (1,) or is_colour):
        if array.dtype == np.uint16 and not is_colour:
            return Image.fromarray(array.reshape(array.shape[:2]))
        values = array * 255 if array.dtype.kind in "fb" and array.max() <= 1 else array
        if values.dtype.kind in "fiu" and values.min() >= 0 and values.max() <= 255:
            pixels = values.round().astype(np.uint8)
            return Image.fromarray(pixels if is_colour else pixels.reshape(array.shape[:2]))
    raise InputError(
        f"Cannot read an array of {array.dtype} with the shape {array.shape}",
        "Give (height, width) for grey or (height, width, 3) for RGB, with values from 0 to 255, "
        "or as floats from 0 to 1.",
    )
