"""The pretrained networks that a model starts from: both, unless the first alone is as good."""

import copy
import math
from collections import Counter
from collections.abc import Sequence

import torch
import torch.nn.functional as F

from birt_engine.backbones.hub import fetch_model
from birt_engine.backbones.pretrained import PretrainedBackbone
from birt_engine.backbones.pretrained_sizes import PretrainedSizes
from birt_engine.backbones.pretrained_weights import load_pretrained
from birt_engine.common.errors import InputError, PresetError
from birt_engine.common.progress import Progress
from birt_engine.config.presets.preset import Preset
from birt_engine.models.change import Change, Photo
from birt_engine.models.downloads import naming_downloads
from birt_engine.models.folds import group_numbers, probe
from birt_engine.models.parent import Parent
from birt_engine.models.resize_choice import choose_resize, trial_photos
from birt_engine.models.small_details import shrinking_note
from birt_engine.runs.folder import Run
from birt_engine.training.hardware import Hardware
from birt_engine.training.learner.encoded_files import encode_files
from birt_engine.training.learner.encoding import encoded
from birt_engine.training.learner.novelty import unit_features

_MOST_PHOTOS = 1000  # in the trial
_FEWEST_OF_A_CLASS = 20
_ALLOWED_LOSS = 0.01  # of the photos
_FEWEST_PHOTOS = 300  # no fewer could show so small a loss


def pretrained_parent(
    run: Run, change: Change, hardware: Hardware, progress: Progress
) -> tuple[Parent, list[str]]:
    """What a fit with new encoders starts from, and what was chosen for it, as sentences."""
    progress, began = naming_downloads(progress), run.history().prepared
    folder = fetch_model(str(run.preset.model.pretrained), progress)
    if second := run.preset.model.second_encoder:
        try:
            fetch_model(second, progress)
        except InputError as error:
            message = f"{error.message}\nThis is model.second_encoder, and --fast does without it."
            raise InputError(error.title, message) from error
    if (sizes := PretrainedSizes.of(run.preset)) and (problems := list(sizes.problems())):
        raise PresetError(run.preset.name, problems)

    def load(preset: Preset) -> tuple[PretrainedBackbone, Parent]:
        recorded = began.pretrained if began else None
        backbone, origin = load_pretrained(preset, folder, 1, hardware.device, recorded)
        backbone.to(hardware.device)
        return backbone, Parent(backbone, origin, copy.deepcopy(backbone.classifier))

    (small, alone), choices = load(_without_second(run.preset)), []
    if "data.resize" not in change.settings and change.is_first:
        choices.append(choose_resize(run, small, change.photos, progress))
    if note := shrinking_note([photo.file for photo in change.photos], run.preset.data.image_size):
        choices.append(note)
    if not run.preset.model.second_encoder:
        return alone, choices
    both, paired = load(run.preset)
    may_drop = change.is_first and "model.second_encoder" not in change.settings and not began
    if may_drop and (reason := _reason_to_drop(both, change.photos, progress)):
        run.update_record(preset=_without_second(run.preset))
        return alone, [*choices, reason]
    return paired, choices


def _without_second(preset: Preset) -> Preset:
    model = preset.model.model_copy(update={"second_encoder": None})
    return preset.model_copy(update={"model": model})


@torch.no_grad()
def _reason_to_drop(
    both: PretrainedBackbone, photos: Sequence[Photo], progress: Progress
) -> str | None:
    """It cross-validates a linear model on the first network's features, and on those of both."""
    sample = {photo.file: photo for photo in trial_photos(photos, _MOST_PHOTOS)}
    counts = Counter(photo.class_name for photo in sample.values())
    if len(sample) < _FEWEST_PHOTOS or min(counts.values()) < _FEWEST_OF_A_CLASS:
        return None
    found = encode_files(both, list(sample), 3, progress)  # the fit finds these rows in the cache
    if len(read := [sample[file] for file in found.inputs.files or []]) < _FEWEST_PHOTOS:
        return None
    labels = torch.tensor([list(counts).index(photo.class_name) for photo in read])
    chunks = encoded(both, found.inputs, torch.arange(len(read)), lambda: None)
    features = torch.cat([unit_features(both.classifier, each).cpu() for each in chunks])
    first = F.normalize(features[:, : both.encoder.patches.out_channels])
    groups = [photo.group for photo in read]
    # One photo stands for its group, as the others are no further evidence.
    numbers = group_numbers(features, labels, groups).tolist()
    rows = list({number: row for row, number in enumerate(numbers)}.values())
    named = list(map(str, numbers))
    by_first, by_both = ((probe(each, labels, named) == labels)[rows] for each in (first, features))
    lost, gained = int((by_both & ~by_first).sum()), int((by_first & ~by_both).sum())
    if not is_clearly_as_good(lost, gained, len(rows)):
        return None
    return (
        "Only the small encoder is kept, which answers about four times as fast. Cross-validated "
        f"on {len(rows):,} photos, it got {int(by_first.sum()):,} right, and both encoders "
        f"{int(by_both.sum()):,}. `birt-tui reencode` adds the second one back."
    )


def is_clearly_as_good(lost: int, gained: int, photos: int) -> bool:
    """By an upper bound on the net loss, which with no difference at all is the rule of three."""
    return lost - gained + 1 + 2 * math.sqrt(lost + gained + 1) <= _ALLOWED_LOSS * photos
