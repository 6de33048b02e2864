"""A model's own photos whose labels may be wrong, in the form in which a review shows photos."""

import torch

from birt_engine.common.progress import Progress
from birt_engine.inference.sorting.folder import known_photos
from birt_engine.inference.sorting.ranking import nearest_rows
from birt_engine.inference.sorting.sorted_photo import NEAREST, SortedPhoto
from birt_engine.models.wrong_labels import second_opinions
from birt_engine.runs.folder import Run
from birt_engine.runs.version_files import FEATURES
from birt_engine.training.learner.row_files import StoredRows


def doubtful_labels(run: Run, progress: Progress) -> list[SortedPhoto]:
    """Those that a model which never saw them labels otherwise, the likeliest wrong first."""
    opinions, record = second_opinions(run, progress), run.image_record()
    images = [
        record.by_digest[d] for d in sorted(opinions, key=lambda d: opinions[d].label_probability)
    ]
    images = [image for image in images if opinions[image.digest].suggested != image.class_name]
    if not images:
        return []
    stored = StoredRows(run.path, run.finished().saved, FEATURES)
    features = torch.stack([stored[bytes.fromhex(image.digest)] for image in images]).float()
    cosines, rows = nearest_rows(features, torch.stack([*stored.values()]).float(), NEAREST + 1)
    nearest = known_photos(record, list(stored), rows)
    return [
        SortedPhoto(
            path=image.path or "",
            likeliest=opinions[image.digest].likeliest,
            unknown=False,
            novelty=max(0.0, 1 - cosine),
            group=None,
            label=image.class_name,
            nearest=[other for other in near if other.digest != image.digest],
            digest=image.digest,
            pixels=image.pixels,
        )
        # The nearest row of each is its own.
        for image, cosine, near in zip(images, cosines[:, 1].tolist(), nearest, strict=True)
    ]
