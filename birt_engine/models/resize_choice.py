"""Choosing how a model makes photos square, from a sample of its training photos.

Squeezing keeps the edges, and up to proportions of 3 : 2 it distorts little. Longer photos are
tried both ways, and are cropped only if that is clearly better.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, zip_longest
from statistics import median

import torch
from torch import Tensor

from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.sizes import settled
from birt_engine.common.progress import Progress
from birt_engine.common.randomness import generator_for
from birt_engine.config.schema.data import Data
from birt_engine.data.cache.archives import local_file
from birt_engine.data.images.pictures import Picture, UnreadablePictureError, decode
from birt_engine.models.change import Photo
from birt_engine.models.folds import folds_of, probe
from birt_engine.runs.folder import Run
from birt_engine.training.learner.encoding import batch_rows, storing_encoder
from birt_engine.training.learner.novelty import unit_features
from birt_engine.training.setup import with_data

_WAYS = ("squeeze", "crop")
_MOST_ELONGATION = 1.55  # of photos that are squeezed without a trial
_MEASURED_PHOTOS = 16
_LEAST_PHOTOS, _MOST_PHOTOS = 30, 96  # in a trial
_MOST_CLASSES = 12
_CLEAR_LEAD = 2  # standard errors


def choose_resize(
    run: Run, photos: Sequence[Photo], load_backbone: Callable[[], Backbone], progress: Progress
) -> str:
    """Sets `data.resize` in the run's preset, and gives the reason as a sentence."""
    squeezed = "Photos are squeezed square, which keeps their edges."
    pictures = _decoded(_sample(photos), settled(run.preset).data)
    sample = dict(islice(pictures, _MEASURED_PHOTOS))
    if not sample or median(both[0].elongation for both in sample.values()) <= _MOST_ELONGATION:
        return squeezed
    sample |= pictures
    if len(sample) < _LEAST_PHOTOS:
        return squeezed
    names = sorted({photo.class_name for photo in sample})
    labels = torch.tensor([names.index(photo.class_name) for photo in sample])
    features = _features([*sample.values()], load_backbone(), progress)
    folds = folds_of(features[0], labels)
    by_squeezing, by_cropping = (probe(each, labels, folds) == labels for each in features)
    trial = (
        f" In a quick trial on {len(sample)} photos, squeezing got {int(by_squeezing.sum())} "
        f"right and cropping {int(by_cropping.sum())}."
    )
    # McNemar's test: only the photos on which the two differ are evidence.
    lead, differing = by_cropping.sum() - by_squeezing.sum(), (by_cropping ^ by_squeezing).sum()
    if lead <= _CLEAR_LEAD * math.sqrt(differing):
        return squeezed + trial
    run.update_record(preset=with_data(run.preset, resize="crop"))
    return "Photos are cropped to their central square." + trial


def _sample(photos: Sequence[Photo]) -> list[Photo]:
    """Training photos of the largest classes, which take turns."""
    by_class = defaultdict(list)
    for photo in sorted(photo for photo in photos if photo.role == "train"):
        by_class[photo.class_name].append(photo)
    rng = generator_for(0, "squaring")
    largest = sorted(by_class.values(), key=len, reverse=True)[:_MOST_CLASSES]
    shuffled = ([own[place] for place in rng.permutation(len(own))] for own in largest)
    return [*islice(filter(None, chain(*zip_longest(*shuffled))), _MOST_PHOTOS)]


def _decoded(photos: Sequence[Photo], data: Data) -> Iterator[tuple[Photo, list[Picture]]]:
    """Each photo in both ways. Those that cannot be read are reported later, with all others."""
    ways = [data.model_copy(update={"resize": way}) for way in _WAYS]
    for photo in photos:
        with suppress(UnreadablePictureError):
            yield photo, [decode(local_file(photo.file), data.image_size, 3, way) for way in ways]


@torch.no_grad()
def _features(sample: Sequence[list[Picture]], backbone: Backbone, progress: Progress) -> Tensor:
    """Under the untrained f: (ways, photos, width)."""
    pixels = torch.stack([torch.from_numpy(each.pixels) for both in sample for each in both])
    encode, size, features = storing_encoder(backbone), batch_rows(backbone), []
    for start in range(0, len(pixels), size):
        progress("Comparing squeezing with cropping", start, len(pixels))
        tokens = encode(pixels[start : start + size]).to(backbone.device).float()
        features.append(unit_features(backbone.classifier, tokens).cpu())
    return torch.cat(features).view(len(sample), len(_WAYS), -1).transpose(0, 1)
