"""Pascal VOC: an XML file for each image, with a named box around each object."""

from collections.abc import Iterator

from birt_engine.data.layouts.label_file import Annotation, LabelFile
from birt_engine.data.layouts.readers import Reader


def read(file: LabelFile) -> Iterator[Annotation]:
    if file.xml.tag == "annotation":
        yield Annotation(file.image, [name.text or "" for name in file.xml.findall("object/name")])


READER = Reader("Pascal VOC", (".xml",), read, for_each_image=True)
