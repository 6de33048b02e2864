"""A parquet file of Hugging Face's `datasets`, as image files and a table of the other columns."""

import csv
import json
from collections.abc import Iterator
from io import StringIO
from pathlib import PureWindowsPath
from typing import IO, Any

from birt_engine.common.errors import InputError
from birt_engine.data.images.formats import is_picture

_ROWS_AT_ONCE = 64


def files_in_parquet(packed: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """The name and the contents of each file. A damaged file raises ValueError or OSError."""
    try:
        import pyarrow as pa
        from pyarrow.parquet import ParquetFile
    except ImportError as error:
        remedy = "Install the extra parquet, or pip install pyarrow."
        raise InputError("Reading parquet files needs pyarrow", remedy) from error
    shard = ParquetFile(packed)
    schema = shard.schema_arrow
    columns = [f.name for f in schema if pa.types.is_binary(f.type) or "bytes: " in str(f.type)]
    if not columns:
        raise ValueError("It has no column of images")
    stated = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = stated.get("info", {}).get("features", {})
    others = [name for name in schema.names if name not in columns]
    table, taken = StringIO(), set[str]()
    writer = csv.writer(table)
    writer.writerow(["file_name", *others])
    rows = (row for batch in shard.iter_batches(_ROWS_AT_ONCE) for row in batch.to_pylist())
    for number, row in enumerate(rows):
        image = cell if isinstance(cell := row[columns[0]], dict) else {"bytes": cell}
        name = PureWindowsPath(image.get("path") or "").name.lstrip(".")
        if not is_picture(name) or name.lower() in taken:
            name = f"row-{number}.png"  # decoding goes by the contents, whatever the ending
        taken.add(name.lower())
        yield name, image["bytes"] or b""
        writer.writerow([name, *(_named(row[key], features.get(key)) for key in others)])
    yield "metadata.csv", table.getvalue().encode()


def _named(value: Any, feature: Any) -> Any:
    """A ClassLabel's number as its name. A list of them becomes a list of names."""
    if isinstance(feature, list) and feature:
        feature = {"feature": feature[0]}
    if not isinstance(feature, dict):
        return value
    if isinstance(value, list):
        return [_named(item, feature.get("feature")) for item in value]
    if isinstance(value, int) and (names := feature.get("names")):
        return names[value] if 0 <= value < len(names) else None
    return value
