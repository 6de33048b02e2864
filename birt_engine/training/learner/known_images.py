"""Matching images with a run's record, so that none that was trained on is ever scored."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import torch

from birt_engine.common.text import encodable
from birt_engine.data.images.image_set import Images
from birt_engine.data.tasks.stream import TaskStream
from birt_engine.runs.image_record import ImageRecord, KnownImage, Role


def identified(record: ImageRecord, *splits: Images) -> list[Images]:
    """Copies of one picture get one identity: the record's, if it knows the picture."""
    first_seen: dict[bytes, bytes] = {}

    def identity(content: bytes, pixels: bytes) -> bytes:
        known = record.find(content.hex(), pixels.hex())
        return bytes.fromhex(known.digest) if known else first_seen.setdefault(pixels, content)

    return [
        replace(
            images,
            known_digests=(digests := images.digests()),
            known_identities=list(map(identity, images.identities(), digests)),
        )
        for images in splits
    ]


def as_known(
    images: Images, class_names: Sequence[str], role: Role, run: str, version: int | None = None
) -> Iterator[KnownImage]:
    files = images.files or [""] * len(images)
    groups = images.groups or [None] * len(images)
    columns = images.identities(), images.digests(), files, images.labels.tolist(), groups
    for identity, pixels, file, label, group in zip(*columns, strict=True):
        path, name = encodable(file) or None, class_names[label]
        yield KnownImage(identity.hex(), pixels.hex(), path, name, role, run, version, group)


def trained_identities(record: ImageRecord) -> set[bytes]:
    return {bytes.fromhex(image.digest) for image in record.with_role("train")}


def untrained_rows(
    images: Images, trained: Collection[bytes], trained_groups: Collection[str | None] = ()
) -> list[int]:
    """Of the images that were not trained on, and neither was any other of their group."""
    pairs = zip(images.identities(), images.groups or [None] * len(images), strict=True)
    return [
        row
        for row, (identity, group) in enumerate(pairs)
        if identity not in trained and not (group and group in trained_groups)
    ]


def without_leaks(stream: TaskStream) -> TaskStream:
    """Copies and relatives of training images are not evaluated on, where others remain."""
    train = stream.train
    rows = untrained_rows(stream.evaluation, set(train.identities()), set(train.groups or ()))
    if len(rows) == len(stream.evaluation):
        return stream
    untrained, warnings = torch.tensor(rows, dtype=torch.int64), list(stream.warnings)
    kept, tasks = untrained[:0], []
    for number, task in enumerate(stream.tasks, 1):
        if not len(own := task.evaluation[torch.isin(task.evaluation, untrained)]):
            own = task.evaluation
            warnings.append(
                f"Task {number} has only copies or relatives of training images to evaluate on, so "
                "it is scored on those, and its accuracy proves nothing. Add other images."
            )
        tasks.append(replace(task, evaluation=len(kept) + torch.arange(len(own))))
        kept = torch.cat([kept, own])
    evaluation = stream.evaluation.taking(kept.tolist())
    return replace(stream, tasks=tasks, evaluation=evaluation, warnings=warnings)
