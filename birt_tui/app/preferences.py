"""Choices that the app remembers, such as the theme, each in a small file beside the presets."""

from contextlib import suppress

from birt_engine.common import presets_folder, replace_text


def read_preference(name: str) -> str:
    """Empty where nothing was chosen."""
    try:
        return presets_folder().with_name(name).read_text(encoding="utf-8").strip()
    except (OSError, UnicodeDecodeError):
        return ""


def save_preference(name: str, choice: str) -> None:
    if choice != read_preference(name):
        with suppress(OSError):
            replace_text(presets_folder().with_name(name), choice)
