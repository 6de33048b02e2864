"""Which versions are put in use, and which are held back."""

import json

import pytest

import birt_engine
from birt_engine.models import plan_edit
from birt_engine.models.guard import Evidence, PairedAnswer, TaughtPhoto, objections
from tests.photos import draw_photos, photo_model, photo_run
from tests.support import call


def test_a_version_that_is_held_back_exits_with_3_until_it_is_forced(shop, tmp_path):
    unsorted = draw_photos(tmp_path / "unsorted", ["ant", "bee"], 6, seed=3)
    taught = call("teach", shop, unsorted, "--class=misc", "--json")
    summary = json.loads(taught.stdout)
    assert (taught.status, summary["version"], summary["held_back"]) == (3, 2, True)
    assert all(word in " ".join(summary["warnings"]) for word in ("--force", "unsorted folder"))
    for reference in (shop, "latest"):
        assert "misc" not in birt_engine.load_model(reference).class_names
    assert call("models", "use", shop, 2).status == 0
    assert not birt_engine.open_run(shop).summary().held_back
    birt_engine.use_version(shop, 1)
    assert call("teach", shop, unsorted, "--class=misc", "--force").status == 0
    assert "misc" in birt_engine.load_model(shop).class_names


@pytest.mark.parametrize("rows", [100, 24], ids=["cross-validated", "past the budget"])
def test_without_test_photos_wrong_lessons_are_held_back_and_right_ones_are_not(tmp_path, rows):
    photo_model(tmp_path, {"memory.size": rows}, tested=False)
    unsorted = draw_photos(tmp_path / "unsorted", ["ant", "bee", "cow"], 4, seed=3)
    assert birt_engine.teach("shop", unsorted, class_name="misc").held_back
    assert birt_engine.teach("shop", unsorted / "ant", class_name="dog").held_back
    assert birt_engine.teach("shop", unsorted).in_use
    assert birt_engine.teach("shop", draw_photos(tmp_path / "new", ["eel"])).in_use


def test_past_its_budget_a_model_sets_photos_aside_to_be_judged_on(tmp_path):
    first = photo_model(tmp_path, {"memory.size": 44}, tested=False)
    eels = draw_photos(tmp_path / "a", ["eel"], 20)
    crossed = birt_engine.teach("shop", eels)
    assert (first.scored_on, crossed.scored_on) == ("cross-validation", "test")
    assert (crossed.in_use, crossed.scored_images, crossed.lesson.old_images) == (True, 12, 8)
    tests = {i.digest for i in birt_engine.list_images("shop") if i.role == "test"}
    birt_engine.teach("shop", eels)
    assert {i.digest for i in birt_engine.list_images("shop") if i.role == "test"} == tests
    assert birt_engine.teach("shop", draw_photos(tmp_path / "b", ["fox"])).scored_images == 14


def test_what_cannot_be_judged_is_not_put_in_use(tmp_path):
    birt_engine.add_model(photo_run(tmp_path, {"method": "naive", "keep.held_out": 0}), "kept")
    taught = birt_engine.teach("kept", draw_photos(tmp_path / "new", ["eel"]))
    assert taught.held_back
    assert taught.lesson.objections[0].startswith("Nothing shows whether it still knows")


def test_going_back_while_a_change_trains_stands(shop):
    birt_engine.edit(shop, rename={"ant": "red"})
    run = plan_edit(shop, remove=["bee"]).make_run()
    summary = birt_engine.resume(
        run, on_event=lambda event: event.kind == "prepared" and birt_engine.use_version(shop, 1)
    )
    assert (summary.held_back, birt_engine.open_run(shop).record.version) == (True, 1)


def answers(lost, to):
    """Six classes of 40 photos. The parent gets 39 of class a right, and all others."""
    own = [PairedAnswer("a", "a", to)] * lost + [PairedAnswer("a", "a", "a")] * (39 - lost)
    others = [PairedAnswer(name, name, name) for name in "bcdef"] * 40
    return [*own, PairedAnswer("a", "b", "b"), *others]


@pytest.mark.parametrize(
    ("lost", "to", "new_photos", "is_objected_to"),
    [
        (3, "b", 0, False),
        (5, "b", 0, True),
        (5, "new", 1, True),
        (5, "new", 20, False),
        (20, "new", 20, True),
    ],
)
def test_each_class_is_judged_as_far_as_its_count_allows(lost, to, new_photos, is_objected_to):
    taught = [TaughtPhoto("new", "a", 0.5, "new")] * new_photos
    found = objections(Evidence(list("abcdef"), answers(lost, to), taught))
    assert any("a from 97.5%" in text for text in found) == bool(found) == is_objected_to
