"""Keeping a named model in the app, with the real engine."""

import shutil

import pytest

import birt_engine
from birt_engine.models import settings
from birt_engine.runs.assessment import Assessment, Verdict
from birt_tui.app.models.compare import compare
from birt_tui.app.models.staged_edits import StagedEdits
from tests.app.driving import using
from tests.photos import draw_photos, model_settings, photo_model


def labels(model):
    return {image.digest: image.class_name for image in birt_engine.list_images(model)}


async def test_edits_become_one_version_which_is_compared_and_taken_back(shop):
    before = labels(shop)
    async with using(keys="f6") as user:
        await user.sees("1 model", "shop, version 1, in use", "on 20 test photos")
        await user.press("enter", "Learnt 40 photos of 4 classes")
        await user.press("2 n")
        await user.enter("[b]ug")
        await user.press("down m")
        await user.enter("ug")
        await user.sees("ant → [b]ug", "bee → [b]ug")
        await user.press("down x", "cow removed")
        await user.press("ctrl+z enter", "15 photos of cow", "▄")
        relabelled, forgotten = user.app.screen.query_one("PhotoList").rows[:2]
        await user.press("l")
        await user.enter("dog")
        await user.press("x", "cow → dog", "cow forgotten", "2 classes and 2 photos")
        await user.press("ctrl+q", "edits to the model shop")
        await user.press("escape ctrl+r", "relabelled 1 photo")
        await user.press("y", "shop, version 2, in use", "39 photos of 3 classes")
        merged = {d: "[b]ug" if name in ("ant", "bee") else name for d, name in before.items()}
        del merged[forgotten.digest]
        assert labels(shop) == merged | {relabelled.digest: "dog"}
        await user.press("v", "version 2 in use", "Renamed ant")
        assert not user.app.staged_edits[shop]
        await user.press("c", "Compare version 2 with")
        await user.press("enter", "All photos that both", "[b]ug")
        await user.press("escape down i", "version 1 in use")
        assert labels(shop) == before
        birt_engine.use_version(shop, 2)  # as another process would
        await user.sees("version 2 in use")
        await user.press("f4", "▶ shop", "a model, 2 versions")
        await user.press("enter", "2 Renamed ant", "1 Learnt 40")
        await user.press("down d", "is a version of the model")
        await user.press("m", "version 2 in use")
        await user.press("x", "Prune shop?")
        await user.press("y", "Removed 1 version")
        await user.until(lambda: list(user.app.screen.state.versions) == [2])


async def test_a_harmful_lesson_is_held_back_until_a_key_puts_it_in_use(shop, tmp_path):
    unsorted = draw_photos(tmp_path / "unsorted", ["ant", "bee"], count=6, seed=3)
    async with using(keys="f6") as user:
        await user.sees("version 1, in use")
        await user.press("t")
        await user.enter_path(unsorted)
        await user.sees("0 new classes, 2 known")
        await user.press("c")
        await user.enter("junk")
        await user.sees("12 photos for shop", "1 new class", "new junk")
        await user.press("ctrl+r", "was held back", "look like", "not in use")
        await user.press("i", "version 2, in use")
    assert birt_engine.open_run(shop).record.version == 2


@pytest.mark.usefixtures("forked_children")
async def test_single_photos_are_taught_and_a_wrong_label_is_found(shop, tmp_path):
    more = draw_photos(tmp_path / "more", ["ant", "dog"], count=1, seed=5)
    wrong = (more / "ant" / "0.png").rename(more / "wrong.png")
    async with using(keys="f6") as user:
        await user.sees("version 1, in use")
        await user.press("t")
        await user.enter_path(wrong)
        await user.sees("Which class is it?")
        await user.enter("dog")
        await user.sees("1 photo for shop")
        await user.press("a")
        await user.enter_path(more / "dog" / "0.png")
        await user.sees("2 photos for shop")
        await user.press("ctrl+r", "version 2, in use")
        shutil.copy(more / "dog" / "0.png", wrong)
        await user.press("v", "version 2 in use")
        await user.press("3 d", "dog or ant?", "gone, moved")
        assert user.app.screen.photos_tab.current.path == str(wrong)
        await user.press("y", "dog → ant")
        await user.press("d slash w r o n g . p enter", "1 photo ")
        await user.press("ctrl+r", "Make the next version?")
        await user.press("d")
        await user.until(lambda: not user.app.staged_edits[shop])


async def test_a_model_is_packed_added_and_deleted(shop, tmp_path, home):
    async with using(keys="f6") as user:
        await user.sees("version 1, in use")
        await user.press("r", "Review what?")
        await user.press("escape", "1 model")
        await user.press("enter", "Made")
        heading, row = (
            next(r for r in user.screen_text.splitlines() if w in r) for w in ("Made", "●")
        )
        assert heading.index("Change") == row.index("Learnt")
        assert heading.index("Scored") + len("Scored") == row.rindex("20") + len("20")
        await user.press("p")
        await user.enter_path(tmp_path / "shop.birt")
        await user.sees("Wrote")
        await user.press("escape a f")
        await user.enter_path(tmp_path / "shop.birt")
        await user.sees("The model's name")
        await user.enter("shop")
        await user.sees("Choose another")
        await user.enter("copy")
        await user.sees("2 models")
        await user.press("d", "Delete shop?")
        await user.press("y", "1 model ")
        assert [model.name for model in birt_engine.list_models()] == ["copy"]
        await user.press("enter", "version 1 in use")
        (home / "models" / "copy.json").write_text("{")
        await user.sees("Restore it")
        await user.press("2 n x 3 d t u escape", "× damaged")


async def test_every_screen_copes_with_a_version_that_could_not_be_scored(tmp_path):
    few = draw_photos(tmp_path / "few", ["ant", "bee"], count=1)
    birt_engine.learn(few, model_settings(tmp_path))
    birt_engine.edit("few", rename={"ant": "bug"})
    async with using(watch=birt_engine.open_run("few")) as user:
        await user.sees("could not be scored")
        shown = {
            "2": "Loss per task",
            "3": "Files",
            "4": "Noise needs replay",
            "5": "no images to be scored",
        }
        for key, words in (shown | {"6": "Finished", "7": "Noise firing"}).items():
            await user.press(key, words)
        await user.press("u", "has not been evaluated")
        await user.press("2 3 4 5 escape v", "unscored")
        await user.press("c enter", "All photos that both")
        await user.press("f4", "a model, 2 versions")
        await user.press("space c", "The marked runs", "few@2")
        await user.press("escape g", "few")
        await user.settles()


def test_each_staged_edit_acts_on_what_the_earlier_ones_left():
    edits, known = StagedEdits(), ["ant", "bee", "cow"]
    edits.move_photo("first", "cow", "ant")
    edits.move_class("ant", "bee", known)
    edits.move_class("bee", "bug", known)
    edits.move_photo("second", "ant", "bug")
    assert edits.classes == {"ant": "bug", "bee": "bug"}
    assert edits.photos == {"first": "bug"}
    edits.move_class("bug", None, known)
    assert edits.arguments() == {
        "rename": {},
        "remove": ["ant", "bee"],
        "relabel": {},
        "forget": ["first"],
    }
    edits.undo()
    assert edits.classes_after(known) == ["bug", "cow"]


def test_versions_are_compared_on_the_photos_that_they_share():
    def assessment(**answers):
        verdicts = [Verdict(None, *answer.split(), 1.0, None) for answer in answers.values()]
        return Assessment(class_names=[], verdicts=verdicts, source="", digests=list(answers))

    earlier = assessment(a="ant ant", b="ant ant", c="bee ant", d="cow cow")
    later = assessment(a="bug bug", b="bug bee", c="bee bee", e="eel eel", f="bee bug")
    total, *classes = compare(earlier, later)
    assert total[1:] == pytest.approx((3, 200 / 3, 200 / 3))
    assert classes == [
        ("bug", 2, 100, 50),
        ("bee", 1, 0, 100),
        ("eel", 1, None, 100),
        ("cow", 1, 100, None),
    ]


async def test_a_model_is_re_encoded_once_its_photos_are_there(tmp_path, monkeypatch):
    photo_model(tmp_path)
    quick, load = model_settings(tmp_path) | {"model.second_encoder": None}, settings.load_preset
    monkeypatch.setattr(settings, "load_preset", lambda name, own: load(name, own | quick))
    (photo := tmp_path / "photos" / "ant" / "0.png").rename(aside := tmp_path / "aside.png")
    async with using(keys="f6") as user:
        await user.sees("version 1, in use")
        await user.press("enter", "Learnt 40 photos")
        await user.press("n", "Re-encode shop?")
        await user.press("f", "Cannot find 1 of the model's 70 photos")
        aside.rename(photo)
        await user.press("n", "Re-encode shop?")
        await user.press("f", "version 2, in use", "Re-encoded 70 photos")
