"""No worse model goes into use, corrections and erasures stand, and nothing is lost or leaked."""

import json
import shutil
import zipfile
from collections import Counter

import pytest

import birt_engine
from birt_engine import InputError
from birt_engine.data.images.digests import content_digest
from birt_engine.models import plan_edit, plan_teaching
from birt_engine.runs import events as ev
from birt_engine.runs.event_log import LogReader, LogWriter
from tests.photos import draw_photos, photo_model, photo_run
from tests.runs.helpers import carry_on
from tests.support import call


def classes(model):
    return Counter(i.class_name for i in birt_engine.list_images(model) if i.role == "train")


def is_in_home(home, photo):
    """Its name or its digest, which the caches keep with its pixels."""
    digest = content_digest(photo)
    traces = photo.name.encode(), digest, digest.hex().encode()
    files = (file.read_bytes() for file in home.rglob("*") if file.is_file())
    return any(trace in contents for contents in files for trace in traces)


@pytest.fixture
def visitor(shop, tmp_path):
    """A photo that version 2 of the shop has learnt."""
    photo = draw_photos(tmp_path / "inbox", ["ant"], 3, seed=5) / "ant" / "0.png"
    photo = photo.rename(photo.with_stem("visitor"))
    assert birt_engine.teach(shop, tmp_path / "inbox").in_use
    return photo


def damage(file):
    contents = file.read_bytes()
    file.unlink()  # it may be linked to another version's
    file.write_bytes(contents[:-1])


def test_a_lesson_that_would_remove_a_class_is_refused(shop, shop_root):
    refused = call("teach", shop, shop_root / "photos" / "ant", "--class=bee", "--force")
    assert (refused.status, "would remove the class ant" in refused.stderr) == (2, True)
    assert len(birt_engine.list_runs()) == 1


def test_corrections_and_erasures_stand_when_a_folder_comes_again(shop, shop_root, home):
    photos = shop_root / "photos"
    wrong, erased = photos / "ant" / "0.png", photos / "ant" / "1.png"
    birt_engine.edit(shop, relabel={wrong: "bee"}, forget=[erased])
    birt_engine.prune_model(shop)
    again = birt_engine.teach(shop, photos)
    assert (again.in_use, classes(shop)["ant"], classes(shop)["bee"]) == (True, 8, 11)
    assert all(text in " ".join(again.warnings) for text in ("corrected earlier", "been erased"))
    assert not any(content_digest(erased) in f.read_bytes() for f in home.rglob("*") if f.is_file())
    birt_engine.teach(shop, [wrong, erased], class_name="ant")
    assert (classes(shop)["ant"], birt_engine.open_run(shop).image_record().erased) == (10, [])


def test_an_erased_photo_is_recognised_under_other_tags(shop, visitor, tmp_path, home):
    birt_engine.edit(shop, forget=[visitor])
    birt_engine.prune_model(shop)
    visitor.write_bytes(visitor.read_bytes() + b"a tag")
    assert birt_engine.teach(shop, tmp_path / "inbox").buffer["ant"] == 12
    assert not any(content_digest(visitor) in f.read_bytes() for f in home.glob("cache/*/*/*"))


def test_a_lesson_follows_a_rename_that_lands_before_its_turn(shop, tmp_path):
    queued = plan_teaching(
        shop, [draw_photos(tmp_path / "a", ["ant", "bee"], 2, seed=4)]
    ).make_run()
    removal = plan_edit(shop, remove=["ant"]).make_run()
    birt_engine.edit(shop, rename={"ant": "insect"})
    birt_engine.edit(shop, rename={"bee": "ant"})
    birt_engine.resume(queued)
    assert classes(shop) == {"insect": 12, "ant": 12, "cow": 10, "dog": 10}
    with pytest.raises(InputError, match="ant has become insect meanwhile"):
        birt_engine.resume(removal)
    birt_engine.edit(shop, rename={"ant": "wasp"})
    assert birt_engine.open_run(shop).aliases == {"ant": "wasp", "bee": "wasp"}


def test_a_change_to_no_training_label_keeps_the_weights(shop, shop_root, tmp_path):
    first, photo = birt_engine.open_run(shop).summary(), shop_root / "test" / "ant" / "0.png"
    (before,) = birt_engine.predict(shop, photo)
    renamed = birt_engine.edit(shop, rename={"ant": "zebra", "bee": "ant"})
    (after,) = birt_engine.predict(shop, photo)
    assert list(after.probabilities.values()) == list(before.probabilities.values())
    assert list(renamed.class_accuracy) == ["zebra", "ant", "cow", "dog"]
    assert birt_engine.evaluate(shop).class_accuracy == renamed.class_accuracy
    forgotten = birt_engine.edit(shop, forget=[photo])
    tested = birt_engine.teach(shop, test=draw_photos(tmp_path / "more", ["cow"], 2, seed=7))
    for summary, scored in ((renamed, 20), (forgotten, 19), (tested, 21)):
        assert (summary.in_use, summary.scored_images) == (True, scored)
        assert summary.weights_sha256 == first.weights_sha256
        assert not birt_engine.open_run(summary.id).history().curves


@pytest.mark.parametrize("name", ["a=b", "two\nlines", "train"])
def test_a_class_of_any_name_can_be_renamed_and_given_photos(shop, shop_root, name):
    photo = shop_root / "photos" / "bee" / "0.png"
    assert call("edit", shop, f"--rename=ant={name}").status == 0
    assert call("edit", shop, f"--relabel={photo}={name}", "--force").status == 0
    assert call("edit", shop, f"--rename={name}=c=d").status == 0
    assert classes(shop) == {"c=d": 11, "bee": 9, "cow": 10, "dog": 10}


def test_a_folder_that_sort_wrote_is_taught_back(shop, shop_root, tmp_path):
    birt_engine.edit(shop, rename={"ant": "train", "bee": "test", "cow": "a/b"})
    inbox = draw_photos(tmp_path / "inbox", ["ant", "bee", "cow"], 4, seed=6)
    birt_engine.sort(shop, inbox, out=tmp_path / "sorted")
    taught = birt_engine.teach(shop, tmp_path / "sorted" / "classes")
    assert (taught.lesson.new_classes, sum(taught.buffer.values()) > 46) == ([], True)


def test_erasing_takes_effect_whatever_it_costs(shop, shop_root, home, tmp_path, monkeypatch):
    monkeypatch.setattr("birt_engine.models.setup.objections", lambda _: ["It is far worse."])
    ants = sorted((shop_root / "photos" / "ant").iterdir())
    summary = birt_engine.edit(shop, forget=ants[1:])
    assert (summary.in_use, bool(summary.lesson.objections)) == (True, True)
    assert birt_engine.prune_model(shop) == [1]
    # Other classes have files of these names.
    renamed = (shutil.copy(ant, tmp_path / f"ant-{ant.name}") for ant in ants)
    assert [is_in_home(home, ant) for ant in renamed] == [True] + [False] * (len(ants) - 1)


def test_prune_also_removes_a_later_version_that_holds_an_erased_photo(shop, visitor, home):
    birt_engine.edit(shop, forget=[visitor])
    birt_engine.edit("shop@2", rename={"ant": "red"})
    birt_engine.use_version(shop, 3)
    assert birt_engine.prune_model(shop) == [1, 2, 4]
    assert not is_in_home(home, visitor)
    assert birt_engine.edit(shop, rename={"ant": "red"}).version == 5


@pytest.mark.parametrize("file", ["weights.safetensors", "images.json"])
def test_a_damaged_version_is_neither_pruned_down_to_nor_put_in_use(shop, visitor, file):
    damage(birt_engine.open_run(shop).path / file)
    refused = call("models", "prune", shop, "--yes")
    assert (refused.status, "version in use is damaged" in refused.stderr) == (2, True)
    birt_engine.use_version(shop, 1)
    with pytest.raises(InputError, match="damaged"):
        birt_engine.use_version(shop, 2)


@pytest.mark.parametrize("file", ["run.json", "events.jsonl", "images.json"])
def test_prune_erases_what_a_damaged_old_version_held(shop, visitor, home, file):
    birt_engine.edit(shop, forget=[visitor])
    (birt_engine.open_run("shop@2").path / file).write_text("damaged\n")
    assert birt_engine.prune_model(shop) == [1, 2]
    assert not is_in_home(home, visitor)


def test_prune_lists_a_stopped_lesson_and_asks(shop, tmp_path):
    stopped = plan_teaching(shop, [draw_photos(tmp_path / "a", ["eel"])]).make_run()
    assert carry_on(stopped, 2).status == "stopped"
    asked = call("models", "prune", shop)
    assert (asked.status, stopped.path.exists()) == (2, True)
    pruned = " ".join(call("models", "prune", shop, "--yes").stdout.split())
    assert f"1 unfinished change (run {stopped.id}: Taught 10 photos of eel)" in pruned
    assert not stopped.path.exists()


def test_delete_erases_the_photos_of_a_refused_lesson(shop, tmp_path, home):
    photo = draw_photos(tmp_path / "a", ["eel"], 3) / "eel" / "0.png"
    photo = photo.rename(photo.with_stem("visitor"))
    photo.with_stem("broken").write_bytes(b"no picture")
    assert call("teach", shop, tmp_path / "a").status == 2
    assert is_in_home(home, photo)
    birt_engine.delete_model(shop)
    assert not is_in_home(home, photo)


def test_a_deleted_model_stays_deleted(shop, shop_root, tmp_path, home):
    plan = plan_teaching(shop, [draw_photos(tmp_path / "a", ["eel"])])
    packed = birt_engine.pack_model(shop, tmp_path / "shop.birt")
    birt_engine.delete_model(shop)
    for _ in ("while there is none", "nor is another of its name changed"):
        with pytest.raises(InputError, match="has been deleted"):
            birt_engine.resume(plan.make_run())
        added = birt_engine.add_model(packed)
    (home / "models" / "shop.json").unlink()
    for command in ("teach", "predict"):
        assert call(command, shop, tmp_path / "a").status == 2
    assert call("models", "delete", shop, "--yes").status == 0
    assert [run.id for run in birt_engine.list_runs()] == [added.id]


def test_a_copy_of_a_models_file_is_not_a_second_model(shop, tmp_path, home):
    shutil.copy(home / "models" / "shop.json", home / "models" / "backup.json")
    refused = call("teach", "backup", draw_photos(tmp_path / "a", ["eel"]))
    assert (refused.status, "is the file of the model shop" in refused.stderr) == (2, True)
    birt_engine.delete_model("backup")
    assert [(model.name, model.versions) for model in birt_engine.list_models()] == [("shop", 1)]


def test_a_changed_class_name_in_the_image_record_is_noticed(shop):
    file = birt_engine.open_run(shop).path / "images.json"
    file.write_text(file.read_text().replace('"ant"', '"bee"', 1))
    assert call("images", shop).status == call("edit", shop, "--rename=cow=ox").status == 2


def test_pack_replaces_only_a_pack_and_holds_no_path(shop, shop_root, visitor, tmp_path):
    birt_engine.edit(shop, forget=[shop_root / "photos" / "bee" / "0.png"])
    contents = visitor.read_bytes()
    assert call("models", "pack", shop, "--out", visitor).status == 2
    assert visitor.read_bytes() == contents
    for _ in range(2):
        packed = birt_engine.pack_model(shop, tmp_path / "shop.birt")
    secrets = [str(tmp_path.parent), *birt_engine.open_run(shop).image_record().erased]
    assert not any(secret.encode() in packed.read_bytes() for secret in secrets)
    paths = {image.path for image in birt_engine.list_images(birt_engine.add_model(packed).model)}
    assert {"ant/visitor.png", "cow/0.png", "fox/0.png"} <= paths


def test_a_pack_whose_sizes_are_not_its_tensors_is_refused(shop, tmp_path):
    with zipfile.ZipFile(birt_engine.pack_model(shop, tmp_path / "shop.birt")) as archive:
        archive.extractall(folder := tmp_path / "unpacked")
    events = LogReader(log := folder / "events.jsonl").read().events
    log.write_bytes(b"")
    writer = LogWriter(log)
    for event in events:
        if isinstance(event, ev.Prepared):
            wide = event.pretrained.architecture.model_copy(update={"width": 24_000})
            event.pretrained = event.pretrained.model_copy(update={"architecture": wide})
        writer.append(event)
    writer.close()
    with zipfile.ZipFile(tmp_path / "wide.birt", "w") as archive:
        for file in filter(lambda path: path.is_file(), folder.rglob("*")):
            archive.write(file, file.relative_to(folder))
    refused = call("models", "add", tmp_path / "wide.birt")
    assert (refused.status, "do not match its tensors" in refused.stderr) == (2, True)
    assert len(birt_engine.list_runs()) == 1


def test_a_model_made_from_a_run_leaves_its_device_and_trackers_behind(tmp_path):
    run = photo_run(tmp_path)
    record = json.loads((run.path / "run.json").read_text())
    record["preset"]["runtime"] |= {"device": "cuda", "trackers": ["tensorboard"]}
    (run.path / "run.json").write_text(json.dumps(record))
    added = birt_engine.add_model(run.id, "kept")
    assert (added.in_use, added.preset.runtime) == (True, type(added.preset.runtime)())


def test_one_class_is_read_as_learn_reads_a_path(shop, tmp_path):
    folder = draw_photos(tmp_path / "eels", ["eel"], 3)
    draw_photos(folder, ["masks"], 2)
    archive = shutil.make_archive(tmp_path / "eels", "zip", folder)
    for path in (folder, archive):
        taught = birt_engine.teach(shop, path, {"data.exclude": ["masks"]}, class_name="eel")
        assert taught.buffer["eel"] == 3


def test_a_model_keeps_its_precision_wherever_it_is_taught(tmp_path, monkeypatch):
    first = photo_model(tmp_path)
    monkeypatch.setattr("birt_engine.backbones.cpu_linears.has_onednn", lambda: False)
    other = {"model.encoder_precision": "bf16"}
    taught = birt_engine.teach("shop", draw_photos(tmp_path / "a", ["eel"]), other)
    assert taught.pretrained.precision == first.pretrained.precision is not None
    assert birt_engine.load_model("shop").network.preset.model.encoder_precision != "bf16"
