"""Matching images with a run's record, so that none that was trained on is ever scored."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import torch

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
    columns = images.identities(), images.digests(), files, images.labels.tolist()
    for identity, pixels, file, label in zip(*columns, strict=True):
        path = file.encode(errors="backslashreplace").decode() or None
        yield KnownImage(identity.hex(), pixels.hex(), path, class_names[label], role, run, version)


def trained_identities(record: ImageRecord) -> set[bytes]:
    return {bytes.fromhex(image.digest) for image in record.with_role("train")}


def untrained_rows(images: Images, trained: Collection[bytes]) -> list[int]:
    return [row for row, identity in enumerate(images.identities()) if identity not in trained]


def without_leaks(stream: TaskStream) -> TaskStream:
    """Evaluation images that are copies of training images are left out, where others remain."""
    rows = untrained_rows(stream.evaluation, set(stream.train.identities()))
    if len(rows) == len(stream.evaluation):
        return stream
    untrained, warnings = torch.tensor(rows, dtype=torch.int64), list(stream.warnings)
    kept, tasks = untrained[:0], []
    for number, task in enumerate(stream.tasks, 1):
        if not len(own := task.evaluation[torch.isin(task.evaluation, untrained)]):
            own = task.evaluation
            warnings.append(
                f"Task {number} has only copies of training images to evaluate on, so it is scored "
                "on those after all, and its accuracy proves nothing. Add other images."
            )
        tasks.append(replace(task, evaluation=len(kept) + torch.arange(len(own))))
        kept = torch.cat([kept, own])
    evaluation = stream.evaluation.taking(kept.tolist())
    return replace(stream, tasks=tasks, evaluation=evaluation, warnings=warnings)
