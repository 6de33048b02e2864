"""A file for each image that holds its class, as text or in a JSON record."""

from collections.abc import Iterator

from birt_engine.data.layouts.columns import PLAIN_CLASS_HEADING, values_of
from birt_engine.data.layouts.label_file import Annotation, LabelFile
from birt_engine.data.layouts.readers import Reader
from birt_engine.data.layouts.readers.json_table import record_of


def read(file: LabelFile) -> Iterator[Annotation]:
    if not file.path.lower().endswith(".json"):
        yield Annotation(file.image, file.text.splitlines())
        return
    record = {str(key): cell for key, cell in record_of(file.json).items()}
    likely = [key for key in record if PLAIN_CLASS_HEADING.fullmatch(key) or len(record) == 1]
    key = str(file.data.label_column or next(iter(likely), ""))
    yield Annotation(file.image, values_of(record.get(key, "")), group=file.group_in(record))


READER = Reader("", (".cls", ".txt", ".json"), read, for_each_image=True, is_general=True)
