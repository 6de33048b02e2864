"""The control for each kind of field. Each shows a setting, and gives back what the user made."""

from typing import Any, ClassVar

from textual.binding import Binding
from textual.widgets import Checkbox, Input, Select

from birt_engine.config import PresetField
from birt_tui.app.widgets.cells import text, value_text

_UNSET = "unset"


class TextControl(Input):
    def __init__(self, field: PresetField, setting: Any) -> None:
        super().__init__(
            value_text(setting),
            placeholder=value_text(field.default) or _UNSET,
            restrict=r"[^\x00-\x1f\x7f-\x9f]*",
            compact=True,
        )
        self.cursor_blink = False

    def put(self, setting: Any) -> None:
        self.value = value_text(setting)

    def typed(self) -> str:
        return self.value


class ChoiceControl(Select[str], inherit_bindings=False):
    """Up and down are left to the form."""

    BINDINGS: ClassVar = [Binding("enter,space", "show_overlay", "Choose", show=False)]

    def __init__(self, field: PresetField, setting: Any) -> None:
        self._choices = [""] * field.optional + (field.choices or ["true", "false"])
        value = value_text(setting)
        super().__init__(self._listed(value), value=value, allow_blank=False, compact=True)

    def _listed(self, value: str) -> list[tuple[Any, str]]:
        """A faulty file's value is listed too, so that it can be seen."""
        return [(text(c or _UNSET), c) for c in dict.fromkeys([*self._choices, value])]

    def put(self, setting: Any) -> None:
        self.set_options(self._listed(value_text(setting)))
        self.value = value_text(setting)

    def typed(self) -> str:
        return str(self.value)


class FlagControl(Checkbox):
    BUTTON_INNER = "✓"

    def __init__(self, field: PresetField, setting: Any) -> None:
        super().__init__(value_text(setting is True), setting is True, compact=True)

    def put(self, setting: Any) -> None:
        self.value = setting is True
        self.label = self.typed()

    def on_checkbox_changed(self) -> None:
        self.label = self.typed()

    def typed(self) -> str:
        return value_text(self.value)


def control_for(field: PresetField, setting: Any) -> TextControl | ChoiceControl | FlagControl:
    if field.kind == "boolean" and not field.optional:
        return FlagControl(field, setting)
    is_choice = field.kind in ("boolean", "choice")
    return ChoiceControl(field, setting) if is_choice else TextControl(field, setting)
