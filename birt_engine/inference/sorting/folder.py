"""Answering for every photo of a folder, and putting the most worth labelling first."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.common.text import printable
from birt_engine.data.images.image_set import Images
from birt_engine.data.layouts.listing import list_folders
from birt_engine.inference.sorting.grouping import group_numbers
from birt_engine.inference.sorting.ranking import nearest_rows, rank
from birt_engine.inference.sorting.sorted_photo import NEAREST, KnownPhoto, SortedPhoto
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import ImageRecord
from birt_engine.training.learner.encoded_files import encode_files
from birt_engine.training.learner.encoding import encoded
from birt_engine.training.learner.novelty import unit_features
from birt_engine.training.learner.saved_model import (
    TrainedModel,
    load_trained_model,
    on_usable_cores,
)
from birt_engine.training.learner.scoring import likeliest_classes

_STAND_INS = 5  # for each class of a plain run


@on_usable_cores()
@torch.no_grad()
def sort_files(
    run: Run,
    files: Sequence[str],
    on_unreadable: Callable[[str, str], object] | None,
    progress: Progress,
) -> list[SortedPhoto]:
    """Photos that the model already knows come last."""
    model, record = load_trained_model(run), run.image_record()
    model.to(model.encoding_device())
    found = encode_files(model.network, files, model.channels, progress)
    if found.unreadable and not (on_unreadable and found.contents):
        listed = (printable(f"- {file}: {why}") for file, why in found.unreadable.items())
        raise InputError("Cannot read these images", "\n".join(listed))
    for file, reason in found.unreadable.items():
        assert on_unreadable
        on_unreadable(file, reason)
    probabilities, features = _look_at(model, found.inputs, progress)
    if model.nearest_row:
        cosines, rows = nearest_rows(features, model.nearest_row.rows.cpu(), NEAREST)
        nearest = known_photos(record, model.nearest_row.digests, rows)
        familiarity = closeness = cosines[:, 0]
    else:  # it stores no features, so the photos that it is surest of stand in for those it knows
        heads = F.normalize(model.network.classifier.head.weight.float().cpu())
        familiarity, nearest = (features @ heads.T).amax(dim=1), [[]] * len(features)
        surest = (features @ heads.T).topk(min(_STAND_INS, len(features)), dim=0).indices
        closeness = nearest_rows(features, features[surest.unique()], 1)[0][:, 0]
    photos = [
        SortedPhoto(
            path=file,
            likeliest=likeliest,
            unknown=None if model.unknown_below is None else cosine < model.unknown_below,
            novelty=max(0.0, 1 - cosine),
            group=None,
            label=known.class_name if (known := record.find(content, pixels)) else None,
            nearest=near,
            digest=content,
            pixels=pixels,
        )
        for file, likeliest, cosine, near, content, pixels in zip(
            found.inputs.files or [],
            likeliest_classes(probabilities, model.class_names),
            familiarity.tolist(),
            nearest,
            map(bytes.hex, found.contents),
            map(bytes.hex, found.inputs.digests()),
            strict=True,
        )
    ]
    progress("Ranking", 0, 0)
    new = [row for row, photo in enumerate(photos) if photo.label is None]
    ranked = _ranked(
        [photos[row] for row in new], probabilities[new], features[new], closeness[new]
    )
    return ranked + [photo for photo in photos if photo.label is not None]


def photos_under(folder: str | Path, progress: Progress) -> list[str]:
    path = os.path.abspath(os.path.expanduser(folder))
    if not os.path.isdir(path):
        raise InputError(f"{path} is not a folder", "Give the folder that holds the photos.")
    if files := [file for each in list_folders(path, progress) for file in each.images]:
        return files
    raise InputError("No images", f"There are none in {path}.")


def _look_at(model: TrainedModel, images: Images, progress: Progress) -> tuple[Tensor, Tensor]:
    """Probabilities, and the features by which photos are compared."""
    classifier, rows = model.network.classifier, torch.arange(len(images))
    comparing = model.nearest_row.untrained if model.nearest_row else classifier
    probabilities, features = [], []
    for tokens in map(model.rounded, encoded(model.network, images, rows, lambda: None)):
        probabilities.append((classifier(tokens) / model.temperature).softmax(dim=1).cpu())
        features.append(unit_features(comparing, tokens).cpu())
        progress("Answering", sum(map(len, features)), len(rows))
    return torch.cat(probabilities), torch.cat(features)


def _ranked(
    photos: Sequence[SortedPhoto], probabilities: Tensor, features: Tensor, closeness: Tensor
) -> list[SortedPhoto]:
    """Groups are numbered in the order in which they first appear."""
    if not photos:
        return []
    unknown = torch.tensor([bool(photo.unknown) for photo in photos])
    groups = group_numbers(probabilities, features, closeness, unknown)
    order = rank(probabilities, features, closeness)
    seen = dict.fromkeys(groups[row] for row in order if row in groups)
    numbers = {group: number for number, group in enumerate(seen, 1)}
    return [photos[row]._replace(group=numbers.get(groups.get(row, -1))) for row in order]


def known_photos(
    record: ImageRecord, digests: Sequence[bytes], rows: Tensor
) -> list[list[KnownPhoto]]:
    """`rows` has, for each photo, some places among the `digests`."""
    images = (record.by_digest[digest.hex()] for digest in digests)
    known = [KnownPhoto(image.path, image.class_name, image.digest) for image in images]
    return [[known[row] for row in each] for each in rows.tolist()]
