"""Teaching and editing a model, going back, and erasing."""

import json
import shutil
from collections import Counter

import pytest

import birt_engine
from birt_engine import InputError
from birt_engine.data.images.digests import content_digest
from birt_engine.models.planning import plan_edit, plan_teaching
from birt_engine.runs.model_file import model_turn
from birt_engine.training.learner.row_files import StoredRows
from tests.photos import draw_photos, model_settings, photo_model
from tests.runs.helpers import carry_on
from tests.support import call


def classes(model):
    return Counter(i.class_name for i in birt_engine.list_images(model) if i.role == "train")


def best_class(model, path):
    return Counter(next(iter(p.probabilities)) for p in birt_engine.predict(model, path))


def test_lessons_without_the_old_photos_give_the_model_that_learning_at_once_does(tmp_path, home):
    photo_model(tmp_path)
    draw_photos(shutil.copytree(tmp_path / "photos", tmp_path / "all"), ["eel", "fox"])
    at_once = birt_engine.learn(tmp_path / "all", model_settings(tmp_path), test=tmp_path / "test")
    for gone in ("photos", "test", "model", "all"):
        shutil.rmtree(tmp_path / gone)
    shutil.rmtree(home / "cache")
    second = birt_engine.teach("shop", draw_photos(tmp_path / "a", ["fox"]))
    assert (second.version, second.in_use, second.scored_images) == (2, True, 25)
    cost = second.lesson
    assert (cost.new_classes, cost.old_images, cost.new_before, cost.new_after) == (
        ["fox"],
        20,
        0,
        100,
    )
    files = sorted(draw_photos(tmp_path / "b", ["eel"]).rglob("*.png"))
    third = json.loads(call("teach", "shop", *files, "--class=eel", "--json").stdout)
    assert (third["version"], third["weights_sha256"]) == (3, at_once.weights_sha256)
    log = json.loads(call("models", "log", "shop", "--json").stdout)
    assert [(v["version"], v["change"], v["accuracy"], v["in_use"]) for v in log] == [
        (1, "Learnt 40 photos of 4 classes", 100, False),
        (2, "Taught 10 photos of fox", 100, False),
        (3, "Taught 10 photos of eel", 100, True),
    ]
    first, last = (birt_engine.open_run(f"shop@{number}").path for number in (1, 3))
    for shared in (first / "base.safetensors", *(first / "rows").iterdir()):
        assert shared.samefile(last / shared.relative_to(first))


def test_one_corrected_photo_moves_and_a_test_photo_that_is_taught_is_scored_no_more(
    shop, shop_root
):
    moved = birt_engine.teach(shop, shop_root / "photos" / "ant" / "0.png", class_name="bee")
    assert (moved.buffer["ant"], moved.buffer["bee"], moved.lesson.relabelled) == (9, 11, 1)
    learnt = birt_engine.teach(shop, shop_root / "test" / "ant" / "0.png", class_name="ant")
    assert learnt.scored_images == 19
    retested = birt_engine.teach(shop, test=shop_root / "photos")
    assert (retested.scored_images, classes(shop)["bee"]) == (19, 11)
    assert "No figure counts 40 test photos that the model has learnt." in retested.warnings


def test_an_emptied_class_folder_is_passed_over_with_a_warning(shop, tmp_path):
    (draw_photos(tmp_path / "sorted", ["eel"]) / "ant").mkdir()
    summary = birt_engine.teach(shop, tmp_path / "sorted")
    assert summary.change == "Taught 10 photos of eel"
    assert "The class ant has no training images." in summary.warnings


def test_more_test_photos_extend_the_set(shop, tmp_path):
    summary = birt_engine.teach(shop, test=draw_photos(tmp_path / "more", ["ant"], 3, seed=7))
    assert (summary.scored_images, summary.lesson.old_images) == (23, 23)
    assert summary.change == "Added 3 test photos"


def test_one_edit_renames_merges_removes_relabels_and_forgets(shop, shop_root, tmp_path):
    photos = shop_root / "photos"
    elsewhere = shutil.copy(photos / "ant" / "1.png", tmp_path / "a=b.png")
    digest = content_digest(photos / "ant" / "2.png").hex()
    edits = ["--rename=ant=[red]", "--rename=cow=bee", "--remove=dog", f"--relabel={elsewhere}=bee"]
    edits += [f"--forget={digest[:8]}", f"--forget={photos / 'ant' / '3.png'}"]
    summary = json.loads(call("edit", shop, *edits, "--json").stdout)
    assert summary["buffer"] == classes(shop) == {"[red]": 7, "bee": 21}
    assert (summary["version"], summary["in_use"], summary["scored_images"]) == (2, True, 15)
    assert birt_engine.evaluate(shop, shop_root / "test").class_accuracy == {
        "[red]": 100,
        "bee": 100,
    }
    assert "[red]" in call("models", "log", shop).stdout
    listed = json.loads(call("images", shop, "--class=[red]", "--json").stdout)
    assert list(listed[0]) == ["digest", "path", "class", "role", "version", "in_memory"]
    assert Counter((i["role"], i["version"], i["in_memory"]) for i in listed) == {
        ("train", 1, True): 7,
        ("test", 1, False): 5,
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["edit", "shop"], "Nothing to change"),
        (["edit", "shop", "--rename=yak=ant"], "has no class yak"),
        (["edit", "shop", "--forget=nowhere.png"], "knows no photo nowhere.png"),
        (["edit", "shop", "--remove=ant", "--remove=bee", "--remove=cow"], "needs two classes"),
        (["edit", "shop", "--rename=ant=bee", "--remove=bee"], "both rename and remove"),
        (["edit", "shop", "--relabel={photo}=atn"], "Did you mean ant?"),
        (["teach", "shop", "{photo}"], "with --class NAME"),
        (["teach", "shop", "{photo}", "--class=Ant"], "--as Ant=ant"),
        (["teach", "shop", "{photo}", "--class=ant", "--set=model.tokens=5"], "cannot change"),
        (["predict", "shop@7", "{photo}"], "has no version 7"),
        (["models", "use", "shed", "1"], "No model shed"),
        (["models", "delete", "shop"], "add --yes"),
        (["runs", "delete", "shop", "--yes"], "is version 1 of the model shop"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(shop, shop_root, arguments, message):
    refused = call(*(a.format(photo=shop_root / "photos" / "bee" / "0.png") for a in arguments))
    assert (refused.status, message in refused.stderr) == (2, True), refused.stderr
    assert len(birt_engine.list_runs()) == len(birt_engine.model_log(shop)) == 1


def test_wrong_labels_are_ranked_first(shop, shop_root):
    wrong = [shop_root / "photos" / name / "4.png" for name in ("ant", "cow")]
    birt_engine.edit(shop, relabel=dict.fromkeys(wrong, "dog"))
    ranked = json.loads(call("images", shop, "--doubtful", "--json").stdout)
    assert {(i["path"], i["class"], i["suggested"]) for i in ranked[:2]} == {
        (str(file), "dog", file.parent.name) for file in wrong
    }
    assert "The model agrees with 38 others" in call("images", shop, "--doubtful").stdout


@pytest.mark.parametrize("size", [100, 30])
def test_a_forgotten_photo_is_nowhere_in_the_home_after_pruning(tmp_path, home, size):
    photo_model(tmp_path, {"memory.size": size})
    photo = (draw_photos(tmp_path / "new", ["eel"], 3) / "eel" / "0.png").rename(
        tmp_path / "new" / "eel" / "secret-visitor.png"
    )
    taught = birt_engine.open_run(birt_engine.teach("shop", tmp_path / "new").id)
    birt_engine.predict("shop", photo)
    assert (
        carry_on(plan_teaching("shop", [photo], class_name="ant").make_run(), 2).status == "stopped"
    )
    image = taught.image_record().find(content_digest(photo).hex())
    digests = [bytes.fromhex(digest) for digest in (image.digest, image.pixels)]
    rows = [
        StoredRows(taught.path, taught.finished().saved, k)[digests[0]]
        for k in ("memory", "features")
    ]
    model = birt_engine.load_model("shop")
    rows += [model.read([photo]), model.encode(model.read([photo])).half()]
    traces = [
        b"secret-visitor",
        *digests,
        *(d.hex().encode() for d in digests),
        *(r.numpy().tobytes() for r in rows),
    ]

    def found():
        contents = [file.read_bytes() for file in home.rglob("*") if file.is_file()]
        return [any(trace in each for each in contents) for trace in traces]

    assert all(found())
    forgotten = birt_engine.edit("shop", forget=[photo])
    assert any("weights still owe" in text for text in forgotten.warnings) == (size == 30)
    assert call("models", "prune", "shop", "--yes").status == 0
    assert not any(found())
    assert [version.version for version in birt_engine.model_log("shop")] == [3]
    assert birt_engine.teach("shop", draw_photos(tmp_path / "next", ["fox"])).version == 4


def test_past_its_budget_a_model_carries_on_by_replay_and_can_be_edited(tmp_path):
    photo_model(tmp_path, {"memory.size": 20, "training.min_steps": 20})
    taught = birt_engine.teach("shop", draw_photos(tmp_path / "new", ["eel"]))
    assert (taught.noise["consolidation"].fired, taught.last_accuracy) == (20, 100)
    assert taught.buffer == dict.fromkeys(["ant", "bee", "cow", "dog", "eel"], 4)
    renamed = birt_engine.edit("shop", rename={"ant": "red"}, remove=["bee"])
    assert (renamed.progress, renamed.last_accuracy) == (1, 100)
    assert list(renamed.buffer) == ["red", "cow", "dog", "eel"]
    rowless = next(
        i for i in birt_engine.list_images("shop", "red") if i.role == "train" and not i.in_memory
    )
    merged = birt_engine.edit("shop", rename={"eel": "cow"}, relabel={rowless.path: "dog"})
    assert (merged.in_use, classes("shop")) == (True, {"red": 9, "cow": 20, "dog": 11})
    assert best_class("shop", tmp_path / "test" / "eel") == {"cow": 5}


def test_changes_that_were_planned_at_once_both_take_effect(shop, tmp_path):
    stopped = plan_teaching(shop, [draw_photos(tmp_path / "a", ["eel"])]).make_run()
    queued = plan_edit(shop, rename={"ant": "red"}).make_run()
    assert carry_on(stopped, 7).status == "stopped"
    birt_engine.teach(shop, draw_photos(tmp_path / "b", ["fox"]))
    assert [birt_engine.resume(run).version for run in (queued, stopped)] == [3, 4]
    assert classes(shop) == dict.fromkeys(["red", "bee", "cow", "dog", "eel", "fox"], 10)


def test_a_change_waits_for_the_models_turn_and_going_back_does_not(shop):
    birt_engine.edit(shop, rename={"ant": "red"})
    control = birt_engine.Control()

    def stop_once_waiting(event):
        if "Waiting for another change" in getattr(event, "activity", ""):
            control.stop()

    with model_turn(shop, None):
        waiting = birt_engine.edit(
            shop, remove=["bee"], on_event=stop_once_waiting, control=control
        )
        birt_engine.use_version(shop, 1)
        with pytest.raises(InputError, match="being changed"):
            birt_engine.prune_model(shop)
    assert (waiting.status, birt_engine.open_run(shop).record.version) == ("stopped", 1)


def test_deleting_a_model_removes_its_runs(shop):
    assert json.loads(call("models", "list", "--json").stdout)[0]["photos"] == 40
    assert call("models", "delete", shop, "--yes").status == 0
    assert (birt_engine.list_models(), birt_engine.list_runs()) == ([], [])
