import pytest

from tests.data.drawing import ABC, counts, each, faults, lay, offered, survey, touch

IMAGES = {f"{number}.png": name for number, name in enumerate(ABC * 2, 101)}


def write(path, line, heading=None, images=IMAGES, **options):
    lines = [line.format(file=file, stem=file[:-4], name=name) for file, name in images.items()]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([heading, *lines] if heading else lines) + "\n", **options)


def table(found):
    assert not faults(found)
    return {row.file.rpartition("/")[2]: row.class_name for row in found.rows}


@pytest.fixture
def root(tmp_path):
    touch(tmp_path / "set/images", *IMAGES)
    return tmp_path / "set"


@pytest.mark.parametrize(
    ("file", "heading", "line"),
    [
        ("labels.csv", "file,label", "{file},{name}"),
        ("labels.csv", None, "{file},{name}"),
        ("labels.csv", "species,id", "{name},{stem}"),
        ("labels.csv", "Foto,Tier", '"./images/{file}", "{name}"'),
        (
            "labels.csv",
            "\ufeffExport of 3 May;;\r\n;;\r\nBild;Art;\r",
            "images\\{file};{name};\r\n;;\r",
        ),
        ("labels.csv", "Made by;Us\nfile;label", "C:\\Users\\me\\set\\images\\{file};{name}"),
        ("labels.csv", "image,width,class,note", "{file},32,{name},of {stem}"),
        ("labels.tsv", "image\tlabel", "{stem}.JPG\t{name}"),
        ("meta/list.txt", None, "images/{file}   {name}"),
        ("images/labels.txt", None, "{stem} {name}"),
    ],
)
def test_any_way_of_saving_gives_the_same_table(root, file, heading, line):
    write(root / file, line, heading)
    for found in (survey(root), survey(root, labels=file)):
        assert (table(found), found.cautions) == (IMAGES, [])


def test_an_encoding_that_cannot_be_told_is_named_as_the_cause(root):
    write(root / "labels.csv", "{file},{name}é", encoding="utf-16-le")  # with no byte-order mark
    assert "not UTF-8" in faults(survey(root, labels="labels.csv"))
    assert "not UTF-8" in survey(root).warnings[0]


def test_a_file_that_cannot_serve_says_why(root):
    write(root / "labels.csv", "other/x{file},{name}")
    touch(root, "labels.xlsx")
    assert "names none of the images" in faults(survey(root, labels="labels.csv"))
    assert "No such file" in faults(survey(root, labels="absent.csv"))
    assert "labels.csv gives no labels" in survey(root).warnings[0]
    assert "labels.xlsx gives no labels" in survey(root).warnings[1]


def test_names_with_spaces_stay_whole_in_a_list(tmp_path):
    images = {"my dog 1.png": "great dane", "my dog 2.png": "great dane", "3.png": "pug"}
    touch(tmp_path, *images)
    write(tmp_path / "list.txt", "{file} {name}", images=images)
    assert table(survey(tmp_path)) == images


def test_row_numbers_are_not_taken_for_the_images(tmp_path):
    touch(tmp_path, "0.png", "1.png", "2.png")
    (tmp_path / "labels.csv").write_text(",id,label\n0,2,ant\n1,0,bee\n2,1,bee\n")
    assert table(survey(tmp_path)) == {"0.png": "bee", "1.png": "bee", "2.png": "ant"}


def test_one_column_for_each_class(root):
    rows = [",".join([f, *(str(int(n == name)) for n in ABC)]) for f, name in IMAGES.items()]
    (root / "truth.csv").write_text("\n".join(["image,ant,bee,cow", *rows]))
    assert table(survey(root)) == IMAGES


def test_rival_columns_are_a_doubt_and_a_number_for_each_name_is_none(root):
    rows = [f"{f},{ABC.index(n)},{n},{'ab'[f > '103']}" for f, n in IMAGES.items()]
    (root / "labels.csv").write_text("\n".join(["file,code,animal,site", *rows]))
    assert offered(survey(root)) == [{"label_column": "animal"}, {"label_column": "site"}]
    assert survey(root, label_column="Site").class_names == ["a", "b"]
    assert survey(root, label_column=2).class_names == ["0", "1", "2"]
    assert "has no column kind" in faults(survey(root, labels="labels.csv", label_column="kind"))
    by_site = survey(root, scenario="domains")
    assert (table(by_site), {row.domain for row in by_site.rows}) == (IMAGES, {"a", "b"})


@pytest.mark.parametrize(
    ("heading", "values"), [("fold", ("Train", "test")), ("is_valid", ("False", "True"))]
)
def test_a_column_gives_the_splits(root, heading, values):
    rows = [f"{file},{values[file > '104']},{name}" for file, name in IMAGES.items()]
    (root / "labels.csv").write_text("\n".join([f"file,{heading},animal", *rows]))
    assert counts(survey(root)) == {"train": each(1), "test": each(1)}


def test_a_list_for_each_split(root):
    items = list(IMAGES.items())
    for names, keys in (
        (("train.txt", "val.txt"), [{}, {"labels": "train.txt"}]),
        (("a.txt", "b.txt"), [{"train": "a.txt", "test": "b.txt"}]),
    ):
        write(root / names[0], "{file} {name}", images=dict(items[:3]))
        write(root / names[1], "{file} {name}", images=dict(items[3:]))
        for each_keys in keys:
            assert counts(survey(root, **each_keys)) == {"train": each(1), "test": each(1)}


def test_lists_that_only_split_class_folders_are_offered(tmp_path):
    lay(tmp_path, "images/{}", 3)
    for split, numbers in (("train", (0, 1)), ("test", (2,))):
        touch(tmp_path, path := f"meta/{split}.txt")
        (tmp_path / path).write_text("".join(f"{c}/{c}{n}\n" for c in ABC for n in numbers))
    assert offered(survey(tmp_path)) == [{"labels": "none"}, {"labels": "meta/train.txt"}]
    assert counts(survey(tmp_path, labels="meta/train.txt")) == {"train": each(2), "test": each(1)}


def test_one_file_gives_the_classes_and_lists_give_the_splits(root):
    write(root / "labels.csv", "{file},{name}")
    (root / "train.txt").write_text("101\n102\n103\n")
    (root / "test.txt").write_text("104\n105\n106\n")
    assert counts(survey(root)) == {"train": each(1), "test": each(1)}
    (root / "test.txt").write_text("103\n104\n")
    assert "disagree on images/103.png" in faults(survey(root))


def test_a_pattern_joins_the_lists_of_several_domains(tmp_path):
    for domain in ("photo", "sketch"):
        lay(tmp_path, domain + "/images/{}")
        for number, split in enumerate(("train", "test")):
            lines = [f"{domain}/images/{name}/{name}{number}.png" for name in ABC]
            (tmp_path / f"{domain}_{split}.txt").write_text("\n".join(lines))
    found = survey(tmp_path, scenario="domains", labels="*_train.txt")
    assert (counts(found), found.cautions) == ({"train": each(2), "test": each(2)}, [])


def test_a_split_file_that_cannot_be_read_is_warned_of(tmp_path):
    lay(tmp_path, "images/{}")
    (tmp_path / "train_test_split.txt").write_text("1 0\n2 1\n")
    assert "train_test_split.txt gives no labels or splits" in survey(tmp_path).warnings[0]


def test_a_competitions_test_images_stay_unlabelled(tmp_path):
    touch(tmp_path / "train", *IMAGES)
    touch(tmp_path / "test", *IMAGES)
    write(tmp_path / "labels.csv", "{stem},{name}", "id,label")
    write(tmp_path / "sample_submission.csv", "test/{stem},ant", "id,label")
    found = survey(tmp_path)
    assert counts(found) == {"train": each(2)}
    assert all("/train/" in row.file for row in found.rows)


def test_a_file_labels_the_split_that_has_no_class_folders(tmp_path):
    lay(tmp_path, "train/{}/images", 3)
    touch(tmp_path / "val/images", *IMAGES)
    write(tmp_path / "val/val_annotations.txt", "{file}\t{name}\t0\t{stem}\t31")
    found = survey(tmp_path)
    assert (counts(found), found.cautions) == ({"train": each(3), "test": each(2)}, [])


def test_folders_that_a_label_file_contradicts_are_a_doubt(tmp_path):
    touch(tmp_path, *(f"{'large' if file > '104' else 'small'}/{file}" for file in IMAGES))
    write(tmp_path / "labels.csv", "{file},{name}")
    assert offered(survey(tmp_path)) == [{"labels": "none"}, {"labels": "labels.csv"}]
    assert table(survey(tmp_path, labels="labels.csv")) == IMAGES


def test_rival_files_are_refused_and_rival_rows_left_out(root):
    write(root / "new.csv", "{file},{name}")
    write(root / "old.csv", "{file},{name}", "101.png,cow")
    assert "data.labels must say" in faults(survey(root))
    assert offered(survey(root)) == [{"labels": "new.csv"}, {"labels": "old.csv"}]
    assert "101.png (cow + ant)" in survey(root, labels="old.csv").warnings[0]


def test_rows_without_images_and_images_without_rows_are_warned_of(root):
    write(root / "labels.csv", "{file},{name}", "file,label\ngone.png,ant")
    touch(root, "images/new.png")
    found = survey(root)
    assert table(found) == IMAGES
    assert "gone.png" in found.warnings[0]
    assert "new.png" in found.warnings[1]


@pytest.mark.parametrize("typed", ["ANT", "ant.", "ａｎｔ", " Ant "])
def test_a_label_that_was_typed_another_way_joins_its_class(root, typed):
    touch(root, "images/100.png")
    write(root / "labels.csv", "{file},{name}", images={"100.png": typed} | IMAGES)
    assert table(found := survey(root)) == IMAGES | {"100.png": "ant"}
    assert f"{typed.strip()} = ant" in found.warnings[0]


def test_patients_are_the_classes_only_with_a_warning(root):
    write(root / "labels.csv", "{file},{name},", "file,patient_id,label")
    assert offered(survey(root)) == [{"label_column": "patient_id"}, {"labels": "none"}]
    assert not any(row.group for row in survey(root).rows)
    assert survey(root, label_column="patient_id").cautions == []
