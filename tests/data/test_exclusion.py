"""`data.exclude`, the doubts that offer it, and the inner path of a cloned repository."""

import json
import os
import shlex
import shutil

import pytest

import birt_engine
from birt_engine import InputError
from birt_engine.config.presets.loading import parse_assignments
from birt_engine.config.presets.other_images import for_other_images
from tests.data.drawing import ABC, counts, each, faults, keys_of, lay, offered, survey, touch


def typed_back(doubt):
    """The keys of a doubt's first reading, as a shell and `--set` would take its text."""
    assignments = parse_assignments(shlex.split(str(doubt.options[0]).partition(" for ")[0]))
    return {key.removeprefix("data."): value for key, value in assignments.items()}


@pytest.mark.parametrize(
    ("patterns", "left"),
    [
        ("cow", {"ant": 2, "bee": 2}),
        ("set/cow/*", {"ant": 2, "bee": 2}),
        ("./set/cow/", {"ant": 2, "bee": 2}),
        ("*0.png", each(1)),
        (["**/ant/*0.png", "bee"], {"ant": 1, "cow": 2}),
        (["*0.png", "!cow*"], {"ant": 1, "bee": 1, "cow": 2}),
    ],
)
def test_what_matches_is_left_out_and_accounted_for(tmp_path, patterns, left):
    lay(tmp_path, "set/{}")
    found = survey(tmp_path, exclude=patterns)
    assert (counts(found), found.cautions) == ({"train": left}, [])
    assert len(found.skipped) == 6 - sum(left.values())
    assert "data.exclude leaves out" in found.notes[0]


def test_a_pattern_that_does_nothing_is_named(tmp_path):
    lay(tmp_path, "{}", classes=["1", "2", "#3", "4"])
    assert survey(tmp_path, exclude=["#3", "five"]).warnings == [
        "In data.exclude, nothing matches five."
    ]
    assert survey(tmp_path, exclude=4).class_names == ["1", "2", "#3"]
    assert "data.exclude has a pattern" in faults(survey(tmp_path, exclude="ant\\"))


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{name}/{n}.jpg", "{name}/{n}.png"),
        ("{name}/{n}.tif", "{name}/{n}.png"),
        ("{name}/scan ({n}).png", "{name}/scan ({n})_mask.png"),
        ("{name}/images/{n}.jpg", "{name}/masks/{n}.png"),
        ("images/{name}/{n}.jpg", "ground_truth/{name}/{n}_gt.png"),
    ],
)
def test_masks_are_doubted_and_either_answer_settles_it(tmp_path, photo, mask):
    photos, masks = ({p.format(name=c, n=n) for c in ABC for n in range(4)} for p in (photo, mask))
    touch(tmp_path, *photos, *masks)
    doubt = survey(tmp_path).ambiguities[0]
    assert "12 of 24 images look like masks" in doubt.text
    found = survey(tmp_path, **typed_back(doubt))
    assert (counts(found), found.cautions) == ({"train": each(4)}, [])
    assert {row.file for row in found.rows} == {str(tmp_path / name) for name in photos}
    kept = survey(tmp_path, **keys_of(doubt.options[1]))
    assert len(kept.rows) == 24
    assert "look like masks" not in str(kept.cautions)


def test_a_class_of_people_in_masks_is_no_doubt(tmp_path):
    touch(tmp_path, *(f"{name}/{n}.jpg" for name in ("mask", "no_mask") for n in range(4)))
    assert survey(tmp_path).cautions == []


@pytest.mark.parametrize("name", ["no_class", "Unsorted", "New folder [2]"])
def test_a_folder_like_no_class_is_doubted_in_every_split(tmp_path, name):
    for split in ("train", "test"):
        lay(tmp_path, split + "/{}", classes=[*ABC, "old", name])
    (doubt,) = survey(tmp_path, exclude="old").ambiguities
    found = survey(tmp_path, **typed_back(doubt))
    assert (counts(found), found.cautions) == ({"train": each(2), "test": each(2)}, [])
    kept = survey(tmp_path, **keys_of(doubt.options[1]))
    assert (set(kept.class_names), kept.cautions) == ({*ABC, name}, [])


def test_a_folder_of_unlabelled_images_is_no_class_unless_it_is_kept(tmp_path):
    lay(tmp_path, "{}", classes=[*ABC, "Unlabeled"])
    assert counts(found := survey(tmp_path)) == {"train": each(2)}
    assert "Left out 2 images with no class" in found.warnings[0]
    assert "Unlabeled" in survey(tmp_path, exclude="!Unlabeled/").class_names


def test_a_folder_with_no_image_is_refused_with_the_key(tmp_path):
    lay(tmp_path, "{}")
    touch(tmp_path, "scripts/tools/resize.py")
    assert "class scripts has no training images" in faults(found := survey(tmp_path))
    assert counts(survey(tmp_path, **typed_back(found.ambiguities[0]))) == {"train": each(2)}


def test_a_row_about_an_excluded_image_labels_no_other(tmp_path):
    touch(tmp_path, "1.jpg", "2.jpg", "3.jpg", "1.png", "3.png")
    (tmp_path / "labels.csv").write_text("1.jpg,ant\n2.jpg,bee\n1.png,mask\n3,bee\n")
    found = survey(tmp_path, exclude="*.png")
    assert (counts(found), found.cautions) == ({"train": {"ant": 1, "bee": 2}}, [])


@pytest.mark.parametrize("folder", ["#recycle", "$RECYCLE.BIN/S-1-5", "lost+found"])
def test_a_drives_own_folders_are_skipped(tmp_path, folder):
    lay(tmp_path, "{}", classes=ABC)
    touch(tmp_path, f"{folder}/1.png")
    assert (counts(found := survey(tmp_path)), found.cautions) == ({"train": each(2)}, [])


@pytest.mark.posix
def test_a_named_pipe_is_skipped(tmp_path):
    lay(tmp_path, "{}")
    for name in ("ant/p.png", "labels.csv"):
        os.mkfifo(tmp_path / name)
    assert (counts(found := survey(tmp_path)), len(found.skipped)) == ({"train": each(2)}, 2)


def test_a_lesson_keeps_the_patterns_only_for_the_same_path(tmp_path):
    keys = {"data.dataset": "folder", "data.path": str(tmp_path), "data.exclude": "*.png"}
    preset = birt_engine.load_preset("digits", keys)
    assert for_other_images(preset, tmp_path, {}).data.exclude == ["*.png"]
    assert for_other_images(preset, tmp_path / "new", {}).data.exclude is None


@pytest.mark.parametrize("code", [[], ["repo/tests/test_all.py", "repo/train_log/1.txt"]])
def test_the_folder_that_holds_the_images_is_named(tmp_path, code):
    lay(root := tmp_path / "clone", "repo/set [1]/{}", 5)
    touch(root, "repo/results/plot.png", *code)
    assert offered(survey(root))[0] == {"path": str(root / "repo/set [1]")}
    keys = survey(root).ambiguities[0].options[0].settings
    assert list(birt_engine.survey_data(root, keys, open_images=False).classes) == list(ABC)
    archive = shutil.make_archive(tmp_path / "clone", "zip", root)
    assert counts(survey(typed_back(survey(archive).ambiguities[0])["path"])) == {"train": each(5)}


def test_no_split_is_offered_as_the_inner_path(tmp_path):
    lay(tmp_path, "train/{}", 9)
    lay(tmp_path, "test/{}", 1, ["ant", "eel"])
    assert offered(survey(tmp_path)) == []


def test_a_label_file_as_the_path_names_its_folder(tmp_path):
    touch(tmp_path, "labels.csv")
    with pytest.raises(InputError, match=r"data\.path=\S+ data\.labels=labels\.csv"):
        survey(tmp_path / "labels.csv")


def test_a_refusal_fits_on_a_screen_however_much_is_wrong(tmp_path):
    names = [f"class {n}" for n in range(100)]
    lay(tmp_path, "train/{}", 2, [*names, *(name.upper() for name in names)])
    for name in names:
        touch(tmp_path, f"train/empty {name}/notes.md")
        rows = [{"file": f"train/{name}/{name}{n}.png", "label": ABC[n]} for n in range(2)]
        (tmp_path / "train" / f"{name}.json").write_text(json.dumps(rows))
        (tmp_path / "train" / name / "labels.csv").write_bytes(b"\0")
    found = survey(tmp_path)
    assert max(map(len, found.cautions)) < 600
    with pytest.raises(InputError, match="And 80 more such faults") as refusal:
        found.refuse()
    assert len(refusal.value.message.splitlines()) < 32
