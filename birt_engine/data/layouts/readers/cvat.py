"""CVAT for images: one XML file, with each image's tags and shapes."""

from collections.abc import Iterator

from birt_engine.data.layouts.label_file import Annotation, LabelFile
from birt_engine.data.layouts.names import split_of
from birt_engine.data.layouts.readers import Reader


def read(file: LabelFile) -> Iterator[Annotation]:
    """A tag is about the whole image, so it goes before the shapes."""
    for image in file.xml.findall("image") if file.xml.tag == "annotations" else []:
        marks = image.findall("tag") or image.findall("*[@label]")
        subset = image.get("subset", "")
        yield Annotation(
            image.attrib["name"],
            [mark.attrib["label"] for mark in marks],
            split=subset.lower() if split_of(subset) else None,
        )


READER = Reader("CVAT", (".xml",), read)
