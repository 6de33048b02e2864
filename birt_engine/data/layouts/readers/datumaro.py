"""Datumaro, which CVAT also exports: items whose annotations point into a list of labels."""

from collections.abc import Iterator

from birt_engine.data.layouts.label_file import Annotation, LabelFile
from birt_engine.data.layouts.readers import Reader


def read(file: LabelFile) -> Iterator[Annotation]:
    match file.json:
        case {"categories": {"label": {"labels": [*labels]}}, "items": [*items]}:
            names = {str(number): label["name"] for number, label in enumerate(labels)}
            for item in items:
                numbers = (each.get("label_id") for each in item["annotations"])
                yield Annotation(item["id"], [names[n] for n in numbers if n in names])


READER = Reader("Datumaro", (".json",), read)
