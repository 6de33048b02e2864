"""Reading a change's photos: each is decoded, recognised if it is known, and encoded once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.sizes import is_frozen_from_start
from birt_engine.common.progress import Progress
from birt_engine.config.schema.data import Data
from birt_engine.data.images.image_set import Images
from birt_engine.data.layouts.table import counted
from birt_engine.data.tasks.splitting import select
from birt_engine.data.tasks.stream import images_of
from birt_engine.memory.codecs import Codec
from birt_engine.models.change import Photo
from birt_engine.models.opening import open_photos
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import ImageRecord
from birt_engine.training.learner.encoded_cache import encode_once
from birt_engine.training.learner.encoding import encoded, with_channels
from birt_engine.training.learner.known_images import as_known, identified


@dataclass(frozen=True)
class NewPhotos:
    class_names: list[str]
    train: Images
    test: Images
    warnings: list[str]

    def recorded_in(self, record: ImageRecord, run: Run) -> ImageRecord:
        names, bringer = self.class_names, (run.id, run.record.version)
        train = as_known(self.train, names, "train", *bringer)
        return record.extended([*train, *as_known(self.test, names, "test", *bringer)])


def read_photos(
    photos: Sequence[Photo], record: ImageRecord, data: Data, channels: int, progress: Progress
) -> NewPhotos:
    if not photos:
        return NewPhotos([], Images.empty(), Images.empty(), [])
    *splits, decoded, warnings = open_photos(photos, data, progress)
    names = list(dict.fromkeys(row.class_name for rows in splits for row in rows))
    labels = [np.array([names.index(r.class_name) for r in rows], np.int64) for rows in splits]
    train, test = identified(
        record,
        *(
            with_channels(images_of(select(rows, decoded), own, mapped=True), channels)
            for rows, own in zip(splits, labels, strict=True)
        ),
    )
    return NewPhotos(names, train, test, warnings + _role_warnings(record, train, test))


def _role_warnings(record: ImageRecord, train: Images, test: Images) -> list[str]:
    def known_as(role: str, images: Images) -> int:
        found = (record.find(identity.hex()) for identity in set(images.identities()))
        return sum(image is not None and image.role == role for image in found)

    warnings = []
    if count := known_as("test", train):
        warnings.append(f"The test set lost {counted(count, 'photo')} that this lesson taught.")
    if count := known_as("train", test):
        warnings.append(
            f"No figure counts {counted(count, 'test photo')} that the model has learnt."
        )
    return warnings


@torch.no_grad()
def rows_of_photos(
    backbone: Backbone, images: Images, wanted: set[bytes], codec: Codec, progress: Progress
) -> dict[bytes, Tensor]:
    """g's outputs for the wanted images among these, as the codec stores them."""
    places = {d: row for row, d in enumerate(images.identities()) if d in wanted}
    if not places:
        return {}
    images = images.taking(list(places.values()))
    if is_frozen_from_start(backbone.preset):
        (images,) = encode_once(backbone, [images], progress)
    chunks = encoded(
        backbone, images, torch.arange(len(images)), lambda: progress("Storing rows", 0, 0)
    )
    return dict(zip(places, (row for c in chunks for row in codec.encode(c).cpu()), strict=True))
