"""Small pictures of the memory's exemplars, one strip for each class."""

from collections.abc import Iterable

import torch

from birt_engine.common.files import replacing
from birt_engine.data.images.image_set import Images
from birt_engine.data.images.pictures import thumbnail_strip
from birt_engine.memory.episodic import EpisodicMemory
from birt_engine.runs.folder import Run


def write_thumbnails(
    run: Run, memory: EpisodicMemory, images: Images, classes: Iterable[int]
) -> None:
    """A class gets none if some of its exemplars came from an earlier run."""
    row_of = {identity: row for row, identity in enumerate(images.identities())}
    for label in classes:
        held = (memory.labels == label).nonzero().flatten().tolist()
        rows = [row_of.get(memory.digests[place]) for place in held]
        if rows and None not in rows:
            strip = thumbnail_strip(images.pixels[torch.tensor(rows)].numpy())
            with replacing(run.thumbnails_path(label)) as file:
                strip.save(file, "PNG", compress_level=1)
