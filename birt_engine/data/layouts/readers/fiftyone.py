"""FiftyOne's classification and detection exports, whose labels may point into a list."""

from collections.abc import Iterator

from birt_engine.data.layouts.label_file import Annotation, LabelFile
from birt_engine.data.layouts.readers import Reader


def read(file: LabelFile) -> Iterator[Annotation]:
    match file.json:
        case {"classes": list() | None as classes, "labels": {**labels}}:
            names = {str(number): name for number, name in enumerate(classes or [])}
            for image, label in labels.items():
                marks = label if isinstance(label, list) else [label]
                values = (mark["label"] if isinstance(mark, dict) else mark for mark in marks)
                yield Annotation(
                    str(image), [file.named(str(v), names) for v in values if v is not None]
                )


READER = Reader("FiftyOne", (".json",), read)
