"""The photos that a model knows, and which of their labels are likely wrong."""

from typing import Any, NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress, no_progress
from birt_engine.common.text import some
from birt_engine.runs.folder import Run


class ModelImage(NamedTuple):
    digest: str
    path: str | None
    class_name: str
    role: str
    version: int | None  # the one that brought it
    in_memory: bool
    suggested: str | None = None  # among doubtful labels, the likeliest class for it
    label_probability: float | None = None  # that a model which never saw it gives its own label

    def as_json(self) -> dict[str, Any]:
        record = {key.removesuffix("_name"): value for key, value in self._asdict().items()}
        return record if self.suggested else dict(list(record.items())[:-2])


def images_of_run(
    run: Run, class_name: str | None, doubtful: bool, progress: Progress = no_progress
) -> list[ModelImage]:
    record, first = run.image_record(), 1 if run.record.model else None
    if not record.images:
        raise InputError(f"Run {run.id} does not know its images", " ".join(record.gaps))
    classes, held = sorted({image.class_name for image in record.images}), set(record.memory)
    if class_name is not None and class_name not in classes:
        raise InputError(f"There is no class {class_name}", f"There are {some(classes)}.")
    images = [
        ModelImage(i.digest, i.path, i.class_name, i.role, i.version or first, i.digest in held)
        for i in record.images
        if class_name in (None, i.class_name)
    ]
    if not doubtful:
        return images
    from birt_engine.models.wrong_labels import second_opinions  # it needs torch

    opinions = second_opinions(run, progress)
    judged = [
        image._replace(suggested=opinion.suggested, label_probability=opinion.label_probability)
        for image in images
        if (opinion := opinions.get(image.digest))
    ]
    return sorted(judged, key=lambda image: image.label_probability or 0.0)
