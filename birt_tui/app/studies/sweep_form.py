"""The dialog that makes a sweep of the preset in the editor."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from textual import events, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.geometry import Size
from textual.screen import ModalScreen
from textual.suggester import SuggestFromList
from textual.widgets import Checkbox, Input, Static

from birt_engine import InputError
from birt_engine.common import counted
from birt_engine.config import (
    Draft,
    anchor_path,
    describe_settings,
    find_fields,
    preset_fields,
    read_header,
)
from birt_engine.studies import sweeps
from birt_engine.studies.reports import Forecast, Forecaster
from birt_tui.app.background import in_background
from birt_tui.app.base import BaseApp
from birt_tui.app.presets.explanations import rough_time, time_basis
from birt_tui.app.presets.field_row import described
from birt_tui.app.presets.plan_pane import TYPING_SECONDS
from birt_tui.app.studies.sweep_actions import VALIDATION_SHARE
from birt_tui.app.themes import ERROR, HEADING, MUTED, WARNING
from birt_tui.app.widgets.cells import (
    BLANK,
    Piece,
    joined,
    left,
    line,
    paragraphs,
    text,
    value_text,
    widest,
    wrapped,
)
from birt_tui.app.widgets.dialogs import FIELD_KEYS, TextField, frame, labelled
from birt_tui.app.widgets.sheet import Page

_LISTED = 100
_SCORED_ON = {
    False: "● test images  ○ validation images",
    True: "○ test images  ● validation images",
}
_HINTS = {
    "seeds": "Each experiment is trained once with each of these seeds. 0-4 means the five seeds "
    "from 0 to 4, and so does 0,1,2,3,4.",
    "scored-on": "Space changes it. Choose validation images if you want to save the best "
    "settings, since those that are chosen on test images look better than they are.",
}
_OFTEN_VARIED = ["method", "memory.size", "training.learning_rate", "training.epochs", "data.tasks"]


class SweepRequest(NamedTuple):
    draft: Draft
    axes: list[str]
    seeds: str
    file: str
    name: str
    on_validation: bool

    def expanded(self) -> sweeps.Sweep:
        """As `birt-tui sweep` would, so that either carries on what the other began."""
        draft = self.draft
        definition = sweeps.read_definition(self.file) if self.file else sweeps.Definition()
        settings = anchor_path(draft.settings, Path.cwd()) | definition.shared
        settings |= anchor_path(draft.changes, Path.cwd())
        if self.on_validation != bool(draft.values["data.validation_share"]):
            settings["data.validation_share"] = VALIDATION_SHARE if self.on_validation else 0.0
        definition = replace(definition, shared=settings)
        seeds = sweeps.parse_seeds(self.seeds) if self.seeds else []
        definition = definition.extended({}, sweeps.parse_grid(self.axes), seeds)
        # Any preset would do, since the draft gives every key.
        return sweeps.expand("digits", definition, self.name or None)


class SweepPreview(NamedTuple):
    sweep: sweeps.Sweep
    seeds: int
    existing: int
    time: Forecast


def preview_sweep(request: SweepRequest) -> SweepPreview:
    sweep = request.expanded()
    existing = sweeps.existing_runs(sweep.name)
    time = Forecaster().in_turn(
        trial.preset
        for trial in sweep.trials
        if (run := existing.get(trial.identity)) is None or sweeps.needs_training(run)
    )
    seeds = len({trial.preset.seed for trial in sweep.trials})
    return SweepPreview(sweep, seeds, sum(t.identity in existing for t in sweep.trials), time)


def draw_summary(preview: SweepPreview, size: Size) -> list[Content]:
    sweep, seeds, existing, time = preview
    runs = len(sweep.trials)
    parts = f"{counted(runs // seeds, 'experiment')} × {counted(seeds, 'seed')}"
    facts: list[Piece] = [
        text(f"{counted(runs, 'run')}: {parts}", HEADING),
        f"{existing:,} of them made already" if existing else "",
        text(rough_time(time.seconds) if time.seconds else "", "bold"),
        text(time_basis(time) if time.seconds else "", MUTED),
    ]
    warnings = paragraphs("\n".join(sweep.warnings), size.width, WARNING)
    return wrapped(joined(facts), size.width) + warnings


def _names(sweep: sweeps.Sweep) -> list[str]:
    names = [f"  {trial.preset.name}" for trial in sweep.trials[:_LISTED]]
    more = len(sweep.trials) - _LISTED
    return [f"Sweep {sweep.name}", *names, *([f"  and {more:,} more"] if more > 0 else [])]


def _two_columns(about: Mapping[str, str], width: int) -> list[Content]:
    name_width = widest(about) + 2
    return [
        left(line(left(name, name_width), text(meaning, MUTED)), width)
        for name, meaning in about.items()
    ]


def _axis_hint(typed: str, width: int) -> list[Content]:
    """The values of the key that is typed, or else the keys that it may be."""
    key, fields = typed.partition("=")[0].strip(), preset_fields()
    if field := fields.get(key):
        about = f"List the values with commas between them. Each is {field.allowed}."
        about = about if key == "method" else f"{described(field)} {about}"
        return paragraphs(about, width, MUTED)
    found = find_fields(key)[: len(_OFTEN_VARIED)] if key else _OFTEN_VARIED
    hint = paragraphs("Type KEY=A,B to try each value. → completes a key.", width, MUTED)
    return hint + _two_columns({key: described(fields[key]) for key in found}, width)


def _file_hint(width: int) -> list[Content]:
    about = {name: read_header(path).description for name, path in sweeps.shipped_sweeps().items()}
    return _two_columns(about, width)


class SweepForm(ModalScreen[None]):
    BINDINGS: ClassVar = [
        Binding("escape", "dismiss", "Cancel"),
        Binding("ctrl+r", "start", "Start"),
        *FIELD_KEYS,
    ]
    if TYPE_CHECKING:
        app: BaseApp

    def __init__(self, draft: Draft) -> None:
        super().__init__()
        self._draft, self._is_starting = draft, False
        self._offered_axis = f"method={value_text(draft.values['method'])},"
        self._preview: SweepPreview | InputError | None = None
        keys = SuggestFromList([f"{key}=" for key in preset_fields()])
        files = SuggestFromList(sweeps.shipped_sweeps())
        field = partial(TextField, compact=True, select_on_focus=False)
        self._axes = [
            field(self._offered_axis, "A setting and its values: KEY=A,B", suggester=keys),
            field("", "Another, such as memory.size=100,200", suggester=keys),
            field("", "A third", suggester=keys),
        ]
        self._seeds = TextField("0-2", "The preset's seed", id="seeds", compact=True)
        self._file = field("", "Named variants: a built-in file's name, or a path", suggester=files)
        self._title = field("", "Made from its settings")
        self._jobs = field(
            "", "Runs at once. The default is one for each GPU.", restrict=r"\d{0,3}"
        )
        is_tuning = bool(draft.values["data.validation_share"])
        self._validation = Checkbox(_SCORED_ON[is_tuning], is_tuning, id="scored-on", compact=True)
        self._validation.BUTTON_LEFT = self._validation.BUTTON_INNER = ""
        self._validation.BUTTON_RIGHT = ""

    def compose(self) -> ComposeResult:
        with frame(f"Sweep {self._draft.title}", "↑ ↓ fields · enter starts · esc"):
            yield from map(labelled, ("Vary", "and", "and"), self._axes)
            yield labelled("Seeds", self._seeds)
            yield Horizontal(Static("Score on"), self._validation, classes="labelled")
            yield labelled("File", self._file)
            yield labelled("Name", self._title)
            yield labelled("Jobs", self._jobs)
            yield Page()

    @property
    def _request(self) -> SweepRequest:
        seeds, file, name = (each.value.strip() for each in (self._seeds, self._file, self._title))
        ignored = ("", self._offered_axis) if file else ("",)  # a file's variants may set that key
        axes = [axis.value for axis in self._axes if axis.value.strip() not in ignored]
        return SweepRequest(self._draft, axes, seeds, file, name, self._validation.value)

    @on(Input.Changed)
    @on(Checkbox.Changed)
    @work(exclusive=True, group="preview")
    async def _count_runs(self) -> None:
        self._preview, self._validation.label = None, _SCORED_ON[self._validation.value]
        self._explain()
        await asyncio.sleep(TYPING_SECONDS)
        try:
            self._preview = await in_background(partial(preview_sweep, self._request))
        except InputError as error:
            self._preview = error
        self._explain()

    @on(events.DescendantFocus)
    def _explain(self) -> None:
        self.query_one(Page).show(self._draw)

    def _draw(self, size: Size) -> list[Content]:
        """What the sweep comes to, help with the field in hand, and then every run."""
        preview, names = self._preview, []
        hint = paragraphs(_HINTS.get(getattr(self.focused, "id", ""), ""), size.width, MUTED)
        if isinstance(preview, SweepPreview):
            summary, names = draw_summary(preview, size), _names(preview.sweep)
        elif preview:
            summary = paragraphs(f"× {preview.message}", size.width, ERROR)
        else:
            summary = [text("Counting the runs…", MUTED)]
        if changes := self._draft.changes:
            summary += paragraphs(f"With your edits: {describe_settings(changes)}", size.width)
        if self._file.has_focus:
            hint = _file_hint(size.width)
        for axis in (axis for axis in self._axes if axis.has_focus):
            hint = _axis_hint(axis.value, size.width)
        runs = paragraphs("\n".join(names), size.width, MUTED)
        return [*summary, BLANK, *hint, *([BLANK] if hint else []), *runs]

    @on(Input.Submitted)
    def action_start(self) -> None:
        if not self._is_starting:
            self._is_starting = True
            self.app.run_worker(self._start(self.app))  # once made, its runs must be queued

    async def _start(self, app: BaseApp) -> None:
        request, jobs = self._request, int(self._jobs.value or 0)
        try:
            sweep = await in_background(request.expanded)
            runs = await in_background(partial(sweeps.create_runs, sweep))
            untrained = await in_background(lambda: list(filter(sweeps.needs_training, runs)))
        except InputError as error:
            self._is_starting = False
            app.refuse(error)
            return
        app.submit_all(untrained, jobs or None)
        if self.is_current:
            await self.dismiss()
            await app.show_table(sweep.name, runs)
