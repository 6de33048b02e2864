"""Answering for every photo of a folder, and putting the most worth labelling first."""

from collections.abc import Sequence

import torch
from torch import Tensor

from birt_engine.common.progress import Progress
from birt_engine.inference.explanation import similar_photos
from birt_engine.inference.prediction import OnUnreadable, SortedPhoto
from birt_engine.inference.predictor import Predictor, report_unreadable
from birt_engine.inference.sorting.clusters import cluster_numbers
from birt_engine.inference.sorting.ranking import rank
from birt_engine.training.learner.novelty import nearest_rows
from birt_engine.training.learner.scoring import Answers, likeliest_classes

_STAND_INS = 5  # for each class of a plain run


def sort_files(
    predictor: Predictor,
    files: Sequence[str],
    on_unreadable: OnUnreadable | None,
    progress: Progress,
) -> list[SortedPhoto]:
    """Photos that the model already knows come last."""
    found, record = predictor.read_files(files, progress), predictor.run.image_record()
    report_unreadable(found.unreadable, on_unreadable if found.contents else None)
    answers = predictor.answer_images(found.inputs, progress, with_features=True)
    probabilities, features = answers.logits.softmax(dim=1), answers.features
    digests = [digest.hex() for digest in found.contents]
    pixels = [digest.hex() for digest in found.inputs.digests()]
    columns = (  # in the order of a SortedPhoto's fields
        found.inputs.files or [],
        likeliest_classes(probabilities, predictor.class_names),
        *predictor.marks(answers),
        (1 - answers.familiarity).clamp(min=0).tolist(),
        [None] * len(digests),
        [known and known.class_name for known in map(record.find, digests, pixels)],
        similar_photos(record, predictor.model.nearest_row, features),
        digests,
        pixels,
    )
    photos = [SortedPhoto(*fields) for fields in zip(*columns, strict=True)]
    progress("Ranking", 0, 0)
    stored = predictor.model.nearest_row
    known = stored.rows.cpu() if stored else _surest(answers)
    new = [row for row, photo in enumerate(photos) if photo.label is None]
    ranked = _ranked([photos[n] for n in new], probabilities[new], features[new], known)
    return ranked + [photo for photo in photos if photo.label is not None]


def _surest(answers: Answers) -> Tensor:
    """A plain run stores no features, so the photos that it is surest of stand in for its own."""
    surest = answers.logits.topk(min(_STAND_INS, len(answers.logits)), dim=0).indices.unique()
    return answers.features[surest]


def _ranked(
    photos: Sequence[SortedPhoto], probabilities: Tensor, features: Tensor, known: Tensor
) -> list[SortedPhoto]:
    """Groups are numbered in the order in which they first appear."""
    if not photos:
        return []
    unknown = torch.tensor([bool(photo.unknown) for photo in photos])
    closeness = nearest_rows(features, known, 1)[0][:, 0]
    groups = cluster_numbers(probabilities, features, unknown, known, closeness)
    order = rank(probabilities, features, closeness)
    seen = dict.fromkeys(groups[row] for row in order if row in groups)
    numbers = {group: number for number, group in enumerate(seen, 1)}
    return [photos[row]._replace(group=numbers.get(groups.get(row, -1))) for row in order]
