"""Saying what `learn` will download, before it does."""

from birt_engine.backbones.hub import local_folder
from birt_engine.common.progress import Progress
from birt_engine.config.presets.preset import Preset

_NOTICES = {
    "facebook/dinov2-small": "88 MB",
    "google/siglip2-base-patch16-224": "1.5 GB; --fast does without it",
}


def download_notes(preset: Preset) -> list[str]:
    names = (name for name in (preset.model.pretrained, preset.model.second_encoder) if name)
    return [_with_size(f"This first downloads {n}") + "." for n in names if not local_folder(n)]


def naming_downloads(progress: Progress) -> Progress:
    """For those who start a run in the app from the command line, and so see no note."""
    return lambda activity, done, total: progress(_with_size(activity), done, total)


def _with_size(text: str) -> str:
    """Of a text that may end with a model's name."""
    notice = _NOTICES.get(text.rpartition(" ")[2])
    return f"{text} ({notice})" if notice else text
