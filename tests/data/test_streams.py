"""From files to tasks: what is held out, what is warned of, and what the cache saves."""

import errno
import shutil
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image

import birt_engine
from birt_engine import InputError
from birt_engine.common import limits
from birt_engine.common.progress import no_progress
from birt_engine.config.schema.data import Data
from birt_engine.data.cache import decoded
from birt_engine.data.cache.row_cache import RowCache, entries_in
from birt_engine.data.images import formats
from birt_engine.data.images.image_set import MappedRows
from birt_engine.data.overview import survey_data
from birt_engine.data.tasks.other_paths import load_labelled, load_lesson
from birt_engine.data.tasks.stream import load_stream
from birt_engine.training.plan import plan_run
from tests.data.drawing import ABC, draw, noise, touch
from tests.support import tiny_preset


def preset_for(root, **keys):
    data = {"dataset": "folder", "path": root, "tasks": 2, "train_per_class": None} | keys
    return tiny_preset({"data": {"test_per_class": None} | data, "model.blocks": 2})


def load(root, **keys):
    return load_stream(preset_for(root, **keys), no_progress)


def counts(stream):
    classes = len(stream.class_names)
    return list(zip(stream.train.counts(classes), stream.evaluation.counts(classes), strict=True))


def warned(stream, *words):
    return any(all(word in warning for word in words) for warning in stream.warnings)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "set"


def test_tuning_uses_val_where_there_is_one(root):
    for split, count in (("train", 5), ("val", 3), ("test", 4)):
        draw(root, split + "/{}", count)
    assert (counts(load(root)), load(root).warnings) == ([(5, 4)] * 3, [])
    tuning = load(root, validation_share=0.2)
    assert counts(tuning) == [(5, 3)] * 3
    assert all("/val/" in file for file in tuning.evaluation.files)
    assert counts(load(root, validation_share=0.2, validation="none")) == [(4, 1)] * 3


def test_a_class_that_test_lacks_gives_up_a_share(root):
    draw(root, "train/{}")
    draw(root, "test/{}", 2, ABC[:2])
    stream = load(root)
    assert counts(stream) == [(5, 2), (5, 2), (4, 1)]
    assert warned(stream, "test lacks", "cow")
    assert not set(stream.train.files) & set(stream.evaluation.files)


def test_a_class_may_have_nothing_to_evaluate_but_a_task_may_not(root):
    draw(root, "{}", classes=["bee", "cow"])
    draw(root, "{}", 1, ["ant"])
    assert warned(load(root), "nothing to evaluate", "ant")
    assert birt_engine.train(preset_for(root)).status == "finished"
    with pytest.raises(InputError, match="Task 1 has none to evaluate on: ant"):
        load(root, tasks=3)


def test_numbered_classes_are_learnt_in_their_order_or_in_a_list_of_them(root):
    draw(root, "{}", 2, ["1", "2", "10"])
    assert load(root).task_names == [["1", "2"], ["10"]]
    assert load(root, class_order=[10, 1, 2]).class_names == ["10", "1", "2"]
    assert load(root, class_order=[2, 0, 1]).class_names == ["10", "1", "2"]


@pytest.mark.parametrize(("classes", "sizes"), [(2, [2]), (5, [3, 2]), (11, [3, 2, 2, 2, 2])])
def test_auto_gives_up_to_five_tasks_of_two_classes(root, classes, sizes):
    touch(root, *(f"{name}/{n}.png" for name in range(classes) for n in (0, 1)))
    assert list(map(len, plan_run(preset_for(root, tasks="auto")).task_names)) == sizes


def test_held_out_by_name_a_class_owes_nothing_to_the_others(root):
    draw(root, "{}", 10)
    before = set(load(root).evaluation.files)
    assert before != set(load(root, split_seed=1).evaluation.files)
    draw(root, "{}", 10, ["aardvark"])
    assert before < set(load(root).evaluation.files)
    lesson = load_lesson(Data(path=str(root / "bee")), no_progress)
    assert (lesson.task_names, counts(lesson)) == ([["bee"]], [(8, 2)])
    assert set(lesson.evaluation.files) < before


def test_a_lesson_of_several_domains_is_one_task(root):
    draw(root, "photo/{}")
    draw(root, "sketch/{}")
    lesson = load_lesson(Data(path=str(root), scenario="domains"), no_progress)
    assert (lesson.task_names, counts(lesson)) == ([list(ABC)], [(8, 2)] * 3)
    labelled = zip(lesson.train.labels, lesson.train.files, strict=True)
    assert all(f"/{ABC[label]}/" in file for label, file in labelled)


def test_evaluating_takes_the_test_split_or_else_everything(root):
    draw(root, "train/{}")
    draw(root, "test/{}", 2, ["bee", "owl"])
    for path, names, images in (
        ("", ["bee", "owl"], 4),
        ("train", ABC, 15),
        ("test/owl", ["owl"], 2),
    ):
        found = load_labelled(Data(path=str(root / path)), no_progress)
        assert (found.class_names, len(found.images)) == (list(names), images)
        labelled = zip(found.images.labels, found.images.files, strict=True)
        assert all(f"/{names[label]}/" in file for label, file in labelled)


def test_each_domain_is_a_task_and_the_plan_agrees(root):
    draw(root, "photo/{}", 10)
    draw(root, "sketch/{}", 5, ABC[1:])
    keys = {"scenario": "domains", "domain_order": ["sketch", "photo"]}
    stream, plan = load(root, **keys), plan_run(preset_for(root, **keys))
    assert stream.task_names == plan.task_names == [["bee", "cow"], ["bee", "cow", "ant"]]
    assert [(task.name, task.known) for task in stream.tasks] == [("sketch", 0), ("photo", 2)]
    assert warned(stream, "sketch has 2")
    for task in stream.tasks:
        for images, rows in ((stream.train, task.train), (stream.evaluation, task.evaluation)):
            for row in rows:
                assert (
                    f"/{task.name}/{stream.class_names[images.labels[row]]}/" in images.files[row]
                )
    with pytest.raises(InputError, match=r"missing: \['photo'\]"):
        load(root, scenario="domains", domain_order=["sketch"])


def test_duplicates_are_warned_of_in_the_summary_too(root):
    draw(root, "train/{}")
    draw(root, "test/{}", 2)
    Image.open(root / "train/ant/3.png").save(root / "test/ant/copy.bmp")
    shutil.copy(root / "train/bee/0.png", root / "train/cow/copy.png")
    stream = load(root)
    assert warned(stream, "1 of 7 test images", "test/ant/copy.bmp = train/ant/3.png")
    assert warned(stream, "Two classes", "train/bee/0.png = train/cow/copy.png")
    assert birt_engine.train(preset_for(root)).warnings == stream.warnings
    assert survey_data(root).warnings == stream.warnings


def test_a_picture_that_was_resized_and_saved_again_is_a_near_duplicate(root):
    draw(root, "train/{}")
    draw(root, "test/{}", 2)
    picture = noise("photo", (6, 6)).resize((200, 200), Image.Resampling.BICUBIC)
    picture.save(root / "train/ant/photo.png")
    picture.resize((120, 120)).save(root / "test/ant/copy.jpg", quality=85)
    (warning,) = load(root, image_size=32).warnings
    assert "1 of 7 test images are in one group with" in warning
    assert "test/ant/copy.jpg = train/ant/photo.png" in warning


def test_unequal_classes_and_odd_pictures_are_warned_of(root):
    draw(root, "{}", 2)
    draw(root, "{}", 40, ["ant"])
    Image.new("RGB", (8, 8), "red").save(root / "ant/blank.png")
    noise(0, (64, 64)).save(cut := root / "ant/cut.jpg")
    cut.write_bytes(cut.read_bytes()[:-2])
    noise(1).save(root / "ant/film.gif", save_all=True, append_images=[noise(2)])
    stream = load(root)
    assert warned(stream, "very unequal", "balanced accuracy")
    assert warned(stream, "Blank", "blank.png")
    assert warned(stream, "Truncated", "cut.jpg")
    assert warned(stream, "several frames", "film.gif")


def test_heic_without_its_extra_is_warned_of(root):
    draw(root, "{}")
    touch(root, "ant/IMG_1.HEIC")
    readable = {e: f for e, f in formats.picture_formats().items() if e not in formats.HEIC_ENDINGS}
    assert warned(load(root), "IMG_1.HEIC")
    with mock.patch.object(formats, "picture_formats", return_value=readable):
        assert warned(load(root), "IMG_1.HEIC", "the extra heic")


def test_a_key_skips_unreadable_images(root):
    draw(root, "{}")
    touch(root, "ant/empty.jpg")
    with pytest.raises(InputError, match=r"data\.skip_unreadable=true"):
        load(root)
    stream = load(root, skip_unreadable=True)
    assert counts(stream) == [(4, 1)] * 3
    assert warned(stream, "empty.jpg")


def test_a_second_load_reads_no_pixels_and_a_change_decodes_one_file(root):
    draw(root, "{}")
    first = load(root)
    with (
        mock.patch.object(decoded, "decode", side_effect=AssertionError),
        mock.patch.object(decoded.RowCache, "__getitem__", side_effect=AssertionError),
    ):
        again = load_stream(preset_for(root), no_progress, mapped=True)
    assert again.fingerprint == first.fingerprint
    assert torch.equal(again.train.pixels[torch.arange(12)], first.train.pixels)
    noise("new").save(root / "ant/0.png")
    with mock.patch.object(decoded, "decode", wraps=decoded.decode) as decode:
        assert load(root).fingerprint != first.fingerprint
    assert decode.call_count == 1


def test_a_stop_keeps_what_is_decoded_and_a_damaged_cache_is_made_again(root, home):
    def stop(activity, done, total):
        if activity == "Decoding images":
            raise KeyboardInterrupt

    draw(root, "{}")
    with pytest.raises(KeyboardInterrupt):
        load_stream(preset_for(root), stop)
    (pixels,) = home.glob("cache/images/*/rows")
    assert len(entries_in(pixels.parent)) == 8
    pixels.write_bytes(pixels.read_bytes() + b"half a row")
    resumed = load(root)
    pixels.write_bytes(pixels.read_bytes()[:100])
    assert torch.equal(load(root).train.pixels, resumed.train.pixels)


def test_the_cache_does_not_grow_without_end(root, home):
    for _ in range(4):
        shutil.rmtree(root, ignore_errors=True)
        draw(root, "{}")
        load(root)
    (index,) = home.glob("cache/images/*/index")
    assert len(entries_in(index.parent)) <= 30


def test_a_cache_that_cannot_be_written_names_the_remedy(root, home):
    draw(root, "{}")
    full = OSError(errno.ENOSPC, "No space left on device")
    with (
        mock.patch.object(RowCache, "_write", side_effect=full),
        pytest.raises(InputError, match="No space"),
    ):
        load(root)
    shutil.rmtree(home / "cache")
    touch(home, "cache")
    with pytest.raises(InputError, match="BIRT_TUI_HOME"):
        load(root)


def test_a_large_set_trains_from_its_map_to_the_same_weights(root, monkeypatch):
    draw(root, "{}")
    in_memory = birt_engine.train(preset_for(root))
    monkeypatch.setattr(limits, "MOST_RESIDENT_BYTES", 0)
    assert isinstance(load(root).train.pixels, MappedRows)
    assert birt_engine.train(preset_for(root)).weights_sha256 == in_memory.weights_sha256


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/job/step", "job/memory.max"),
        ("0::/", "memory.max"),
        ("4:memory:/docker/abc", "memory/memory.limit_in_bytes"),
    ],
)
def test_a_containers_memory_limit_counts(tmp_path, monkeypatch, line, file):
    touch(tmp_path, "own", file, "job/step/memory.max")
    (tmp_path / "own").write_text(f"7:cpu,cpuacct:/\n{line}\n")
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / file).write_text("1000\n")
    monkeypatch.setattr(limits, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "GROUPS", tmp_path)
    assert limits.memory_limit() == 1000
    with pytest.raises(InputError, match=r"limit of the .* is 1\.0 kB"):
        birt_engine.train(tiny_preset())


@pytest.mark.parametrize(("kind", "black", "white"), [("u2", 29_000, 31_000), ("f4", -0.5, 1.02)])
def test_deep_grey_images_have_one_scale_which_the_run_keeps(root, kind, black, white):
    for number, name in enumerate(ABC * 3):
        (root / name).mkdir(parents=True, exist_ok=True)
        share = np.asarray(noise(number).convert("L")) > 128
        grey = black + (white - black) * share * {"ant": 1, "bee": 0.6, "cow": 0.2}[name]
        Image.fromarray(grey.astype(kind)).save(root / name / f"{number}.tif")
    train = load(root, image_size=8).train
    assert [int(train.pixels[train.labels == n].max()) for n in range(3)] == [255, 153, 51]
    assert train.pixels.min() == 0
    run = birt_engine.open_run(birt_engine.train(preset_for(root, image_size=8)).id)
    assert run.preset.data.grey_range == [black, white]


def test_a_built_in_set_is_enlarged_by_the_batch_when_it_is_large(monkeypatch):
    preset = tiny_preset({"data.image_size": 16, "data.interpolation": "bicubic"})
    at_once = load_stream(preset, no_progress)
    monkeypatch.setattr(limits, "MOST_RESIDENT_BYTES", 0)
    by_batch = load_stream(preset, no_progress)
    assert isinstance(by_batch.train.pixels, MappedRows)
    assert torch.equal(by_batch.train.pixels[torch.arange(100)], at_once.train.pixels)
    assert by_batch.fingerprint == at_once.fingerprint
