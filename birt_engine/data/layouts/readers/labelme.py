"""LabelMe: a JSON file for each image, with flags for the whole of it, and labelled shapes."""

from collections.abc import Iterator

from birt_engine.data.layouts.label_file import Annotation, LabelFile
from birt_engine.data.layouts.readers import Reader


def read(file: LabelFile) -> Iterator[Annotation]:
    match file.json:
        case {"shapes": [*shapes], "imagePath": _}:
            flags = [name for name, is_set in (file.json.get("flags") or {}).items() if is_set]
            yield Annotation(file.image, flags or [shape["label"] for shape in shapes])


READER = Reader("LabelMe", (".json",), read, for_each_image=True)
