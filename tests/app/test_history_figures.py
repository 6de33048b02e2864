"""What the history says of a run's time, its margin and its line of lessons."""

import itertools
from types import SimpleNamespace

import birt_engine
from birt_engine.runs import recorder, wilson_interval
from birt_engine.training import session
from birt_tui.app.runs.history.table import _name
from birt_tui.run_columns import RUN_COLUMNS
from tests.app.driving import using
from tests.support import tiny_preset


def test_the_time_includes_loading(monkeypatch):
    monkeypatch.setattr(recorder, "time", SimpleNamespace(monotonic=lambda: 0.0))
    monkeypatch.setattr(session, "time", SimpleNamespace(monotonic=lambda: 41.0))
    summary = birt_engine.train(tiny_preset())
    assert birt_engine.open_run(summary.id).history().loading_seconds == 41
    assert RUN_COLUMNS["Time"].text(summary.model_copy(update={"seconds": 14})) == "0:55"


async def test_a_figure_from_few_images_shows_its_margin(finished_photo_run):
    for images, shown in [(21, "76.19 ±21"), (2100, "76.19")]:
        figures = {"last_accuracy": 100 * 16 / 21, "scored_images": images}
        figures["accuracy_interval"] = wilson_interval(16 * images // 21, images)
        summary = finished_photo_run.summary().model_copy(update=figures)
        assert RUN_COLUMNS["Last"].text(summary) == shown
    async with using() as user:
        await user.press("f4", "100.00 ±32", "Scored on 8 images: 68 to 100%")


def test_no_lesson_is_drawn_as_its_parents_sibling():
    first = SimpleNamespace(name="shop")
    lesson = SimpleNamespace(name="shop + figs", inherited=SimpleNamespace(chain=[first]))
    drawn = [_name(lesson, lesson.name, depth) for depth in range(1, 13)]
    assert all(parent != child for parent, child in itertools.pairwise(drawn))
    assert drawn[3:6] == ["   └ + figs", "   5└ + figs", "   6└ + figs"]
