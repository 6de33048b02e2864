import unicodedata

import pytest

from birt_engine import InputError
from birt_engine.config.schema.data import Data
from birt_engine.data.layouts.survey import survey_path
from tests.data.drawing import ABC, counts, each, faults, lay, offered, survey, touch

BOTH = {"train": each(3), "test": each(2)}


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train/{}", "test/{}"),
        ("trainset/{}", "testset/{}"),
        ("TrainImages/{}", "TestImages/{}"),
        ("train2017/{}", "val2017/{}"),
        ("train/{}", "eval/{}"),
        ("animals/v2/train/{}", "animals/v2/test/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("train/images/{}", "test/{}"),
        ("train/{}/images", "test/{}"),
        ("train/{0}/{0}", "test/{0}/{0}"),
        ("{}/train", "{}/test"),
        ("animals/{}/Training", "animals/{}/Testing"),
        ("{}", "{}/test"),
        ("{}", "test/{}"),
        ("learn/{}", "test/{}"),
    ],
)
def test_splits_are_found_wherever_they_lie(tmp_path, train, test):
    lay(tmp_path, train, 3)
    lay(tmp_path, test, 2)
    found = survey(tmp_path)
    assert (counts(found), found.cautions) == (BOTH, [])


@pytest.mark.parametrize("names", [("train", "car"), ("bullet_train", "test_tube", "car")])
def test_a_class_may_be_named_like_a_split(tmp_path, names):
    lay(tmp_path / "alone", "{}", 3, names)
    lay(tmp_path / "split", "train/{}", 3, names)
    lay(tmp_path / "split", "test/{}", 2, names)
    assert counts(survey(tmp_path / "alone")) == {"train": each(3, names)}
    assert counts(survey(tmp_path / "split")) == {"train": each(3, names), "test": each(2, names)}


def test_splits_of_unknown_names_are_offered_and_then_read(tmp_path):
    lay(tmp_path, "sets/monday/{}", 3)
    lay(tmp_path, "sets/friday/{}", 2)
    assert {"train": "monday", "test": "friday"} in offered(survey(tmp_path))
    for keys in ({"train": "monday", "test": "friday"}, {"test": "sets/friday/"}):
        found = survey(tmp_path, **keys)
        assert (counts(found), found.cautions) == (BOTH, [])
    assert "data.test is sunday" in faults(survey(tmp_path, train="monday", test="sunday"))
    assert "different splits" in faults(survey(tmp_path, train="monday", test="monday"))


def test_a_folder_of_the_same_classes_beside_train_may_be_the_test(tmp_path):
    lay(tmp_path, "train/{}", 3)
    lay(tmp_path, "exam/{}", 2)
    assert offered(survey(tmp_path)) == [{"test": "none"}, {"test": "exam"}, {"train": "."}]
    assert counts(survey(tmp_path, test="exam")) == BOTH


def test_a_group_of_classes_named_train_is_a_doubt(tmp_path):
    lay(tmp_path, "train/{}", classes=["steam", "diesel"])
    lay(tmp_path, "car/{}", classes=["van"])
    assert {"train": "."} in offered(survey(tmp_path))
    assert survey(tmp_path, train=".", classes="leaf").class_names == ["diesel", "steam", "van"]


def test_rival_test_splits_are_a_doubt(tmp_path):
    for split, count in (("train", 3), ("test", 2), ("test_hard", 1)):
        lay(tmp_path, split + "/{}", count)
    assert offered(survey(tmp_path)) == [{"test": "test"}, {"test": "test_hard"}]
    assert counts(survey(tmp_path, test="test_hard"))["test"] == each(1)


@pytest.mark.parametrize("place", ["test", "test/test", "test/images", "test/unknown"])
def test_unlabelled_test_images_are_left_out_and_val_serves(tmp_path, place):
    lay(tmp_path, "train/{}", 3)
    lay(tmp_path, "val/{}", 2)
    lay(tmp_path, place)
    found = survey(tmp_path)
    assert counts(found) == BOTH
    assert "6 images of test, which have no class" in found.warnings[0]


def test_nested_classes_are_read_at_the_chosen_depth(tmp_path):
    lay(tmp_path, "fruit/apple/{}", classes=["gala", "fuji"])
    lay(tmp_path, "fruit/{}", classes=["kiwi"])
    lay(tmp_path, "greens/{}", classes=["leek"])
    unset = survey(tmp_path)
    assert unset.class_names == ["fruit", "greens"]
    assert offered(unset) == [{"classes": "top"}, {"classes": "leaf"}, {"classes": 2}]
    assert "data.classes=leaf" in unset.cautions[0]
    for level, names in {
        "top": ["fruit", "greens"],
        2: ["apple", "kiwi", "leek"],
        "leaf": ["fuji", "gala", "kiwi", "leek"],
        "path": ["fruit/apple/fuji", "fruit/apple/gala", "fruit/kiwi", "greens/leek"],
    }.items():
        found = survey(tmp_path, classes=level)
        assert (found.class_names, found.cautions) == (names, [])


def test_leaves_of_one_name_are_not_merged_in_silence(tmp_path):
    lay(tmp_path, "fruit/{}", classes=["kiwi", "other"])
    lay(tmp_path, "greens/{}", classes=["leek", "other"])
    assert offered(survey(tmp_path, classes="leaf")) == [{"classes": 2}, {"classes": "path"}]


@pytest.mark.parametrize(
    ("pattern", "level"),
    [("{split}/{domain}/{{}}", 1), ("{domain}/{split}/{{}}", 1), ("{split}/{{}}/{domain}", 2)],
)
def test_domains_are_offered_and_then_read(tmp_path, pattern, level):
    for domain in ("photo", "sketch"):
        lay(tmp_path, pattern.format(split="train", domain=domain), 3)
        lay(tmp_path, pattern.format(split="test", domain=domain), 2)
    assert {"scenario": "domains"} in offered(survey(tmp_path))
    found = survey(tmp_path, scenario="domains", domain_level=level)
    assert (counts(found), found.cautions) == ({"train": each(6), "test": each(4)}, [])
    assert all(f"/{row.domain}/" in row.file for row in found.rows)


def test_domains_need_their_folders(tmp_path):
    lay(tmp_path, "{}")
    assert "DOMAIN/CLASS" in faults(survey(tmp_path, scenario="domains"))


def test_classes_in_file_names_are_offered_and_then_read(tmp_path):
    touch(tmp_path, "cat.0.jpg", "cat.1.jpg", "great_dane_1.jpg", "great_dane (2).jpg")
    assert "at least 2 classes" in faults(survey(tmp_path))
    assert {"classes": "filename"} in offered(survey(tmp_path))
    assert counts(survey(tmp_path, classes="filename")) == {"train": {"cat": 2, "great_dane": 2}}


def test_flat_splits_are_no_classes(tmp_path):
    touch(tmp_path, "train/1.png", "train/2.png", "test/1.png")
    assert "at least 2 classes" in faults(survey(tmp_path))


def test_a_flat_folder_named_test_among_classes_is_a_doubt(tmp_path):
    lay(tmp_path, "{}", classes=[*ABC, "test"])
    assert offered(survey(tmp_path)) == [{"train": "."}, {"test": "test"}]
    assert counts(survey(tmp_path, test="test")) == {"train": each(2)}


def test_numbered_classes_sort_as_numbers(tmp_path):
    lay(tmp_path, "{}", classes=["10", "2", "1", "Zebra", "ant", "c10", "c9"])
    assert survey(tmp_path).class_names == ["1", "2", "10", "Zebra", "ant", "c9", "c10"]


def test_names_in_either_unicode_form_are_one_class(tmp_path):
    names = ["café", "thé"]
    lay(tmp_path, "train/{}", 3, names)
    lay(tmp_path, "test/{}", 2, [unicodedata.normalize("NFD", name) for name in names])
    assert counts(survey(tmp_path)) == {"train": each(3, names), "test": each(2, names)}


@pytest.mark.parametrize(("pattern", "link"), [("{}", "dog"), ("train/{}", "test")])
def test_a_link_to_nothing_is_refused(tmp_path, pattern, link):
    lay(tmp_path, pattern)
    (tmp_path / link).symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match=f"{link} is a link to nothing"):
        survey(tmp_path).refuse()


def test_whatever_is_not_read_is_accounted_for(tmp_path):
    lay(tmp_path, "set/{}")
    touch(tmp_path, "set/ant/a.CR2", "set/ant/notes.md", "set/loose.png", "cover.png")
    found = survey(tmp_path)
    assert counts(found) == {"train": each(2)}
    assert len(found.skipped) == 4
    for name in ("a.CR2", "loose.png", "the top folder"):
        assert name in " ".join(found.warnings)


@pytest.mark.parametrize(
    ("files", "root"),
    [
        (["kiwi/1.png", "kiwi/2.png"], "."),
        (["kiwi/1.png", "kiwi/2.png"], "kiwi"),
        (["kiwi/train/1.png", "kiwi/test/1.png"], "kiwi"),
        (["kiwi/train/1.png", "kiwi/test/1.png"], "."),
        (["train/kiwi/1.png", "test/kiwi/1.png"], "."),
        (["fruit/kiwi/1.png", "fruit/kiwi/2.png"], "."),
    ],
)
def test_a_single_class_is_named_for_its_folder(tmp_path, files, root):
    touch(tmp_path, *files)
    found = survey(tmp_path / root)
    assert (found.class_names, len(found.rows), found.faults) == (["kiwi"], 2, [])


def test_progress_may_cancel(tmp_path):
    def cancel(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        survey_path(tmp_path, Data(), cancel)


def test_the_folder_that_holds_the_images_is_never_offered_for_leaving_out(tmp_path):
    touch(tmp_path, *(f"IMAGES/{name}_{n}.jpg" for name in ABC for n in range(4)), "code/a.py")
    touch(tmp_path, *(f"Validation_Images/{name}_9.jpg" for name in ABC))
    assert {"classes": "filename"} in offered(survey(tmp_path))
    assert "IMAGES/" not in str(survey(tmp_path).cautions)
    assert counts(survey(tmp_path, classes="filename")) == {"train": each(4), "test": each(1)}
