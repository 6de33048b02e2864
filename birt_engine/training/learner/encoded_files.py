"""A plain list of image files as a model's inputs, through the caches that runs use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from birt_engine.backbones.backbone import Backbone
from birt_engine.common.progress import Progress
from birt_engine.data.cache.decoded import decode_files
from birt_engine.data.images.image_set import Images, MappedRows
from birt_engine.training.learner.encoded_cache import encode_once
from birt_engine.training.learner.encoding import with_channels


@dataclass(frozen=True)
class EncodedFiles:
    """The readable files, in their order. Every label is 0."""

    inputs: Images  # g's outputs if g is frozen, and otherwise the pictures
    pictures: Images
    contents: list[bytes]  # the digest of each file's bytes
    unreadable: dict[str, str]  # why, by file


def encode_files(
    backbone: Backbone, files: Sequence[str], channels: int, progress: Progress
) -> EncodedFiles:
    """A file is decoded again only when it has changed, and the same pixels are encoded once."""
    decoded = decode_files(files, None, backbone.preset.data, progress)
    readable = [file for file in files if file in decoded.entries]
    entries = [decoded.entries[file] for file in readable]
    places = np.array([entry.place for entry in entries], np.int64)
    pixels, labels = MappedRows(decoded.pixels, places), torch.zeros(len(places), dtype=torch.long)
    digests, contents = [entry.digest for entry in entries], [entry.content for entry in entries]
    inputs = pictures = with_channels(Images(pixels, labels, readable, digests), channels)
    if backbone.is_frozen and readable:
        (inputs,) = encode_once(backbone, [pictures], progress)
    return EncodedFiles(inputs, pictures, contents, decoded.unreadable)
