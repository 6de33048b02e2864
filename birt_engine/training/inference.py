"""Passes over un-augmented images in evaluation mode: for herding, and for evaluation."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from birt_engine.data.augment import normalise
from birt_engine.data.stream import ClassedImages
from birt_engine.methods.base import CHUNK_ROWS, Method
from birt_engine.methods.herding import herd
from birt_engine.models.vit import Classifier, Encoder
from birt_engine.runs.events import Evaluated, ModelName

Poll = Callable[[], None]  # called between chunks; it may raise, to stop the run
_CUDA_CHUNK_ROWS = 512


def _encode(encoder: Encoder, pixels: Tensor, poll: Poll) -> Iterator[Tensor]:
    for chunk in pixels.split(_CUDA_CHUNK_ROWS if pixels.is_cuda else CHUNK_ROWS):
        poll()
        yield encoder(normalise(chunk))


@torch.no_grad()
def select_exemplars(method: Method, pixels: Tensor, count: int, poll: Poll) -> Tensor:
    """The first `count` of one class's images, in herding order."""
    network = method.network
    encoded = _encode(network.encoder, pixels, poll)
    if method.preset.memory.herding == "features":
        features = [F.normalize(network.classifier.features(tokens).float()) for tokens in encoded]
    else:
        features = [tokens.flatten(1).float() for tokens in encoded]
    with torch.autocast(pixels.device.type, enabled=False):
        return pixels[herd(torch.cat(features), count)]


@torch.no_grad()
def evaluate(
    encoder: Encoder,
    models: Mapping[ModelName, Classifier],
    images: ClassedImages,
    tasks: Sequence[range],
    finetuned: bool,
    poll: Poll,
) -> list[Evaluated]:
    """Evaluate on `tasks`, those seen so far. The models share one pass through g."""
    rows = images.rows(range(tasks[-1].stop))
    logits: dict[ModelName, list[Tensor]] = {name: [] for name in models}
    for tokens in _encode(encoder, images.pixels[rows], poll):
        for name, model in models.items():
            logits[name].append(model(tokens)[:, : tasks[-1].stop])
    labels = images.labels[rows].cpu()
    return [
        count_outcomes(torch.cat(chunks).cpu(), labels, tasks, name, finetuned)
        for name, chunks in logits.items()
    ]


def count_outcomes(
    logits: Tensor, labels: Tensor, tasks: Sequence[range], model: ModelName, finetuned: bool
) -> Evaluated:
    count = len(tasks)
    task_of_class = torch.arange(count).repeat_interleave(torch.tensor([len(t) for t in tasks]))
    own_task = task_of_class[labels]
    predicted = logits.argmax(dim=1)
    within_task = logits.masked_fill(task_of_class != own_task[:, None], -torch.inf).argmax(dim=1)
    pairs = own_task * count + task_of_class[predicted]
    return Evaluated(
        task=count - 1,
        model=model,
        finetuned=finetuned,
        correct=own_task[predicted == labels].bincount(minlength=count).tolist(),
        correct_within_task=own_task[within_task == labels].bincount(minlength=count).tolist(),
        confusion=pairs.bincount(minlength=count**2).view(count, count).tolist(),
    )
