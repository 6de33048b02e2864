"""The queue's screen: each device with what it trains, and all the runs in their order."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.geometry import Size

from birt_engine.common import counted, format_bytes, format_duration
from birt_engine.runs import Run
from birt_engine.studies.queue import Device, Row, list_devices
from birt_tui.app.background import in_background
from birt_tui.app.runs.actions import RunActionsScreen
from birt_tui.app.themes import MUTED, WARNING
from birt_tui.app.widgets.bars import progress_word
from birt_tui.app.widgets.cells import (
    Piece,
    bar,
    joined,
    left,
    line,
    right,
    spread,
    status_badge,
    text,
    widest,
)
from birt_tui.app.widgets.row_list import RowList
from birt_tui.app.widgets.sheet import Sheet
from birt_tui.descriptions import share_done

_DEVICE_SECONDS = 3.0
_ESTIMATE_SECONDS, _ESTIMATE_DRIFT = 10.0, 0.1
_WIDE = 110  # columns from which a row has room for its id and a longer bar
_NEARLY_FULL = 0.9
_EMPTY = "Nothing is training or waiting. Start a run or a sweep from Presets (f2)."


def _clock(seconds: float | None) -> str:
    return "" if seconds is None else format_duration(seconds)


def _seconds_left(rows: Sequence[Row]) -> float:
    return max((row.ends_in or 0.0 for row in rows), default=0.0)


def _columns(width: int, name: Piece, id_: Piece, status: Piece, *others: Piece) -> Content:
    device, done, seconds_left, ends_in = others
    is_wide = width >= _WIDE
    cells = [left(id_, 10)] if is_wide else []
    cells += [left(status, 11), left(device, 7), left(done, 26 if is_wide else 7)]
    return spread(name, line(*cells, right(seconds_left, 9), right(ends_in, 9), " "), width)


class QueueList(RowList[Row]):
    BINDINGS: ClassVar = [Binding("enter", "choose", "Open", tooltip="Open the run")]
    _drawn: tuple[float, float] = (0.0, 0.0)  # when all rows were, and the queue's time left then

    def follow(self, rows: list[Row]) -> bool:
        """The cursor stays with its run. Returns whether all rows are drawn again.

        That takes time from training, so small changes of the estimates wait a few seconds.
        """
        old, new = ([(row.id, row.status) for row in each] for each in (self.rows, rows))
        age, drift = time.monotonic() - self._drawn[0], abs(_seconds_left(rows) - self._drawn[1])
        if old == new and age < _ESTIMATE_SECONDS and drift <= _ESTIMATE_DRIFT * self._drawn[1]:
            self.rows = rows
            self.refresh_lines(0, sum(row.device is not None for row in rows))
            return False
        self._drawn = time.monotonic(), _seconds_left(rows)
        places = {row.id: index for index, row in enumerate(rows)}
        self.set_rows(rows, places.get(self.current.id) if self.current else None)
        return True

    def draw_row(self, row: Row, width: int) -> Content:
        done = right(progress_word(row), 7)
        if row.history and width >= _WIDE:
            done = line(bar(share_done(row.history), 18), " ", done)
        times = text(_clock(row.seconds_left), "" if row.device else MUTED), _clock(row.ends_in)
        about = row.name, text(row.id, MUTED), status_badge(row.status)
        return _columns(width, *about, row.device or "", done, *times)


class QueueScreen(RunActionsScreen):
    AUTO_FOCUS = "QueueList"
    DEFAULT_CSS = """
    QueueScreen #devices { max-height: 45%; padding: 0 1; }
    QueueScreen #queue { height: 1fr; }
    QueueScreen #queue-summary { max-height: 2; padding: 0 1; }
    QueueScreen QueueList { scrollbar-gutter: stable; }
    """
    BINDINGS: ClassVar = [
        Binding("p", "pause", "Pause", tooltip="Pause the run, or let others go before it"),
        Binding("p", "proceed", "Continue", tooltip="Let the paused run go on"),
        Binding("s", "stop", "Stop", tooltip="Save and stop the run, or take it off the queue"),
        Binding("minus,shift+up", "shift(-1)", "Earlier", tooltip="Move the run up or down"),
        Binding("plus,shift+down", "shift(1)", "Later", tooltip="Move the run up or down"),
        Binding("t", "to_top", "Top", tooltip="Make the run the next to start"),
        Binding("n", "start_now", "Now", tooltip="Start the run now, beside those that train"),
        Binding("g", "sweep", "Sweep", tooltip="Open the run's sweep"),
        Binding("a", "stop_all", "Stop all", tooltip="Save and stop everything in the queue"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.list = QueueList()
        self._device_sheet = Sheet(id="devices", classes="pane")
        self._summary = Sheet(id="queue-summary")
        self._devices: list[Device] = []
        self._devices_due = 0.0

    def compose_body(self) -> ComposeResult:
        self._device_sheet.border_title = "Devices"
        yield self._device_sheet
        with Vertical(id="queue", classes="pane") as pane:
            pane.border_title = "Queue"
            yield self._summary
            yield self.list

    def poll_changes(self) -> None:
        rows = self.app.queue.rows
        if rows is not self.list.rows:
            if self.list.follow(rows):
                self._summary.show(self._draw_summary)
            self._device_sheet.show_fitted(self._draw_devices)
        self.offer_actions()
        if time.monotonic() >= self._devices_due:
            self._devices_due = float("inf")
            self._read_devices({row.device for row in rows if row.device})

    @work
    async def _read_devices(self, in_use: set[str]) -> None:
        self._devices = await in_background(lambda: list_devices(in_use))
        self._devices_due = time.monotonic() + _DEVICE_SECONDS
        self._device_sheet.show_fitted(self._draw_devices)

    def _draw_summary(self, size: Size) -> list[Content]:
        """The whole queue in a line, above the columns' headings."""
        if not (rows := self.list.rows):
            return [text(_EMPTY, MUTED)]
        counts = Counter(row.status for row in rows)
        facts = [text(", ".join(f"{count} {status}" for status, count in counts.items()))]
        if any(row.device and row.status == "paused" for row in rows) and "queued" in counts:
            facts.append(text("a paused run keeps its device", WARNING))
        if seconds := _seconds_left(rows):
            facts.append(text(f"about {format_duration(seconds)} left", "bold"))
        headings = "Run", "Id", "Status", "Device", "   Done", "Left", "Ends in"
        return [joined(facts), _columns(size.width, *headings).stylize(MUTED)]

    def _draw_devices(self, size: Size) -> list[Content]:
        """A line for each run on a device, the first of which describes the device."""
        names = widest(device.name for device in self._devices) + 2
        hardware = min(widest(device.hardware for device in self._devices), size.width // 7) + 2
        lines = []
        for device in self._devices:
            about = line(
                left(text(device.name, "bold"), names),
                left(left(text(device.hardware, MUTED), hardware - 2), hardware),
                left(_memory(device, size.width // 14), size.width // 14 + 22),
            )
            room = size.width - about.cell_length
            runs = [_training(row, room) for row in self.list.rows if row.device == device.name]
            lines.append(line(about, runs[0] if runs else text("idle", MUTED)))
            lines += [run.pad_left(about.cell_length) for run in runs[1:]]
        return lines

    def selected_run(self) -> tuple[Run, str] | None:
        return (row.run, row.status) if (row := self.list.current) else None

    def possible_actions(self) -> dict[str, bool]:
        row = self.list.current
        return super().possible_actions() | {
            **dict.fromkeys(("shift", "to_top", "start_now"), bool(row and not row.device)),
            "sweep": bool(row and row.sweep),
            "stop_all": row is not None,
        }

    @on(RowList.Moved)
    def _offer(self) -> None:
        self.offer_actions()

    @on(RowList.Chosen)
    def _open(self) -> None:
        if row := self.list.current:
            self.app.show_run(row.run)

    def action_shift(self, step: int) -> None:
        if row := self.list.current:
            self.app.queue.move(row.run, by=step)

    def action_to_top(self) -> None:
        self.action_shift(-len(self.list.rows))

    def action_start_now(self) -> None:
        if row := self.list.current:
            self.app.queue.move(row.run, at_once=True)

    def action_sweep(self) -> None:
        if row := self.list.current:
            self.app.call_later(self.app.show_table, row.sweep, [row.run])

    def action_stop_all(self) -> None:
        runs = self.app.queue.runs
        fact = "Those that train are saved, and you can resume them all later."
        self.ask_to_stop(runs, counted(len(runs), "run"), fact)


def _memory(device: Device, bar_width: int) -> Content:
    if not device.total_bytes:
        return line()
    share = device.used_bytes / device.total_bytes
    figures = f" {format_bytes(device.used_bytes)} of {format_bytes(device.total_bytes)}"
    return line(bar(share, bar_width, WARNING if share > _NEARLY_FULL else "$secondary"), figures)


def _training(row: Row, width: int) -> Content:
    """A run on its device: its name and, as far as they fit, its time left and its own memory."""
    facts = [text(row.name)]
    if row.seconds_left is not None:
        facts.append(text(f"{format_duration(row.seconds_left)} left", MUTED))
    if row.history and row.history.device_bytes:
        facts.append(text(f"uses {format_bytes(row.history.device_bytes)}", MUTED))
    while len(facts) > 1 and joined(facts).cell_length > width:
        facts.pop()
    return left(joined(facts), width)
