"""The pretrained networks that a model starts from: both, unless the first alone is as good."""

import copy
import math

import torch
import torch.nn.functional as F

from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.hub import fetch_model
from birt_engine.backbones.pretrained_sizes import PretrainedSizes
from birt_engine.backbones.second_encoder import PairedClassifier
from birt_engine.common.errors import InputError, PresetError
from birt_engine.common.progress import Progress
from birt_engine.config.presets.preset import Preset
from birt_engine.data.images.image_set import Images
from birt_engine.models.change import Change
from birt_engine.models.downloads import download_notice
from birt_engine.models.folds import folds_of_groups, group_numbers, probe
from birt_engine.models.parent import Parent
from birt_engine.models.resize_choice import choose_resize
from birt_engine.models.small_details import shrinking_note
from birt_engine.runs.folder import Run
from birt_engine.training.hardware import Hardware
from birt_engine.training.learner.encoded_cache import encode_once
from birt_engine.training.learner.encoding import encoded
from birt_engine.training.learner.novelty import unit_features
from birt_engine.training.setup import load_for_run, sample_by_class

_MOST_PHOTOS = 1000  # in the trial
_FEWEST_OF_A_CLASS = 20
_ALLOWED_LOSS = 0.01  # of the photos
_FEWEST_PHOTOS = 300  # no fewer could show so small a loss


def pretrained_parent(
    run: Run, change: Change, hardware: Hardware, progress: Progress
) -> tuple[Parent, list[str]]:
    """What a fit with new encoders starts from, and what was chosen for it, as sentences."""
    first, second = str(run.preset.model.pretrained), run.preset.model.second_encoder
    fetch_model(first, progress, download_notice(first))
    if second:
        try:
            fetch_model(second, progress, download_notice(second))
        except InputError as error:
            message = f"{error.message}\nThis is model.second_encoder, and --fast does without it."
            raise InputError(error.title, message) from error
    if (sizes := PretrainedSizes.of(run.preset)) and (problems := list(sizes.problems())):
        raise PresetError(run.preset.name, problems)

    def first_alone() -> Backbone:
        return load_for_run(run, _without_second(run.preset), 1, hardware)[0].to(hardware.device)

    choices = []
    if "data.resize" not in change.settings and change.is_first:
        choices.append(choose_resize(run, change.photos, first_alone, progress))
    if note := shrinking_note([photo.file for photo in change.photos], run.preset.data.image_size):
        choices.append(note)
    return _loaded(run, run.preset, hardware), choices


def without_needless_second(
    run: Run, change: Change, parent: Parent, train: Images, hardware: Hardware, progress: Progress
) -> tuple[Parent, list[str]]:
    """For `learn`, unless the user named the second encoder. It also gives its reason."""
    is_default = run.preset.model.second_encoder and "model.second_encoder" not in change.settings
    is_open = is_default and change.is_first and not (parent.run or run.history().prepared)
    if not (is_open and (reason := _reason_to_drop(parent.backbone, train, progress))):
        return parent, []
    run.update_record(preset=_without_second(run.preset))
    return _loaded(run, run.preset, hardware), [reason]


def _loaded(run: Run, preset: Preset, hardware: Hardware) -> Parent:
    backbone, origin = load_for_run(run, preset, 1, hardware)
    return Parent(backbone.to(hardware.device), origin, copy.deepcopy(backbone.classifier))


def _without_second(preset: Preset) -> Preset:
    model = preset.model.model_copy(update={"second_encoder": None})
    return preset.model_copy(update={"model": model})


@torch.no_grad()
def _reason_to_drop(both: Backbone, train: Images, progress: Progress) -> str | None:
    """It cross-validates a linear model on the first network's features, and on those of both."""
    each = _MOST_PHOTOS // len(train.labels.unique())
    sample = train.taking(sample_by_class(train, range(len(train)), each).tolist())
    labels, groups = sample.labels, sample.groups
    if (
        len(sample) < _FEWEST_PHOTOS
        or labels.unique(return_counts=True)[1].min() < _FEWEST_OF_A_CLASS
    ):
        return None
    (sample,) = encode_once(both, [sample], progress)  # the fit finds these rows in the cache
    chunks = encoded(both, sample, torch.arange(len(sample)), lambda: None)
    features = torch.cat([unit_features(both.classifier, tokens).cpu() for tokens in chunks])
    assert isinstance(both.classifier, PairedClassifier)
    first = F.normalize(features[:, : -both.classifier.second_width])
    numbers = group_numbers(features, labels, groups)
    folds = folds_of_groups(numbers, labels)
    # One photo stands for its group, as the others are no further evidence.
    rows = list({number: row for row, number in enumerate(numbers.tolist())}.values())
    by_first, by_both = ((probe(each, labels, folds) == labels)[rows] for each in (first, features))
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
