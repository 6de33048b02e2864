"""Any other JSON, as a table with a row for each image and a column for each nested key.

The rows are found by their shape, and not by the program that wrote them:

    [{"file": "1.jpg", "label": "cat"}]         records, which may be wrapped or nested
    {"1.jpg": "cat"}                            a value or a record for each key
    {"cat": ["1.jpg", "2.jpg"]}                 groups, whose keys become a column
    {"file": ["1.jpg"], "label": ["cat"]}       columns
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from birt_engine.common.text import encodable
from birt_engine.data.images.formats import is_picture
from birt_engine.data.layouts.columns import Several, Table, annotations_of, best_column, values_of
from birt_engine.data.layouts.image_index import ImageIndex
from birt_engine.data.layouts.label_file import (
    Annotation,
    LabelFile,
    UnusableLabelsError,
    sample_of,
)
from birt_engine.data.layouts.readers import Reader

Record = dict[str | int, str]  # a column that has a number in place of a key has no heading
_NamesImage = Callable[[str], bool]
_MOST_COLUMNS = 200


def read(file: LabelFile) -> Iterator[Annotation]:
    # Names without an ending come second, as any number may be one by chance.
    records = _records(file.json, is_picture) or _records(file.json, file.index.knows)
    return annotations_of(_table_of(records, file.index), file)


def _table_of(records: Sequence[Record], index: ImageIndex) -> Table:
    counts = Counter(key for record in records for key in record)
    common = {key for key, _ in counts.most_common(_MOST_COLUMNS)}
    keys = [key for key in counts if key in common]
    headings = [key if isinstance(key, str) else "" for key in keys]
    rows = [[record.get(key, "") for key in keys] for record in records]
    sample = [[values_of(cell)[0] for cell in row] for row in sample_of(rows)]
    if not (best := best_column([headings, *sample], index)).images:
        raise UnusableLabelsError("names none of the images")
    at = best.column  # a record that lists several images becomes a row for each
    rows = [[*row[:at], image, *row[at + 1 :]] for row in rows for image in values_of(row[at])]
    return Table(headings, rows, at, is_json=True)


def record_of(value: Any) -> Record:
    """`{"a": [{"b": 1}, {"b": 2}]}` has the one cell `a.b`, with two values."""
    cells: dict[str | int, dict[str, None]] = defaultdict(dict)
    for place, item in enumerate(value if isinstance(value, list) else [value]):
        for key, text in _leaves(item, ""):
            cells[key or place][text] = None
    return {key: Several.of(list(texts)) for key, texts in cells.items()}


def _leaves(value: Any, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, f"{key}.{_text(name)}" if key else _text(name))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key)
    elif value is not None and value != "":
        yield key, _text(value)


def _text(value: str | bool) -> str:
    """JSON can spell half of a character, which no file or terminal takes."""
    if isinstance(value, bool):
        return str(value).lower()
    return encodable(value.strip())


def _records(value: Any, names_image: _NamesImage, depth: int = 1) -> list[Record]:
    """None, if nothing in `value` names an image."""
    if isinstance(value, list):
        texts = (text for item in sample_of(value) for _, text in _leaves(item, ""))
        return list(map(record_of, value)) if any(map(names_image, texts)) else []
    if not isinstance(value, dict):
        return []
    if columns := _columns(value, names_image):
        return list(map(record_of, columns))
    for key, item in sample_of(list(value.items())):
        inside = item.values() if isinstance(item, dict) else []
        if any(isinstance(text, str) and names_image(text) for text in (key, *inside)):
            return [{-depth: _text(key), **record_of([item])} for key, item in value.items()]
    groups = {key: _records(item, names_image, depth + 1) for key, item in value.items()}
    if len(groups := {key: records for key, records in groups.items() if records}) == 1:
        return next(iter(groups.values()))
    return [{-depth: _text(key), **record} for key in groups for record in groups[key]]


def _columns(table: dict[str, Any], names_image: _NamesImage) -> list[dict[str, Any]]:
    """The rows, if every value is a column of one length, and just one is of images."""
    columns = {key: dict(enumerate(v)) if isinstance(v, list) else v for key, v in table.items()}
    columns = {key: cells for key, cells in columns.items() if isinstance(cells, dict)}
    of_images = [
        cells
        for cells in columns.values()
        if (sample := sample_of(list(cells.values())))
        and 2 * sum(isinstance(cell, str) and names_image(cell) for cell in sample) > len(sample)
    ]
    if len(of_images) != 1:
        return []
    columns = {key: cells for key, cells in columns.items() if cells.keys() == of_images[0].keys()}
    return [{key: cells[row] for key, cells in columns.items()} for row in of_images[0]]


READER = Reader("", (".json", ".jsonl", ".ndjson", ".manifest"), read, is_general=True)
