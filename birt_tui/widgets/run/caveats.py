"""What must be said wherever a run's accuracy is shown."""

from birt_engine import Preset
from birt_engine.text import format_percent

MEANINGS = {"v": "evaluated on validation", "*": "fine-tuned on images beyond the memory"}


def caveats(preset: Preset) -> dict[str, str]:
    """Each mark that applies, with its meaning."""
    applies = {
        "v": preset.evaluated_on == "validation",
        "*": preset.finetunes and preset.finetune.source == "dataset",
    }
    return {mark: meaning for mark, meaning in MEANINGS.items() if applies[mark]}


def marked_percent(value: float | None, preset: Preset, finetuned: bool = True) -> str:
    marks = "".join(caveats(preset)) if value is not None else ""
    is_untouched = not (finetuned or preset.finetune.carry_forward)
    return format_percent(value) + (marks.replace("*", "") if is_untouched else marks)
