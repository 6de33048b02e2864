"""A small made-up copy of the layout."""

import shutil

import pytest
from PIL import Image

import birt_engine
from birt_engine.common.progress import no_progress
from birt_engine.data.tasks.stream import load_stream
from birt_engine.training.plan import plan_run
from tests.support import tiny_preset

GREYS = {"n03": 200, "n01": 40, "n02": 120}


def save(path, grey):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (64, 64), grey).save(path, "JPEG")


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "data" / "tiny-imagenet-200"
    for name, grey in GREYS.items():
        for number in range(4):
            save(root / "train" / name / "images" / f"{name}_{number}.JPEG", grey + number)
        (root / "train" / name / f"{name}_boxes.txt").write_text(f"{name}_0.JPEG\t0\t1\t2\t3\n")
    tested = {f"val_{number}.JPEG": name for number, name in enumerate([*GREYS] * 2)}
    for number, (file, name) in enumerate(tested.items()):
        save(root / "val" / "images" / file, GREYS[name] + 10 + number)
    lines = (f"{file}\t{name}\t0\t1\t2\t3\n" for file, name in tested.items())
    (root / "val" / "val_annotations.txt").write_text("".join(lines))
    (root / "wnids.txt").write_text("\n".join(GREYS))
    save(root / "test" / "images" / "test_0.JPEG", 0)
    return root


def preset_at(path, **data):
    return tiny_preset({"data": {"dataset": "Tiny ImageNet", "path": path, "tasks": 2} | data})


def test_val_is_the_test_set_wherever_the_folder_lies(root, tmp_path):
    stream = load_stream(preset_at(root), no_progress)
    assert stream.task_names == [["n01", "n02"], ["n03"]]
    assert (stream.train.counts(3), stream.evaluation.counts(3)) == ([4] * 3, [2] * 3)
    greys = stream.evaluation.pixels.float().mean(dim=(1, 2, 3))
    assert (greys // 80).tolist() == stream.evaluation.labels.tolist()
    archive = shutil.make_archive(tmp_path / "tiny", "zip", root.parent)
    for path in (root.parent, archive):
        assert load_stream(preset_at(path), no_progress).fingerprint == stream.fingerprint


def test_it_trains_and_tuning_never_sees_val(root):
    summary = birt_engine.train(preset_at(root, validation_share=0.25))
    assert (summary.status, summary.preset.data.dataset) == ("finished", "tiny-imagenet")
    assert "not the whole of Tiny ImageNet" in summary.warnings[0]
    stream = load_stream(summary.preset, no_progress)
    assert not any("val_" in file for file in [*stream.train.files, *stream.evaluation.files])


@pytest.mark.parametrize(
    ("removed", "expected"),
    [
        ("wnids.txt", "must hold wnids.txt"),
        ("val/images/val_3.JPEG", "lacks val_3.JPEG"),
        ("train/n02", "train/n02/images has no"),
    ],
)
def test_an_incomplete_copy_is_refused(root, tmp_path, removed, expected):
    (root / removed).rename(tmp_path / "removed")
    with pytest.raises(birt_engine.InputError, match=expected):
        plan_run(preset_at(root))


def test_it_is_never_downloaded():
    with pytest.raises(birt_engine.InputError, match=r"data\.path: must be set"):
        preset_at(None)
