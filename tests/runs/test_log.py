"""The event log, cut anywhere and rewound."""

from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birt_engine import InputError
from birt_engine.runs import events as ev
from birt_engine.runs.event_log import LogReader, LogWriter
from birt_engine.runs.folder import RunFollower
from birt_engine.runs.history import RunHistory
from tests.runs.helpers import steps, written_run

EVENTS = st.lists(
    st.builds(steps, st.integers(0, 999), st.integers(1, 3))
    | st.builds(lambda text: ev.Noted(text=text), st.text() | st.just("a\n猫\u2028\r\udcff")),
    min_size=1,
    max_size=5,
)


def append(path, events):
    """Gives the log's length after each event."""
    with closing(LogWriter(path)) as log:
        return [log.append(event) or log.length for event in events]


@given(EVENTS, st.integers(0, 10_000))
def test_a_log_cut_at_any_byte_reads_up_to_the_tear_and_grows_on(tmp_path, events, position):
    path = tmp_path / "events.jsonl"
    path.write_bytes(b"")
    ends = append(path, events)
    cut = position % (ends[-1] + 1)
    path.write_bytes(path.read_bytes()[:cut])
    whole = [event for event, end in zip(events, ends, strict=True) if end <= cut]
    assert LogReader(path).read().events == whole
    append(path, [later := steps(0)])
    assert LogReader(path).read().events == [*whole, later]


def test_a_reader_of_a_log_that_grows_byte_by_byte_gets_each_event_once(tmp_path):
    events = [steps(0), ev.Noted(text="猫"), steps(1)]
    append(tmp_path / "whole", events)
    reader, read = LogReader(tmp_path / "growing"), []
    with open(tmp_path / "growing", "wb", buffering=0) as file:
        for byte in (tmp_path / "whole").read_bytes():
            file.write(bytes([byte]))
            new = reader.read()
            assert not new.rewound
            read += new.events
    assert read == events


@pytest.mark.parametrize("regrown", [0, 2, 5])
def test_a_watcher_notices_a_rewind_however_far_the_log_has_regrown(regrown):
    run = written_run()
    ends = append(run.events_path, map(steps, range(3)))
    follower = RunFollower(run)
    assert follower.poll()
    assert not follower.poll()
    with closing(LogWriter(run.events_path)) as log:
        log.rewind(ends[0])
    append(run.events_path, map(steps, range(1, 1 + regrown)))
    assert follower.poll()
    assert len(follower.history.curves[0, "training"]) == 1 + regrown


def test_a_damaged_line_is_named():
    run = written_run(steps(0), steps(1))
    with run.events_path.open("ab") as file:
        file.write(b"\0\0\0\n")
    with pytest.raises(InputError, match=r"events\.jsonl: Line 3 has been changed, or is not"):
        run.history()


def test_time_spent_paused_or_stopped_is_not_the_runs():
    def started(time):
        hardware = dict.fromkeys(["platform", "device", "hardware", "precision"], "")
        return ev.Started(time=time, versions={}, threads=1, **hardware)

    history = RunHistory(
        [
            started(0),
            ev.StatusChanged(time=2, status="paused"),
            ev.StatusChanged(time=100, status="running"),
            ev.StatusChanged(time=103, status="stopped"),
            ev.Loading(time=500, activity="Loading"),
            started(600),
            ev.StatusChanged(time=605, status="finished"),
        ]
    )
    assert history.seconds == 10


def test_each_loading_activity_has_its_own_time_left():
    history = RunHistory()
    for time, activity, done, total, left in [
        (0, "Downloading", 0, 0, None),
        (5, "Downloading", 700, 0, None),
        (10, "Encoding", 20, 100, None),
        (20, "Encoding", 30, 100, 70),
        (50, "Encoding", 40, 100, 120),
        (60, "Encoding", 0, 10, None),  # a second pass
        (62, "Encoding", 2, 10, 8),
        (70, "Encoding", 10, 10, None),
    ]:
        history.apply(ev.Loading(time=time, activity=activity, done=done, total=total))
        assert history.seconds_left == left, time


def test_a_changed_letter_is_noticed():
    run = written_run(ev.Noted(text="ant"))
    run.events_path.write_bytes(run.events_path.read_bytes().replace(b"ant", b"anu"))
    with pytest.raises(InputError, match="Line 1 has been changed"):
        run.history()
