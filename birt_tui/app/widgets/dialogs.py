"""Two dialogs: a question with buttons, and a prompt with text fields."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from birt_engine import InputError
from birt_engine.common import printable
from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import line, text

# With priority, so that keys which arrive together, as over a slow link, go to the right field.
FIELD_KEYS = [
    Binding("up,shift+tab", "app.focus_previous", show=False, priority=True),
    Binding("down,tab", "app.focus_next", show=False, priority=True),
]


class TextField(Input):
    """Edits in the order of its keys.

    Textual runs a binding such as ctrl+u only after text that arrived with it, and so erases that.
    """

    def on_mount(self) -> None:
        self.cursor_blink = False

    async def on_key(self, event: events.Key) -> None:
        for binding in self._bindings.key_to_bindings.get(event.key, [])[:1]:
            if await self.app.run_action(binding.action, self):
                event.stop()


def _button(label: str, key: str, name: str | None = None) -> Button:
    return Button(line(label, text(f" {key}", "dim")), name=name, compact=True)


def frame(title: str, keys: str = "") -> Vertical:
    box = Vertical(classes="dialog")
    box.border_title, box.border_subtitle = text(title), keys
    return box


def labelled(label: str, field: Input) -> Horizontal:
    return Horizontal(Static(label), field, classes="labelled")


class Question(ModalScreen[str | None]):
    """Gives the key of the chosen answer, or None. Enter alone never destroys anything."""

    AUTO_FOCUS = "Button:last-child"
    BINDINGS: ClassVar = [
        Binding("escape,n", "dismiss(None)", "Cancel"),
        Binding("left", "app.focus_previous", show=False),
        Binding("right", "app.focus_next", show=False),
    ]

    def __init__(self, title: str, facts: Sequence[str], answers: Mapping[str, str]) -> None:
        super().__init__()
        self._question, self._facts, self._answers = title, facts, answers

    def compose(self) -> ComposeResult:
        with frame(self._question):
            yield from (Static(text(fact)) for fact in self._facts)
            with Horizontal(classes="buttons"):
                yield from (_button(label, key, key) for key, label in self._answers.items())
                yield _button("Cancel", "esc")

    def on_key(self, event: events.Key) -> None:
        if event.key in self._answers:
            event.stop()
            self.dismiss(event.key)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.name)


class Prompt(ModalScreen[bool]):
    """Stays open, showing why, until `use` takes the fields' texts without an InputError."""

    BINDINGS: ClassVar = [Binding("escape", "dismiss(False)", "Cancel"), *FIELD_KEYS]

    def __init__(
        self, title: str, hint: str, fields: Mapping[str, str], use: Callable[..., object]
    ) -> None:
        super().__init__()
        self._question, self._hint, self._fields, self._use = title, hint, fields, use

    def compose(self) -> ComposeResult:
        with frame(self._question):
            yield Static(text(self._hint, MUTED))
            for label, value in self._fields.items():
                yield labelled(label, TextField(printable(value), compact=True))
            yield Static(classes="problem")
            with Horizontal(classes="buttons"):
                yield _button("OK", "enter", "ok")
                yield _button("Cancel", "esc")

    def on_input_submitted(self) -> None:
        try:
            pairs = zip(self._fields.values(), self.query(Input), strict=True)
            # A text that was left alone keeps its control characters.
            self._use(*(old if new.value == printable(old) else new.value for old, new in pairs))
        except (InputError, OSError) as error:
            reason = error.message if isinstance(error, InputError) else f"{error.strerror}."
            self.query_one(".problem", Static).update(text(reason))
        else:
            self.dismiss(True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.name:
            self.on_input_submitted()
        else:
            self.dismiss(False)
