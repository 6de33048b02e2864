"""Images at another path than a run's own: a lesson to teach it, or a set to evaluate it on."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from birt_engine.common.progress import Progress
from birt_engine.config.schema.data import Data
from birt_engine.data.images.image_set import Images
from birt_engine.data.layouts.checks import training_faults
from birt_engine.data.layouts.names import Split
from birt_engine.data.layouts.survey import survey_path
from birt_engine.data.picture_warnings import picture_warnings
from birt_engine.data.tasks.curriculum import Curriculum, ImageCounts, arrange
from birt_engine.data.tasks.splitting import open_images, select, split_files
from birt_engine.data.tasks.stream import TaskStream, images_of, stream_of


def load_lesson(
    data: Data, progress: Progress, *, mapped: bool = False, known_classes: Collection[str] = ()
) -> TaskStream:
    """One task of `data.path`'s classes, which may be just one, and may have nothing to evaluate.

    Its classes are numbered from 0, and their held-out images depend on their names and the seed.
    """

    def as_one_task(counts: ImageCounts) -> Curriculum:
        curriculum = arrange(counts, data)
        curriculum.join_tasks()  # domains too are one lesson
        return curriculum

    data = data.model_copy(update={"tasks": 1, "hold_out": "name"})
    survey = survey_path(data.path or "", data, progress, known_classes)
    survey.faults += training_faults(survey, fewest_classes=1)
    return stream_of(split_files(survey, data, as_one_task, progress), progress, mapped)


@dataclass(frozen=True)
class LabelledFiles:
    class_names: list[str]  # in their natural order, which numbers the images' labels
    images: Images  # mapped, and with their files
    split: str | None  # as the data calls it; None if it is every image
    warnings: list[str]


def load_labelled(
    data: Data, progress: Progress, known_classes: Collection[str] = ()
) -> LabelledFiles:
    """The test split of `data.path` if it has one, and otherwise every image that has a class."""
    survey = survey_path(data.path or "", data, progress, known_classes)
    wanted: Split = "validation" if data.validation_share else "test"
    splits = {wanted} if wanted in survey.split_names else {row.split for row in survey.rows}
    # None of these is a training image, whose range of greys would change how the model reads.
    survey.rows = [row._replace(split="test") for row in survey.rows if row.split in splits]
    decoded, rows = open_images(survey, {"test"}, data, progress), survey.rows
    survey.refuse([] if rows or survey.faults else ["it has no image that can be read"])
    present = {row.class_name for row in rows}
    label_of = {n: i for i, n in enumerate(n for n in survey.class_names if n in present)}
    labels = np.array([label_of[row.class_name] for row in rows], np.int64)
    return LabelledFiles(
        list(label_of),
        images_of(select(rows, decoded), labels, mapped=True),
        survey.split_names.get(wanted),
        [*survey.cautions, *picture_warnings([], rows, decoded, survey, data)],
    )
