"""From a folder of photos to a named model."""

import shutil
import threading

import birt_engine
from birt_tui.app.models.teaching import learn
from tests.app.driving import statuses, using
from tests.photos import draw_photos, model_settings


async def test_a_folder_is_picked_settled_named_and_learnt(tmp_path, monkeypatch):
    draw_photos(tmp_path / "shop" / "small", ["ant", "bee"])
    draw_photos(tmp_path / "shop" / "[b]ig", ["cow", "dog"])
    test = draw_photos(tmp_path / "test" / "all", ["ant", "bee", "cow"], count=2, seed=3)
    (broken := tmp_path / "shop" / "small" / "ant" / "broken.png").write_text("no picture")
    quick = model_settings(tmp_path)
    monkeypatch.chdir(tmp_path)
    async with using(keys="o") as user:
        await user.press("s h x enter", "nothing at this path")
        await user.press("backspace tab", "[b]ig/", "small/")
        await user.press("enter", "of 2 classes", "Press a number", "(as now)", "▄")
        await user.press("ctrl+r", "Start with a question unanswered?")
        await user.press("escape e")
        await user.enter(" ".join(f"{key}={value}" for key, value in quick.items()))
        await user.sees("Press a number")
        options = user.app.screen.findings.ambiguities[0].options
        leaf = [option.settings for option in options].index({"data.classes": "leaf"})
        await user.press(str(leaf + 1), "Cannot use the images", "cannot be read")
        broken.unlink()
        await user.press("ctrl+z", "Press a number")
        await user.press(str(leaf + 1), "The model shop", "40 photos of 4", "cross-validation")
        await user.press("f", "It has the small encoder alone")
        await user.press("n")
        await user.enter("a/b")
        await user.sees("A name has up to")
        await user.enter("farm")
        await user.sees("The model farm")
        await user.press("v")
        await user.enter_path(test)
        await user.sees("6 to test on", "10 to learn, 2 to test on")
        await user.press("ctrl+r", "farm  ✓ finished", "version 1, in use", "on 6 test photos")
        assert "task" not in user.screen_text.lower()
        await user.press("7", "Noise firing")
        await user.press("f5", "Watch the digits demo")
    assert sorted(birt_engine.open_run("farm").summary().buffer) == ["ant", "bee", "cow", "dog"]


async def test_the_inner_folder_of_a_clone_is_one_key_away(tmp_path, monkeypatch):
    draw_photos(tmp_path / "clone" / "dataset", ["ant", "bee", "cow"])
    (tmp_path / "clone" / "scripts").mkdir()
    (tmp_path / "clone" / "other").mkdir()
    shutil.copy(next(tmp_path.glob("clone/dataset/ant/*")), tmp_path / "clone" / "other")
    monkeypatch.chdir(tmp_path)
    async with using(keys="o") as user:
        await user.press("c l o n e enter", "Most of the images are in dataset")
        await user.press("1", "30 photos of 3 classes")


async def test_a_slow_survey_shows_progress_and_ends_when_cancelled(tmp_path, monkeypatch):
    has_ended = threading.Event()

    def endless(path, data, known, progress):
        try:
            while not has_ended.wait(0.01):
                progress("Listing the files", 1234, 0)
        finally:
            has_ended.set()

    monkeypatch.setattr(learn, "survey_findings", endless)
    async with using(keys="o") as user:
        await user.enter_path(tmp_path)
        await user.sees("Listing the files 1,234", "esc cancels")
        await user.press("escape", "Cancelled")
        await user.until(has_ended.is_set)
        await user.press("ctrl+r escape", "Watch the digits demo")
    assert statuses() == []
