"""Related images: how they are found, and that no split parts them."""

from collections import defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps

import birt_engine
from birt_engine.config.schema.data import Data
from birt_engine.data.images.copies import find_copies, signatures_of
from birt_engine.data.layouts.groups import join_groups
from birt_engine.data.layouts.survey import survey_path
from birt_engine.data.layouts.table import Row, Survey
from birt_engine.data.tasks.curriculum import arrange
from birt_engine.data.tasks.hold_out import split_rows
from birt_engine.models.folds import NO_FOLD, folds_of
from tests.data.drawing import draw, faults, noise, survey, touch
from tests.data.layouts import save
from tests.data.test_streams import load, preset_for, warned


def grouped(rows):
    """The names of the files in each group of several."""
    members = defaultdict(set)
    for row in rows:
        members[row.group].add(row.file.rpartition("/")[2])
    return sorted((own for group, own in members.items() if group and len(own) > 1), key=min)


def groups_at(root, **keys):
    join_groups(found := survey(root, **keys), Data(**keys))
    return grouped(found.rows)


def photo(seed):
    return noise(seed, (9, 9)).resize((96, 96), Image.Resampling.BICUBIC)


@pytest.mark.parametrize(
    "copy",
    [
        "IMG_7_jpg.rf.0a1b2c3d.jpg",
        "ant_original_IMG_7.jpg_123e4567-e89b-12d3-a456-426614174000.jpg",
        "IMG_7_aug_2.jpg",
        "IMG_7_flip_rot90.png",
        "IMG_7_new30degFlipLR.JPG",
        "IMG_7 - Copy (2).jpg",
        "aug_3_IMG_7.jpg",
        "flipped_IMG_7.jpg",
    ],
)
def test_a_copy_is_known_by_the_name_that_a_tool_gave_it(tmp_path, copy):
    others = ["ant/IMG_70.jpg", "ant/IMG_7_2.jpg", "ant/ant_aug_1.jpg", "ant/ant_aug_2.jpg"]
    touch(tmp_path, "ant/IMG_7.jpg", f"ant/{copy}", "bee/IMG_7.jpg", *others)
    assert groups_at(tmp_path) == [{"IMG_7.jpg", copy}]
    assert groups_at(tmp_path, group="none") == []


@pytest.mark.parametrize("place", ["images", "{}"])
@pytest.mark.parametrize(
    ("heading", "keys"), [("patient_id", {}), ("Lesion No", {}), ("visit", {"group": "Visit"})]
)
def test_a_column_gives_groups_whatever_gives_the_classes(tmp_path, place, heading, keys):
    rows = [
        (f"{n}.jpg", ["P1", "P1", "P2", "P2", "P2", "nan", "nan"][n], "ab"[n % 2]) for n in range(7)
    ]
    touch(tmp_path, *(f"{place.format(name)}/{file}" for file, _, name in rows))
    save(tmp_path / "labels.csv", "\n".join([f"file,{heading},kind", *map(",".join, rows)]))
    assert groups_at(tmp_path, **keys) == [{"0.jpg", "1.jpg"}, {"2.jpg", "3.jpg", "4.jpg"}]
    assert (survey(tmp_path, **keys).class_names, survey(tmp_path, **keys).cautions) == (
        ["a", "b"],
        [],
    )


@pytest.mark.parametrize(
    ("heading", "values", "groups"), [("Subject", 6, 6), ("group", 2, 0), ("age_group", 6, 0)]
)
def test_a_column_that_may_be_an_attribute_needs_many_values(tmp_path, heading, values, groups):
    touch(tmp_path, *(f"{n}.jpg" for n in range(12)))
    rows = (f"{n}.jpg,s{n % values},{'ab'[n % 2]}" for n in range(12))
    save(tmp_path / "labels.csv", "\n".join([f"file,{heading},label", *rows]))
    assert len(groups_at(tmp_path)) == groups


def test_a_heading_like_a_groups_may_still_give_the_classes(tmp_path):
    touch(tmp_path, *(f"{n}.jpg" for n in range(12)))
    rows = (f"{n}.jpg,kind {n % 6},{n % 4}" for n in range(12))
    save(tmp_path / "labels.csv", "\n".join(["file,lesion,age", *rows]))
    assert (len(survey(tmp_path).class_names), groups_at(tmp_path)) == (6, [])


def test_a_class_of_numbered_crops_is_not_one_group(tmp_path):
    touch(tmp_path, *(f"{name}/cell_crop_{n}.png" for name in "ab" for n in range(20)))
    assert groups_at(tmp_path) == []


def test_subjects_that_are_the_classes_are_no_groups(tmp_path):
    touch(tmp_path, *(f"subject{n % 2}/{n}.jpg" for n in range(6)))
    assert groups_at(tmp_path) == []


def test_names_give_groups_by_a_word_or_by_a_pattern(tmp_path):
    touch(tmp_path, "a/patient01_x.jpg", "a/patient02_x.jpg", "b/Patient1_y.jpg", "b/z.jpg")
    assert groups_at(tmp_path) == [{"patient01_x.jpg", "Patient1_y.jpg"}]
    assert groups_at(tmp_path, group=r"_(\w)\.") == [{"patient01_x.jpg", "patient02_x.jpg"}]
    assert "1 image, which stay ungrouped: b/z.jpg" in survey(tmp_path, group="_.").warnings[0]
    assert "regular expression" in faults(survey(tmp_path, group="*_"))


def test_flipped_turned_and_altered_copies_are_held_out_together(tmp_path):
    changes = [
        ImageOps.mirror,
        lambda p: p.rotate(90),
        lambda p: p.rotate(-20),
        lambda p: p.reduce(2),
    ]
    changes += [lambda p: ImageEnhance.Brightness(p).enhance(0.7), lambda p: p]
    for name in ("ant", "bee"):
        (tmp_path / name).mkdir()
        for n in range(30):
            changes[n // 5](photo((name, n % 5))).save(tmp_path / name / f"{n}.jpg")
    stream = load(tmp_path, image_size=32)
    assert (len(stream.train), len(stream.evaluation)) == (48, 12)
    for name in ("ant", "bee"):
        held = [int(f.split("/")[-1][:-4]) for f in stream.evaluation.files if f"/{name}/" in f]
        assert len({n % 5 for n in held}) == 1
    assert "60 related images form 10 groups" in stream.notes[0]


def test_pictures_that_only_look_alike_are_no_copies(tmp_path):
    """As from a fixed camera."""
    for name in ("ant", "bee"):
        (tmp_path / name).mkdir()
        for n in range(10):
            Image.blend(photo(name), photo((name, n)), 0.1).save(tmp_path / name / f"{n}.png")
    assert not any(load(tmp_path, image_size=32).train.groups)


def test_copies_are_found_among_many():
    pictures = np.stack([np.asarray(photo(n).convert("L").reduce(3)) for n in range(1000)])
    copies = np.rot90(pictures[:100], axes=(1, 2))
    pairs = find_copies(signatures_of(np.concatenate([pictures, copies]).reshape(1100, -1)))
    assert {tuple(sorted(pair)) for pair in pairs} == {(n, 1000 + n) for n in range(100)}


def test_a_split_that_parts_a_group_is_scored_without_it(tmp_path):
    draw(root := tmp_path / "set", "train/{}")
    draw(root, "test/{}", 2)
    noise("other").save(root / "test/ant/4_flip.png")
    assert warned(load(root), "1 of 7 test images are in one group", "4_flip.png = train/ant/4.png")
    run = birt_engine.open_run(birt_engine.train(preset_for(root)).id)
    assert sum(run.history().prepared.evaluation_counts) == 6


TABLES = st.lists(st.tuples(st.integers(0, 2), st.none() | st.sampled_from("pqrstu")), min_size=1)


@given(TABLES, st.sampled_from([0.0, 0.3]))
def test_no_group_is_held_out_in_part_and_every_class_is_trained_on(table, share):
    rows = [Row(f"{n}.png", str(c), "train", None, group) for n, (c, group) in enumerate(table)]
    names = sorted({row.class_name for row in rows})
    data = Data(dataset="folder", tasks=1, validation_share=share)
    curriculum, train, held = split_rows(
        Survey("", "", rows, names), data, lambda c: arrange(c, data)
    )
    assert not {row.group for row in train} & {row.group for row in held} - {None}
    assert {row.class_name for row in train} == set(names)
    assert (sum(curriculum.train_counts), sum(curriculum.evaluation_counts)) == (
        len(train),
        len(held),
    )
    assert share or sorted(train + held) == sorted(rows)


@given(TABLES)
def test_no_group_is_in_two_folds_and_no_fold_has_a_whole_class(table):
    labels, groups = torch.tensor([c for c, _ in table]), [group for _, group in table]
    folds = folds_of(torch.eye(len(table)), labels, groups)
    pairs = {(group, fold) for group, fold in zip(groups, folds.tolist(), strict=True) if group}
    assert len(pairs) == len(set(groups) - {None})
    for label in labels.unique():
        own = set(folds[labels == label].tolist())
        assert len(own) > 1 or own == {NO_FOLD}


def test_a_subject_has_one_group_in_every_lesson_and_a_file_of_its_own_may_say_so(tmp_path):
    def groups_of(root, patients, **options):
        touch(root, *(f"{n}.jpg" for n in range(len(patients))))
        save(root / "labels.csv", "\n".join(f"{n}.jpg,{'ab'[n % 2]}" for n in range(len(patients))))
        rows = (f"{n}.jpg,{patient}" for n, patient in enumerate(patients))
        save(root / "people.csv", "\n".join(["file,patient_id", *rows]))
        join_groups(found := survey_path(root, Data(), **options), Data())
        return [row.group for row in found.rows]

    first = groups_of(tmp_path / "first", "pqrs")
    assert len(set(first) - {None}) == 4
    assert groups_of(tmp_path / "lesson", "sp", known_classes=["a", "b"]) == [first[3], first[0]]
