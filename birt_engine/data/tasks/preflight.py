"""What a preset's data holds, as far as that shows without opening an image."""

from pathlib import Path

from birt_engine.common.errors import PresetError
from birt_engine.common.progress import Progress
from birt_engine.config.presets.conflicts import class_conflicts
from birt_engine.config.presets.known_data import KNOWN_DATA
from birt_engine.config.schema.common import CommonSettings
from birt_engine.config.schema.data import Data
from birt_engine.data.builtin.tiny_imagenet import survey_tiny_imagenet
from birt_engine.data.layouts.checks import training_faults
from birt_engine.data.layouts.names import NONE, split_of
from birt_engine.data.layouts.survey import survey_path
from birt_engine.data.layouts.table import Survey
from birt_engine.data.tasks.curriculum import Curriculum, ImageCounts, arrange


def with_benchmark_rules(data: Data) -> Data:
    """A standard set stays as it was published, with whatever copies it has."""
    return (
        data if data.dataset == "folder" or data.group else data.model_copy(update={"group": NONE})
    )


def survey_for_training(data: Data, progress: Progress) -> Survey | None:
    """None for the digits and for CIFAR's official files, which are known beforehand."""
    if data.path is None:
        return None
    path, known = Path(data.path), KNOWN_DATA.get(data.dataset)
    if (
        known
        and path.is_dir()
        and not any(split_of(inner.parent.name) for inner in path.glob("[!.]*/[!.]*/"))
    ):
        return None
    if data.dataset == "tiny-imagenet":
        survey = survey_tiny_imagenet(path, progress)
    else:
        survey = survey_path(path, data, progress)
    survey.faults += training_faults(survey)
    if known and not survey.faults and len(survey.class_names) != len(known.class_names):
        survey.faults.append(
            f"it holds {len(survey.class_names)} classes, not the {len(known.class_names)} of "
            f"{data.dataset}; for other images, set data.dataset to folder"
        )
    return survey


def checked_curriculum(counts: ImageCounts, preset: CommonSettings) -> Curriculum:
    """Refuses settings that do not suit these classes."""
    if conflicts := list(class_conflicts(preset, counts.class_names)):
        raise PresetError(preset.name, [conflict.problem for conflict in conflicts])
    curriculum = arrange(counts, preset.data)
    curriculum.refuse_untested_tasks(preset.data)
    return curriculum
