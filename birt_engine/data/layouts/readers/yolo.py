"""YOLO: a text file for each image, with a class's number and a box or an outline on each line."""

import re
from collections.abc import Iterator

from birt_engine.data.layouts.label_file import Annotation, LabelFile
from birt_engine.data.layouts.readers import Reader

_BOX = re.compile(r"(\d+)(?:\.0*)?(?:\s+-?[\d.]+(?:[eE][-+]?\d+)?){4,}+")


def read(file: LabelFile) -> Iterator[Annotation]:
    boxes = [_BOX.fullmatch(line.strip()) for line in file.text.splitlines() if line.strip()]
    if all(boxes):
        if not (names := file.class_list):
            file.warnings.append(
                "No classes.txt or data.yaml names YOLO's classes, so they are numbers."
            )
        yield Annotation(file.image, [file.named(box[1], names) for box in boxes if box])


READER = Reader("YOLO", (".txt",), read, for_each_image=True)
