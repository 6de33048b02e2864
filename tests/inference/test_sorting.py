import contextlib
import csv
import io
import json
import os
import shutil
import signal
from collections import Counter

import pytest
import torch
from PIL import Image

import birt_engine
from birt_engine import InputError
from birt_engine.common.progress import no_progress
from birt_engine.data.images.digests import content_digest
from birt_engine.inference.sorting.clusters import cluster_numbers
from birt_engine.inference.sorting.copying import copy_sorted
from birt_engine.inference.sorting.ranking import rank
from birt_engine.models import Review, doubtful_labels
from birt_engine.training.learner import encoded_cache
from tests.forking import fork
from tests.photos import draw_photos
from tests.support import AWKWARD_NAMES, call


@pytest.fixture
def inbox(tmp_path):
    """Three photos each of two known classes, and of one that `shop` never learnt."""
    return draw_photos(tmp_path / "inbox", ["ant", "bee", "fox"], count=3, seed=5)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def of_class(name, photos):
    return [photo for photo in photos if photo.path.replace("\\", "/").split("/")[-2] == name]


def teach(review):
    return birt_engine.resume(review.plan(review.untaught).make_run())


def test_a_burst_is_asked_about_once_before_the_other_doubtful_photos():
    features = torch.eye(3)[[0, 0, 0, 1, 2]]
    first = torch.tensor([0.5, 0.51, 0.52, 0.7, 0.99])
    order = rank(torch.stack([first, 1 - first], dim=1), features, torch.full([5], 0.5))
    assert order == [0, 3, 4, 1, 2]


def test_a_new_kind_comes_before_a_lone_doubtful_photo():
    features = torch.eye(3)[[0, 1, 2, 2, 2, 2, 2]]
    first = torch.tensor([0.5, 0.99, *[0.9] * 5])
    order = rank(torch.stack([first, 1 - first], dim=1), features, torch.full([7], 0.5))
    assert order[:2] == [2, 0]


def clusters_among(kinds, confidence):
    """Each kind is a direction, and the model has 20 photos each of kinds 0 and 1."""
    generator, kinds = torch.Generator().manual_seed(0), torch.tensor([*kinds, *[0, 1] * 20])
    noise = 0.1 * torch.randn(len(kinds), 32, generator=generator)
    features, known = torch.nn.functional.normalize(torch.eye(32)[kinds] + noise).tensor_split(
        [-40]
    )
    probabilities = torch.tensor([[confidence, 1 - confidence]] * len(features))
    unknown, familiarity = torch.zeros(len(features), dtype=torch.bool), torch.zeros(len(features))
    numbers = cluster_numbers(probabilities, features, unknown, known, familiarity)
    return sorted([r for r in sorted(numbers) if numbers[r] == n] for n in set(numbers.values()))


def test_each_new_kind_is_one_cluster_though_no_photo_of_it_is_unknown():
    kinds = [2] * 12 + [3] * 12 + [0, 1] * 15
    assert clusters_among(kinds, 0.7) == [[*range(12)], [*range(12, 24)]]


def test_known_kinds_and_photos_that_the_model_is_sure_of_form_no_cluster():
    assert clusters_among([0, 1] * 15, 0.7) == []
    assert clusters_among([2] * 12 + [0, 1] * 15, 0.95) == []


def test_sort_ranks_groups_and_copies_without_touching_a_file(shop, shop_root, inbox, tmp_path):
    shutil.copy(shop_root / "photos" / "cow" / "0.png", inbox / "taught.png")
    (inbox / "broken.png").write_text("no picture")
    before, out = contents(inbox), tmp_path / "out"
    status, stdout, stderr = call("sort", shop, inbox, "--out", out, "--json")
    assert (status, "broken.png" in stderr) == (2, True)
    first, *others, last = json.loads(stdout)
    assert ("fox" in first["path"], first["unknown"], first["group"]) == (True, True, 1)
    assert (last["label"], len(others)) == ("cow", 8)
    assert contents(inbox) == before
    assert {*contents(out / "groups" / "1").values()} == {*contents(inbox / "fox").values()}
    assert len(contents(out)) == 10 + 1
    assert (out / "index.html").read_bytes().count(b"<img") == 10
    assert "not an empty folder" in call("sort", shop, inbox, "--out", out).stderr
    (out / "groups" / "1").rename(out / "classes" / "fox")
    assert birt_engine.teach(shop, out / "classes").status == "finished"
    assert "fox" in birt_engine.load_model(shop).class_names


def test_an_archive_is_sorted_and_predicted_with_patterns_to_exclude(shop, inbox, tmp_path):
    archive, no_bees = shutil.make_archive(inbox, "zip", inbox), "--set=data.exclude=bee"
    outcome = call("sort", shop, archive, no_bees, "--out", tmp_path / "out", "--json")
    paths = sorted(each["path"] for each in json.loads(outcome.stdout))
    assert paths == [os.path.join(archive, c, f"{n}.png") for c in ("ant", "fox") for n in "012"]
    assert len(contents(tmp_path / "out")) == 6 + 1
    with contextlib.chdir(tmp_path):
        outcome = call("predict", shop, "inbox.zip", no_bees, "--json")
    assert json.loads(outcome.stdout)[0]["path"] == os.path.join("inbox.zip", "ant", "0.png")


@pytest.mark.parametrize("names", [("train", "test"), ("a=b/c", "two\nlines")])
def test_sorted_folders_are_taught_back_whatever_the_classes_are_named(shop, tmp_path, names):
    birt_engine.edit(shop, rename=dict(zip(("ant", "bee"), names, strict=True)), force=True)
    photos = birt_engine.sort(shop, draw_photos(tmp_path / "new", ["ant", "bee"], 2, seed=5))
    sure = [photo._replace(doubtful=False, group=None) for photo in photos]
    copy_sorted(sure, birt_engine.load_model(shop).class_names, tmp_path / "out", no_progress)
    assert call("teach", shop, tmp_path / "out" / "classes").status == 0
    trained = Counter(i.class_name for i in birt_engine.list_images(shop) if i.role == "train")
    assert trained == {names[0]: 12, names[1]: 12, "cow": 10, "dog": 10}


def test_a_photo_is_encoded_once(shop, inbox, monkeypatch):
    first = birt_engine.sort(shop, inbox)
    monkeypatch.setattr(encoded_cache, "storing_encoder", None)
    rows = csv.DictReader(io.StringIO(call("sort", shop, inbox, "--csv").stdout))
    assert [row["path"] for row in rows] == [photo.path for photo in first]
    assert "3 in 1 group" in call("sort", shop, inbox).stderr


def test_a_plain_run_sorts_but_is_not_reviewed(finished_photo_run, inbox):
    sorted_classes = {p.path: p.class_name for p in birt_engine.sort(finished_photo_run, inbox)}
    predictions = birt_engine.predict(finished_photo_run, inbox)
    assert sorted_classes == {each.path: next(iter(each.probabilities)) for each in predictions}
    assert "models add" in call("review", finished_photo_run.id, inbox).stderr


@pytest.mark.parametrize(("name", "words"), [("gone", "not a folder"), ("", "No images")])
def test_a_folder_without_photos_is_refused(shop, tmp_path, name, words):
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match=words):
        birt_engine.sort(shop, tmp_path / "empty" / name)


def test_names_stay_text_and_inside_the_folder(shop, inbox, tmp_path):
    names = [*AWKWARD_NAMES, "<script>x</script>", "..", "Ant", "ant", "猫" * 200]
    photo = birt_engine.sort(shop, inbox)[0]._replace(group=None, unknown=False, doubtful=False)
    photos = [photo._replace(likeliest={name: 1.0}) for name in names * 2]
    copy_sorted(photos, names, out := tmp_path / "deep" / "out", no_progress)
    assert [len([*each.iterdir()]) for each in (out / "classes").iterdir()] == [2] * len(names)
    assert [*out.parent.iterdir()] == [out]
    sheet = (out / "index.html").read_text(encoding="utf-8")
    assert ("<script>x</script>" in sheet, "&lt;script&gt;x&lt;/script&gt; 100%" in sheet) == (
        False,
        True,
    )


@pytest.mark.posix
@pytest.mark.parametrize("exists", [False, True])
def test_a_killed_sort_leaves_no_partial_folder(shop, inbox, tmp_path, exists):
    photos, out = birt_engine.sort(shop, inbox), tmp_path / "copies" / "out"
    (out if exists else out.parent).mkdir(parents=True)
    process = fork(_copy_until_killed, [photos, out], {})
    process.join()
    assert (process.exitcode, out.exists(), [*out.glob("[!.]*")]) == (-signal.SIGKILL, exists, [])
    birt_engine.sort(shop, inbox, out=out)
    assert len(contents(out.parent)) == 9 + 1


def _copy_until_killed(photos, out):
    def progress(_, done, total):
        if done == 5:
            os.kill(os.getpid(), signal.SIGKILL)

    copy_sorted(photos, {photo.class_name for photo in photos}, out, progress)


def test_answers_are_saved_undone_and_dropped_once_taught(shop, inbox):
    review, photos = Review(shop), birt_engine.sort(shop, inbox)
    review.give((photo, "fox") for photo in of_class("fox", photos))
    review.give([(of_class("ant", photos)[0], None)])
    review.give((photo, "dog") for photo in of_class("bee", photos))
    assert len(review.undo()) == 3
    again = Review(shop)
    assert (len(again.answers), len(again.untaught), again.new_classes) == (4, 3, ["fox"])
    assert again.classes_like("Fo") == ["fox", "Fo"]
    birt_engine.edit(shop, rename={"cow": "ox"})  # meanwhile, and it must not be lost
    assert teach(again).in_use
    assert "ox" in birt_engine.load_model(shop).class_names
    assert [answer.class_name for answer in Review(shop).answers.values()] == [None]
    assert [photo.label for photo in birt_engine.sort(shop, inbox)] == [None] * 6 + ["fox"] * 3


def test_an_answer_follows_its_photo_and_not_its_name(shop, inbox):
    review, photo = Review(shop), birt_engine.sort(shop, inbox)[0]
    review.give([(photo, "fox")])
    shutil.move(photo.path, inbox / "moved.png")
    Image.new("RGB", (16, 16)).save(photo.path)
    with pytest.raises(InputError, match="changed or gone"):
        teach(review)
    review.to_ask(birt_engine.sort(shop, inbox))
    assert review.plan(review.untaught).change.photos[0].file == str(inbox / "moved.png")


def test_a_doubtful_label_is_corrected(shop, inbox):
    birt_engine.teach(shop, [inbox / "ant" / "0.png"], class_name="dog", force=True)
    review = Review(shop)
    wrong = doubtful_labels(review.run, no_progress)[0]
    assert (wrong.label, wrong.class_name, wrong.nearest[0].class_name) == ("dog", "ant", "ant")
    review.give([(wrong, "dog")])
    assert review.untaught == []
    review.give([(wrong, "ant")])
    assert teach(review).change == "Relabelled 1 photo"
    assert Review(shop).answers == {}


@pytest.mark.parametrize("how", ["forget", "delete"])
def test_erasing_a_photo_erases_its_answer(shop, inbox, home, how):
    file = (inbox / "ant" / "0.png").rename(inbox / "visitor.png")
    review = Review(shop)
    review.give(
        (photo, "ant") for photo in birt_engine.sort(shop, inbox) if "visitor" in photo.path
    )
    teach(review)
    if how == "forget":
        birt_engine.edit(shop, forget=[file])
    (birt_engine.prune_model if how == "forget" else birt_engine.delete_model)(shop)
    traces = b"visitor", content_digest(file), content_digest(file).hex().encode()
    assert [path for path, kept in contents(home).items() if any(t in kept for t in traces)] == []
