"""Keeping enough to judge a model by, once it is past its budget.

There it cannot be cross-validated, and replay keeps the memory's rows right even after a lesson
that ruins it. So a class with no test photos gives up a few of its own, which are never learnt.
"""

from collections import defaultdict
from dataclasses import replace

import torch

from birt_engine.models.next_learner import NextLearner
from birt_engine.runs.image_record import ImageRecord

_SHARE, _MOST = 0.2, 20  # of a class's photos
_FEWEST_IN_THE_CLASS = 10


def photos_to_set_aside(
    upcoming: NextLearner, parent_record: ImageRecord, record: ImageRecord
) -> set[bytes]:
    """Whole groups, in the order of their digests. The weights must never have seen them."""
    train, counts = upcoming.train, record.class_counts
    if not upcoming.is_trained:
        return set()
    like = {"representations": train.pixels[torch.arange(1)].half()}
    if upcoming.rows and len(train) <= upcoming.learner.memory.capacity(len(counts), like):
        return set()
    seen = [] if upcoming.rows else parent_record.with_role("train")
    seen_groups = {image.group or image.digest for image in seen}
    tested = {image.class_name for image in record.with_role("test")}
    groups: dict[str, dict[str, list[bytes]]] = defaultdict(lambda: defaultdict(list))
    for digest in train.identities():
        image = record.by_digest[digest.hex()]
        if (group := image.group or image.digest) not in seen_groups:
            groups[image.class_name][group].append(digest)
    chosen: set[bytes] = set()
    for name in groups.keys() - tested:
        room = min(_MOST, int(_SHARE * counts[name])) if counts[name] >= _FEWEST_IN_THE_CLASS else 0
        for _, digests in sorted(groups[name].items()):
            if len(digests) <= room:
                chosen.update(digests)
                room -= len(digests)
    return chosen


def set_aside(
    digests: set[bytes], upcoming: NextLearner, record: ImageRecord
) -> tuple[NextLearner, ImageRecord]:
    """Make these training photos test photos."""
    kept = [row for row, digest in enumerate(upcoming.train.identities()) if digest not in digests]
    images = (
        image._replace(role="test") if bytes.fromhex(image.digest) in digests else image
        for image in record.images
    )
    return replace(upcoming, train=upcoming.train.taking(kept)), record.holding(images)
