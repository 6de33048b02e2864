"""Reading image files for a model, in batches that are decoded while the last one is encoded."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from birt_engine.data.images.pictures import UnreadablePictureError
from birt_engine.training.learner.encoding import batch_rows
from birt_engine.training.learner.saved_model import TrainedModel


class Batch(NamedTuple):
    files: list[str]  # those that could be read, which may be none
    pixels: Tensor  # for `TrainedModel.encode`
    faults: dict[str, str]  # why each of the others could not


def read_batches(model: TrainedModel, files: Sequence[str]) -> Iterator[Batch]:
    """In the files' order. At most two batches are in memory."""
    size = batch_rows(model.network)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:

        def begin(start: int) -> list[tuple[str, Future[Tensor]]]:
            return [(file, pool.submit(model.read, [file])) for file in files[start : start + size]]

        coming = begin(0)
        for start in range(0, len(files), size):
            current, coming = coming, begin(start + size)
            yield _collected(current)


def _collected(readings: Sequence[tuple[str, Future[Tensor]]]) -> Batch:
    files, pictures, faults = [], [], {}
    for file, reading in readings:
        try:
            pictures.append(reading.result()[0].numpy())
            files.append(file)
        except UnreadablePictureError as error:
            faults[file] = error.message
    return Batch(files, torch.from_numpy(np.array(pictures, np.uint8)), faults)
