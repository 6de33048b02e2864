"""Looking back: the table of runs, following a run, and comparing."""

import asyncio
from unittest.mock import patch

from PIL import Image

import birt_engine
from birt_engine import Control
from birt_engine.common.paths import runs_folder
from birt_engine.runs.annotations import Annotations, read_annotations
from birt_engine.runs.folder import Run
from birt_engine.runs.recorder import set_status
from birt_tui.app.widgets.chart import Chart
from tests.app.driving import ENDLESS, statuses, trained_run, using
from tests.studies.recorded import recorded_run
from tests.support import AWKWARD_NAMES, call, tiny_preset


def listed(user):
    rows = user.app.screen.table.rows
    return [row.summary.name if hasattr(row, "summary") else f"<{row.name}>" for row in rows]


async def test_sort_filter_rename_delete_and_copy_to_the_editor():
    for seed, name in enumerate(["b", "c", "a"]):
        set_status(Run.create(tiny_preset({"name": name, "seed": seed})), "stopped")
    (runs_folder() / "damaged").mkdir()
    async with using() as user:
        await user.press("f4", "3 runs", "1 skipped")
        assert listed(user) == ["a", "c", "b"]
        await user.press("o", "Name▲")
        assert listed(user) == ["a", "b", "c"]
        await user.press("O slash s e e d = 9", "No run matches")
        await user.press("backspace 1 enter", "1 of 3 runs")
        await user.press("n", "A new name")
        await user.press("[ / enter")
        await user.until(lambda: user.app.screen.is_modal is False and listed(user) == ["[/"])
        await user.press("d", "Delete [/?")
        await user.press("enter", "1 of 3 runs")
        await user.press("d y", "0 of 2 runs")
        await user.press("escape")
        assert listed(user) == ["b", "a"]
        await user.press("e", "b · from a run")
        assert user.app.draft.build() == tiny_preset({"name": "b"})


async def test_a_sweep_is_grouped_and_followed_while_it_trains_elsewhere():
    runs = [Run.create(tiny_preset({"seed": n}), sweep="seeds") for n in range(2)]
    async with using() as user:
        await user.press("f4", "▼ seeds", "0/2 finished, 2 queued")
        await asyncio.to_thread(birt_engine.resume, runs[0])
        await user.sees("1/2 finished, 1 queued", "50%")
        await user.press("enter", "▶ seeds")
        assert listed(user) == ["<seeds>"]
        await user.press("enter down r", "finished", "Loss per task")
    assert statuses() == ["finished"] * 2


async def test_a_run_that_is_live_elsewhere_is_followed_but_not_deleted():
    run, control = Run.create(tiny_preset(ENDLESS)), Control()
    async with using(watch=run) as user:
        await user.sees("queued")
        elsewhere = asyncio.create_task(asyncio.to_thread(birt_engine.resume, run, control=control))
        try:
            await user.sees("running", "epoch")
            control.pause()
            await user.sees("paused")
            await user.sees("s Stop")
            await user.press("f4", "1 run")
            await user.press("d", "is live")
        finally:
            control.stop()
            await elsewhere
        await user.press("f3", "stopped")
        run.delete()
        await user.sees("Cannot read")


async def test_compare_shows_curves_figures_and_only_what_differs():
    beyond = {"finetune.source": "dataset", "data.validation_share": 0.2}
    recorded_run(50, sweep=None)
    recorded_run(60, beyond, sweep=None)
    async with using(size=(120, 40)) as user:
        await user.press("f4", "60.00v*", "beyond the memory", "evaluated on validation")
        await user.press("space c", "Mark two or more")
        await user.press("space c", "Not comparable", "50.00", "60.00")
        charts = user.app.screen.query(Chart)
        await user.until(lambda: [len(chart.figure.series) for chart in charts] == [2, 2])
        await user.press("5", "│ finetune.source", "The same in all", "memory.size=20")
        assert "│ memory.size " not in user.screen_text
        await user.press("escape home enter", "Noise firing", "* fine-tuned on", "v evaluated on")
        await user.press("5", "beyond the memory", "evaluated on validation")


async def test_runs_of_one_name_go_by_what_differs(monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    for size in (100, 200, 200):
        recorded_run(50, {"name": "digits", "memory.size": size}, sweep=None)
    assert "digits, memory.size=100" in call("runs", "list").stdout
    async with using(keys="f4") as user:
        await user.sees("  digits, memory.size=100", "  digits, memory.size=200")
        await user.press("a c", "━━ memory.size=100", "━━ memory.size=200")


async def test_marks_end_with_the_comparison():
    lone = recorded_run(overrides={"name": "lone"}, sweep=None)
    for seed in range(2):
        recorded_run(overrides={"seed": seed})
    async with using(keys="f4") as user:
        await user.sees("▼ study")
        history = user.app.screen
        await user.press("space c", "Save best")
        with patch.object(history, "poll_changes") as poll_changes:
            history.tick()
        poll_changes.assert_not_called()  # under another screen, it would only cost time
        await user.press("escape end d", "Delete lone?", lone.id)


async def test_awkward_names_stay_text_and_own_images_have_no_thumbnails(tmp_path):
    names = [name for name in AWKWARD_NAMES if "/" not in name]
    for shade, name in enumerate(names):
        (folder := tmp_path / "images" / name).mkdir(parents=True)
        for index in range(4):
            Image.new("L", (8, 8), 40 * shade + index).save(folder / f"{index}.png")
    own = {"data.dataset": "folder", "data.path": str(tmp_path / "images"), "data.tasks": 2}
    run = trained_run(own | {"name": "[/ [bold]x \x1b[31m"})
    spelled = ["[bold]x", "猫", "\\x1b[31mred"]
    async with using(watch=run, size=(160, 48)) as user:
        await user.sees("[/ [bold]x \\x1b[31m", *spelled)
        await user.press("3", "keeps no thumbnails", *spelled)
        await user.press("e", "[/ [bold]x \\x1b[31m · from a run", *spelled)
        assert "\x1b" not in user.screen_text
        assert user.app.draft.changes == {}


async def test_no_panel_keeps_anything_of_the_run_before():
    one, five = trained_run({"data.tasks": 1}), trained_run({"data.tasks": 5})

    async def panels(user):
        await user.sees("task 5/5")
        screens = []
        for key in "123456":
            await user.press(key)
            await user.settles()
            screens.append(user.screen_text)
        return screens

    async with using(watch=five) as user:
        when_opened_first = await panels(user)
    async with using(watch=one) as user:
        await user.sees("task 1/1")
        await user.press("2 t l 3 end 5 f m 4 right")
        user.app.show_run(five)
        assert await panels(user) == when_opened_first


async def test_tags_notes_filters_columns_and_deleting_several():
    names = {"slow": {"training.learning_rate": 1e-5}, "quick": {}}
    slow, quick = (trained_run(settings | {"name": name}) for name, settings in names.items())
    Run.create(tiny_preset({"name": "waiting"}))
    record = (slow.path / "run.json").read_bytes()
    bar = quick.summary().average_accuracy
    assert slow.summary().average_accuracy < bar

    async def filtered(words):
        user.app.screen.query_one("#filter").value = words
        await user.pilot.pause()
        return listed(user)

    async with using(keys="f4") as user:
        await user.sees("3 runs")
        await user.press("end n tab [ b ] tab o d d enter", "#[b] · odd")
        await user.press("home down space space t", "Tag 2 runs")
        await user.press("l r enter", "#[b] #lr", "quick #lr")
        assert read_annotations(slow) == Annotations(tags=["[b]", "lr"], note="odd")
        assert (slow.path / "run.json").read_bytes() == record
        assert await filtered("#lr") == ["quick", "slow"]
        assert await filtered("odd") == await filtered("learning_rate=0.00001") == ["slow"]
        assert await filtered(f"average >= {bar}") == ["quick"]
        assert await filtered("training.learning_rate>1e-4 status!=finished") == ["waiting"]
        await filtered("")
        await user.press("v down space", "Columns")
        columns = user.app.screen.query_one("ColumnList")
        columns.move_to(columns.rows.index("Made"))
        await user.press("space")
        columns.move_to(columns.rows.index("training.learning_rate"))
        await user.sees("differs")
        await user.press("space", "no room")
        columns.move_to(columns.rows.index("Made"))
        await user.press("space escape", "1e-05")
    async with using(keys="f4") as user:
        await user.sees("training.learning_rate")
        assert "Method" not in user.screen_text
        await user.press("slash # l r enter a d", "Delete 2 runs?")
        await user.press("y", "0 of 1 run")
    assert statuses() == ["queued"]
