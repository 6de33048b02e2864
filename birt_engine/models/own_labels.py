"""A model's own photos whose labels may be wrong, in the form in which a review shows photos."""

from birt_engine.common.progress import Progress
from birt_engine.inference.explanation import SIMILAR_PHOTOS, similar_photos
from birt_engine.inference.prediction import SortedPhoto
from birt_engine.models.wrong_labels import second_opinions
from birt_engine.runs.folder import Run
from birt_engine.runs.promise import DOUBTFUL_BELOW
from birt_engine.training.learner.saved_model import load_saved_model


def doubtful_labels(run: Run, progress: Progress) -> list[SortedPhoto]:
    """Those that a model which never saw them labels otherwise, the likeliest wrong first."""
    opinions, record = second_opinions(run, progress), run.image_record()
    ranked = sorted(opinions, key=lambda digest: opinions[digest].label_probability)
    images = [record.by_digest[digest] for digest in ranked]
    images = [image for image in images if opinions[image.digest].suggested != image.class_name]
    if not images:
        return []
    stored = load_saved_model(run, *run.finished()).nearest_row
    assert stored
    places = [stored.digests.index(bytes.fromhex(image.digest)) for image in images]
    nearest = similar_photos(record, stored, stored.rows[places], SIMILAR_PHOTOS + 1)
    return [
        SortedPhoto(
            path=image.path or "",
            likeliest=opinions[image.digest].likeliest,
            unknown=False,
            doubtful=max(opinions[image.digest].likeliest.values()) < DOUBTFUL_BELOW,
            novelty=max(0.0, 1 - near[1].similarity),  # the nearest row is its own
            group=None,
            label=image.class_name,
            nearest=[other for other in near if other.digest != image.digest],
            digest=image.digest,
            pixels=image.pixels,
        )
        for image, near in zip(images, nearest, strict=True)
    ]
