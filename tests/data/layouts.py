"""Every kind of layout, as a function that writes (name, contents, class) triples under a root.

One that has its images elsewhere than at the root gives their path.
"""

import json
import zipfile

LAYOUTS = {}


def layout(write):
    LAYOUTS[write.__name__] = write
    return write


def save(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(contents, str | bytes):
        contents = json.dumps(contents)
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())


def flat(folder, images):
    """Gives the classes, in another order than by name, and each file's stem with its number."""
    for name, contents, _ in images:
        save(folder / name, contents)
    classes = sorted({class_name for *_, class_name in images}, reverse=True)
    return classes, {name[:-4]: classes.index(class_name) for name, _, class_name in images}


@layout
def class_folders(root, images):
    for name, contents, class_name in images:
        save(root / class_name / name, contents)


@layout
def zip_of_class_folders(root, images):
    root.mkdir(parents=True)
    with zipfile.ZipFile(root / "set.zip", "w") as archive:
        for name, contents, class_name in images:
            archive.writestr(f"{class_name}/{name}", contents)
    return root / "set.zip"


@layout
def zip_for_each_class(root, images):
    root.mkdir(parents=True)
    for name, contents, class_name in images:
        with zipfile.ZipFile(root / f"{class_name}.zip", "a") as archive:
            archive.writestr(name, contents)


@layout
def table_of_numbers(root, images):
    classes, numbers = flat(root / "images", images)
    save(root / "labels.csv", "\n".join(f"{stem}.png,{n}" for stem, n in numbers.items()))
    save(root / "classes.txt", "\n".join(classes))


@layout
def parquet(root, images):
    import pyarrow as pa
    from pyarrow.parquet import write_table

    classes = sorted({class_name for *_, class_name in images}, reverse=True)
    features = {"image": {"_type": "Image"}, "label": {"names": classes, "_type": "ClassLabel"}}
    rows = [{"image": {"bytes": c, "path": n}, "label": classes.index(k)} for n, c, k in images]
    (root / "data").mkdir(parents=True)
    for shard in range(2):
        table = pa.Table.from_pylist(rows[shard::2])
        stated = {"huggingface": json.dumps({"info": {"features": features}})}
        path = root / f"data/train-0000{shard}-of-00002.parquet"
        write_table(table.replace_schema_metadata(stated), path)


@layout
def coco(root, images):
    classes, numbers = flat(root / "images", images)
    boxes = [{"image_id": stem, "category_id": n + 1} for stem, n in numbers.items()]
    document = {
        "images": [{"id": stem, "file_name": f"{stem}.png"} for stem in numbers],
        "annotations": boxes * 2,
        "categories": [{"id": n, "name": name} for n, name in enumerate(classes, 1)],
    }
    save(root / "annotations/instances_default.json", document)


@layout
def cvat(root, images):
    flat(root / "images", images)
    rows = [f'<image name="{n}" subset="default"><box label="{k}"/></image>' for n, _, k in images]
    save(root / "annotations.xml", f"<annotations><meta/>{''.join(rows)}</annotations>")


@layout
def datumaro(root, images):
    classes, numbers = flat(root / "images/default", images)
    items = [{"id": stem, "annotations": [{"label_id": n}]} for stem, n in numbers.items()]
    categories = {"label": {"labels": [{"name": name} for name in classes]}}
    save(root / "annotations/default.json", {"categories": categories, "items": items})


@layout
def fiftyone(root, images):
    classes, numbers = flat(root / "data", images)
    save(root / "labels.json", {"classes": classes, "labels": numbers})


@layout
def label_studio(root, images):
    flat(root / "images", images)
    tasks = []
    for name, _, class_name in images:
        made, cancelled = (
            [{"from_name": "kind", "value": {"x": 1, "rectanglelabels": [each]}}]
            for each in (class_name, "slip")
        )
        annotations = [{"result": cancelled, "was_cancelled": True}, {"result": made}]
        tasks.append({"data": {"image": f"/upload/0a1b2c3d-{name}"}, "annotations": annotations})
    save(root / "project-1.json", tasks)


@layout
def labelme(root, images):
    flat(root, images)
    for name, _, class_name in images:
        save(root / f"{name[:-4]}.json", {"imagePath": name, "shapes": [{"label": class_name}]})


@layout
def pascal_voc(root, images):
    flat(root / "JPEGImages", images)
    for name, _, class_name in images:
        box = f"<object><name>{class_name}</name><part><name>leg</name></part></object>"
        save(root / f"Annotations/{name[:-4]}.xml", f"<annotation>{box * 2}</annotation>")


@layout
def yolo(root, images):
    classes, numbers = flat(root / "images/train", images)
    for stem, number in numbers.items():
        save(root / f"labels/train/{stem}.txt", f"{number} 0.5 0.5 0.25 1e-1\r\n" * 2)
    save(root / "data.yaml", f"train: images/train\nnames: [{', '.join(classes)}]\n")
