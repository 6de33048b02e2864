"""Label files and archives as labelling tools and spreadsheets write them."""

import json
import sys
import tracemalloc
import zipfile

import pytest

from birt_engine import InputError
from birt_engine.config.schema.data import Data
from birt_engine.data.layouts.image_index import ImageIndex
from birt_engine.data.layouts.names import spelling
from birt_engine.data.layouts.survey import survey_path
from birt_engine.data.layouts.table import Survey
from tests.data.drawing import ABC, counts, each, faults, lay, offered, survey, touch
from tests.data.layouts import LAYOUTS, save
from tests.data.test_label_files import IMAGES, table, write

RECORDS = [{"file_name": file, "width": 8, "label": name} for file, name in IMAGES.items()]
BY_CLASS = {name: [file for file in IMAGES if IMAGES[file] == name] for name in ABC}


@pytest.fixture
def root(tmp_path):
    touch(tmp_path / "set/images", *IMAGES)
    return tmp_path / "set"


def task(number, file, *names):
    """As Label Studio exports one."""
    result = [{"from_name": "choice", "type": "choices", "value": {"choices": list(names)}}]
    return {
        "id": number,
        "is_labeled": True,
        "annotations": [{"was_cancelled": False, "ground_truth": False, "result": result}],
        "data": {"image": f"/data/upload/7/0a1b2c{number:02}-{file}"},
    }


SHAPES = {
    "records": RECORDS,
    "wrapped": {"version": 2, "classes": list(ABC), "data": {"items": RECORDS}},
    "any keys": [{"Foto": {"Pfad": file}, "Tier": [name]} for file, name in IMAGES.items()],
    "pairs": {"labels": list(IMAGES.items())},
    "by image": IMAGES,
    "by stem": {file[:-4]: {"class": name, "ok": True} for file, name in IMAGES.items()},
    "by row number": dict(zip(range(106, 100, -1), RECORDS, strict=True)),
    "by class": BY_CLASS,
    "a record for each class": [{"name": n, "files": files} for n, files in BY_CLASS.items()],
    "columns": {"file": list(IMAGES), "label": list(IMAGES.values())},
    "pandas": {"file": dict(enumerate(IMAGES)), "label": dict(enumerate(IMAGES.values()))},
    "tasks": [task(n, *pair) for n, pair in enumerate(IMAGES.items())],
    "coco": {
        "images": [{"id": n, "file_name": file} for n, file in enumerate(IMAGES)],
        "annotations": [{"id": n, "image_id": n, "category_id": n % 3} for n in range(6)],
        "categories": [{"supercategory": "", "id": n, "name": c} for n, c in enumerate(ABC)],
    },
}


@pytest.mark.parametrize("shape", SHAPES)
def test_any_shape_of_json_gives_the_same_table(root, shape):
    (root / "export.json").write_text(json.dumps(SHAPES[shape], indent=1))
    for found in (survey(root), survey(root, labels="export.json")):
        assert (table(found), found.cautions, found.skipped) == (IMAGES, [], [])


def test_json_groups_give_the_splits(root):
    (root / "all.json").write_text(json.dumps({"train": RECORDS[:3], "test": RECORDS[3:]}))
    assert counts(survey(root)) == {"train": each(1), "test": each(1)}


def test_json_lines_in_each_split_are_read_together(tmp_path):
    for split in ("train", "test"):
        records = [
            r | {"file_name": f"batch{n % 2}/{r['file_name']}"} for n, r in enumerate(RECORDS)
        ]
        touch(tmp_path / split, *(record["file_name"] for record in records))
        (tmp_path / split / "metadata.jsonl").write_text("\n".join(map(json.dumps, records)))
    for found in (survey(tmp_path), survey(tmp_path, labels="*metadata.jsonl")):
        assert (counts(found), found.cautions) == ({"train": each(2), "test": each(2)}, [])


def test_captions_and_sizes_are_no_classes(root):
    records = [{"file": f, "text": f"a photo, {f[:3]}", "width": len(n)} for f, n in IMAGES.items()]
    (root / "images/metadata.jsonl").write_text("\n".join(map(json.dumps, records)))
    found = survey(root / "images")
    assert found.class_names == ["images"]
    assert "data.label_column can name text, width" in found.warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"file": "101.png",\n', "is not valid JSON: .* line 2"),
        ('{"101.png": "ant", "101.png": "bee"}', "'101.png' has two values"),
        ("[" * 100_000, "nested too deeply"),
        ("", "names none of the images"),
    ],
    ids=["cut short", "a key twice", "deep", "empty"],
)
def test_damaged_json_is_refused_with_the_cause(root, text, cause):
    (root / "labels.json").write_text(text)
    with pytest.raises(InputError, match=f"labels.json .*{cause}"):
        survey(root, labels="labels.json").refuse()


def test_an_image_of_two_classes_is_left_out_by_name(root):
    touch(root, "images/both.png")
    rows = [",".join([f, *(str(int(n == name)) for n in ABC)]) for f, name in IMAGES.items()]
    (root / "a.csv").write_text("\n".join(["image,ant,bee,cow", *rows, "both.png,1,1,0"]))
    (root / "a.json").write_text(json.dumps([*SHAPES["tasks"], task(9, "both.png", "ant", "bee")]))
    for name in ("a.csv", "a.json"):
        assert table(found := survey(root, labels=name)) == IMAGES
        assert "both.png (ant + bee)" in found.warnings[0]


def test_flags_beside_a_column_of_classes_are_no_classes(root):
    rows = [f"{f},{name},{int(f < '103')},{int(f > '104')}" for f, name in IMAGES.items()]
    (root / "labels.csv").write_text("\n".join(["file,label,blurred,dark", *rows]))
    assert table(survey(root)) == IMAGES


@pytest.mark.parametrize(
    "path",
    [
        "/data/upload/3/{file}",
        "D:\\shoots\\May\\{file}",
        "s3://bucket/raw/{file}",
        "https://example.org/a%20b/{file}?expires=1.5",
        "/data/local-files/?d=raw%2F{file}",
    ],
)
def test_images_are_found_by_the_end_of_their_path(root, path):
    rows = [
        f"{207 - int(f[:3])},{'ab'[f > '103']},{n},{path.format(file=f)}" for f, n in IMAGES.items()
    ]
    (root / "export.csv").write_text("\n".join(["id,annotator,choice,image", *rows]))
    assert (table(found := survey(root)), found.cautions) == (IMAGES, [])


def test_the_row_of_a_missing_image_labels_no_namesake(tmp_path):
    touch(tmp_path / "train/may", *IMAGES, "107.png")
    write(tmp_path / "labels.csv", "may/{file},{name}", "file,label\njune/107.png,ant")
    write(tmp_path / "more.csv", "/srv/test/{file},eel")
    assert table(found := survey(tmp_path)) == IMAGES
    assert "june/107.png" in found.warnings[0]


def test_a_label_files_own_folder_is_known_with_either_slash():
    images = ["C:\\set\\train\\1.png", "C:\\set\\test\\1.png"]
    index = ImageIndex([], Survey("C:\\set", "C:\\set"))
    assert index.likeliest(images, "C:\\set\\test\\labels.csv", "train") == images[1:]


@pytest.mark.parametrize("spelt", ["{}", "{}.0", "{:03}", "{:.3e}"])
def test_one_number_in_two_spellings_is_one_class(tmp_path, spelt):
    lay(tmp_path, "train/{}", 3, names := ["00", "01", "10"])
    touch(tmp_path / "test", *IMAGES)
    labels = {file: spelt.format(int(names[ABC.index(name)])) for file, name in IMAGES.items()}
    write(tmp_path / "test/truth.csv", "{file};{name}", "Filename;ClassId", labels)
    found = survey(tmp_path)
    assert (counts(found), found.cautions) == (
        {"train": each(3, names), "test": each(2, names)},
        [],
    )


def test_two_spellings_in_training_are_warned_of_and_decimals_stay_apart(tmp_path):
    lay(tmp_path, "{}", classes=["01", "1", "1.1", "1.10"])
    assert counts(found := survey(tmp_path)) == {"train": {"01": 4, "1.1": 2, "1.10": 2}}
    assert "01 = 1" in found.warnings[0]


def test_spelling_tells_which_names_look_alike():
    for one, other in (("01", "1"), ("2.0", "2"), ("Class_01", "class 1"), ("00", "0")):
        assert spelling(one) == spelling(other)
    for one, other in (("10", "1"), ("101", "11"), ("1.05", "1.5"), ("-1", "1")):
        assert spelling(one) != spelling(other)


def test_a_file_beside_each_image_gives_its_class(root):
    for file, name in IMAGES.items():
        (root / "images" / file).with_suffix(".txt").write_text(name + "\n")
        (root / "images" / file).with_suffix(".json").write_text(json.dumps({"label": name}))
    assert "data.labels='*.json'" in survey(root).warnings[0]
    for pattern in ("*.txt", "*.json"):
        assert table(survey(root, labels=pattern)) == IMAGES
    for path in root.glob("images/*.txt"):
        path.rename(path.with_suffix(".cls"))
    assert (table(found := survey(root)), found.cautions) == (IMAGES, [])


def test_a_project_file_is_a_zip_whose_names_hold_the_classes(tmp_path):
    names = ["Class 1", "Class 2", "dog"]
    with zipfile.ZipFile(tmp_path / "project.tm", "w") as archive:
        for entry in ("manifest.json", *(f"{name}-!-{n}.jpg" for name in names for n in range(2))):
            archive.writestr(entry, "")
    assert counts(survey(tmp_path / "project.tm")) == {"train": each(2, names)}


def test_lists_that_split_the_only_split_folder_are_offered(tmp_path):
    lay(tmp_path, "train/{}", 3)
    for split, numbers in (("train", (0, 1)), ("test", (2,))):
        lines = [f"./train/{name}/{name}{n}.png" for name in ABC for n in numbers]
        (tmp_path / f"auto_{split}.txt").write_text("\n".join(lines))
    assert offered(survey(tmp_path)) == [{"labels": "none"}, {"labels": "auto_train.txt"}]
    assert counts(survey(tmp_path, labels="auto_train.txt")) == {"train": each(2), "test": each(1)}


def test_boxes_are_not_offered_as_classes(tmp_path):
    lay(tmp_path, "train/{}/images", 4)
    for name in ABC:
        rows = [f"{name}{n}.png\t{n % 2}\t{n % 3}\t{60 + n // 2}\t63" for n in range(4)]
        (tmp_path / "train" / name / "boxes.txt").write_text("\n".join(rows))
    touch(tmp_path / "val/images", *IMAGES)
    rows = [
        f"{f}\t{c}\t{n % 2}\t{n % 4}\t{n // 2}\t{n // 3}" for n, (f, c) in enumerate(IMAGES.items())
    ]
    (tmp_path / "val/annotations.txt").write_text("\n".join(rows))
    found = survey(tmp_path)
    assert (counts(found), found.cautions) == ({"train": each(4), "test": each(2)}, [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_label_file_is_read_in_its_encoding(root, encoding):
    write(root / "labels.csv", "{file};{name} µm²", encoding=encoding)
    assert table(found := survey(root)) == {file: f"{name} µm²" for file, name in IMAGES.items()}
    assert ["read as windows-1252" in text for text in found.cautions] == [True] * (
        encoding == "cp1252"
    )


def test_one_endless_row_does_not_widen_the_others(root):
    rows = [f"{file},{name}" for file, name in IMAGES.items()] * 500
    (root / "labels.csv").write_text("\n".join([rows[0] + "," * 30_000, *rows]))
    tracemalloc.start()
    found, (_, peak) = survey(root), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (table(found), peak < 30_000_000) == (IMAGES, True)


@pytest.mark.parametrize(
    "mark", ["NaN", "#N/A", "#DIV/0!", "Unlabeled", "-1", "-1.0", "inf", "<NA>"]
)
def test_a_mark_for_a_missing_label_is_no_class(root, mark):
    touch(root, "images/new.png")
    write(root / "labels.csv", "{file},{name}", images=IMAGES | {"new.png": mark})
    assert table(found := survey(root)) == IMAGES
    assert f"taken to mean no class: {mark}" in found.warnings[0]


@pytest.mark.parametrize(("heading", "end"), [("file,width", ""), ("file,batch,label", ",")])
def test_a_column_that_is_unlike_a_class_is_a_doubt(root, heading, end):
    write(
        root / "labels.csv", "{file},{name}" + end, heading, {f: 64 + (f > "103") for f in IMAGES}
    )
    assert offered(survey(root)) == [{"label_column": heading.split(",")[1]}, {"labels": "none"}]


def test_a_quoted_cell_keeps_its_line_break(root):
    write(root / "labels.csv", '{file},"big\r\n{name}"')
    assert table(survey(root)) == {file: f"big\n{name}" for file, name in IMAGES.items()}


def export(kind, root, more=()):
    LAYOUTS[kind](root, [*((file, b"", name) for file, name in IMAGES.items()), *more])


@pytest.mark.parametrize("cell", ["ant bee", "ant;owl", "bee|ant", "ant, bee", "['bee','cow']"])
def test_several_labels_in_a_cell_are_no_class(root, cell):
    touch(root, "images/both.png", "images/one.png", "images/two.png")
    more = {"one.png": "['ant']", "two.png": "ant lion"}
    write(root / "labels.csv", '{file},"{name}"', "file,label", IMAGES | more | {"both.png": cell})
    assert table(found := survey(root)) == IMAGES | more | {"one.png": "ant"}
    assert "several classes, and so none, to 1 image: both.png" in found.warnings[0]


def test_minus_one_may_be_one_of_two_classes(root):
    write(root / "labels.csv", "{file},{name}", images={f: 1 - 2 * (f > "103") for f in IMAGES})
    assert (set((found := survey(root)).class_names), found.cautions) == ({"-1", "1"}, [])


@pytest.mark.parametrize(
    ("name", "text", "first"),
    [
        ("obj.names", "ant\r\nbee\r\ncow\r\n\r\n", 0),
        ("classes.txt", "ant\nbee\ncow", 1),
        ("labels.txt", "0 ant\n1 bee\n2 cow", 0),
        ("classes.csv", "name,id\ncow,7\nant,5\nbee,6", 5),
        ("label_map.json", '{"ant": 0, "bee": 1, "cow": 2}', 0),
        ("dataset_info.json", '{"features": {"label": {"names": ["ant", "bee", "cow"]}}}', 0),
        ("set.yaml", "names:\n  0: ant\n  1: bee\n  2: cow", 0),
    ],
)
def test_numbers_point_into_a_list_of_names(root, name, text, first):
    numbers = {file: str(first + ABC.index(each)) for file, each in IMAGES.items()}
    write(root / "truth.csv", "{file},{name}", "file,label", numbers)
    (root / name).write_text(text)
    assert (table(found := survey(root)), found.cautions) == (IMAGES, [])
    assert table(survey_path(root, Data(), known_classes=numbers.values())) == numbers


def test_a_cancelled_task_and_an_image_of_two_kinds_of_box_are_counted(tmp_path):
    export("label_studio", tmp_path / "a", [("none.png", b"", "ant")])
    tasks = json.loads((path := tmp_path / "a/project-1.json").read_text())
    del tasks[-1]["annotations"][1]
    path.write_text(json.dumps(tasks))
    assert table(found := survey(tmp_path / "a")) == IMAGES
    assert "only cancelled annotations for 1 image: none.png" in found.warnings[0]
    export("yolo", tmp_path / "b", [("both.png", b"", "ant"), ("none.png", b"", "ant")])
    save(tmp_path / "b/labels/train/both.txt", "0 .1 .1 .2 .2\n1 .1 .1 .2 .2 .3 .3")
    save(tmp_path / "b/labels/train/none.txt", "")
    assert table(found := survey(tmp_path / "b")) == IMAGES
    assert "both.png (cow + bee)" in found.warnings[0]
    assert "Left out 2 images" in found.warnings[1]


def test_boxes_outrank_folders_that_are_no_classes_and_free_them_to_be_splits(tmp_path):
    for folder, notes in (("IMAGES", "ANNOTATIONS"), ("Validation_Images", "Validation_Notes")):
        export("pascal_voc", tmp_path)
        (tmp_path / "JPEGImages").rename(tmp_path / folder)
        (tmp_path / "Annotations").rename(tmp_path / notes)
    touch(tmp_path, "Figures/workflow.jpg", "Utilities/train.py")
    assert counts(found := survey(tmp_path)) == {"train": each(2), "test": each(2)}
    assert found.cautions == ["Left out 1 image with no class: Figures/workflow.jpg."]


def test_boxes_of_one_kind_leave_the_classes_to_the_folders(tmp_path):
    lay(tmp_path, "{}")
    for image in list(tmp_path.glob("*/*.png")):
        save(image.with_suffix(".txt"), "0 0.5 0.5 0.1 0.1")
    assert (counts(found := survey(tmp_path)), found.cautions) == ({"train": each(2)}, [])


def test_the_lists_of_pascal_voc_give_the_splits(tmp_path):
    export("pascal_voc", tmp_path)
    stems = [file[:-4] for file in IMAGES]
    lists = {
        "train": stems[:3],
        "val": stems[3:],
        "trainval": stems,
        "ant_val": ["104 1", "105 -1"],
    }
    for name, lines in lists.items():
        save(tmp_path / f"ImageSets/Main/{name}.txt", "\n".join(lines))
    assert counts(survey(tmp_path)) == {"train": each(1), "test": each(1)}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("labels.xml", "<annotations><image>", "is not valid XML"),
        ("labels.xml", "<annotations><image/></annotations>", "is not as CVAT writes it"),
        ("labels.json", '{"images": [1], "annotations": [], "categories": []}', "is not as COCO"),
    ],
)
def test_a_damaged_export_is_named(root, name, text, cause):
    (root / name).write_text(text)
    assert cause in survey(root).warnings[0]
    assert cause in faults(survey(root, labels=name))


def test_parquet_names_its_extra_and_its_damage(tmp_path, monkeypatch):
    save(tmp_path / "data/train.parquet", "PAR1")
    with pytest.raises(InputError, match=r"Cannot unpack .*train\.parquet"):
        survey(tmp_path)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match="the extra parquet"):
        survey(tmp_path)


def test_an_archive_among_images_is_named_and_not_opened(tmp_path):
    lay(tmp_path, "{}")
    touch(tmp_path, "dog.zip")
    assert "Left out 1 archive: dog.zip" in survey(tmp_path).warnings[0]
