"""COCO: lists of images, annotations and categories, which refer to each other by id."""

from collections import defaultdict
from collections.abc import Iterator

from birt_engine.data.layouts.label_file import Annotation, LabelFile
from birt_engine.data.layouts.readers import Reader


def read(file: LabelFile) -> Iterator[Annotation]:
    match file.json:
        case {"images": [*images], "annotations": [*annotations], "categories": [*categories]}:
            by_id, classes = {each["id"]: each for each in categories}, defaultdict(list)
            for annotation in annotations:
                if category := by_id.get(annotation.get("category_id")):
                    chosen = (annotation | category).get(file.data.label_column)
                    classes[annotation["image_id"]].append(chosen or category["name"])
            for image in images:
                name = image.get("file_name") or image["coco_url"]
                yield Annotation(name, classes[image["id"]], group=file.group_in(image))


READER = Reader("COCO", (".json",), read)
