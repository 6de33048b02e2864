"""Saying what `learn` will download, before it does."""

from birt_engine.backbones.hub import local_folder
from birt_engine.config.presets.preset import Preset

_NOTICES = {
    "facebook/dinov2-small": "88 MB",
    "google/siglip2-base-patch16-224": "1.5 GB; --fast does without it",
}


def download_notes(preset: Preset) -> list[str]:
    names = (name for name in (preset.model.pretrained, preset.model.second_encoder) if name)
    return [f"This first downloads {n}{download_notice(n)}." for n in names if not local_folder(n)]


def download_notice(name: str) -> str:
    """What follows a model's name, if it is one of those that `learn` chooses."""
    return f" ({_NOTICES[name]})" if name in _NOTICES else ""
