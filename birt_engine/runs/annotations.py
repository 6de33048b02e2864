"""The user's tags, note and label on a run. They have a file of their own, and decide nothing."""

import os
import re
from pathlib import Path

from pydantic import BaseModel, ValidationError

from birt_engine.common.errors import InputError
from birt_engine.common.files import replace_text
from birt_engine.runs.folder import Run

ANNOTATIONS_FILE = "annotations.json"


class Annotations(BaseModel):
    tags: list[str] = []
    note: str = ""
    label: str = ""  # of its row in reports


def parse_tags(text: str) -> list[str]:
    """Words apart by spaces or commas, with or without a #."""
    return list(dict.fromkeys(re.findall(r"[^\s,#][^\s,]*", text)))


def read_annotations(run: Run) -> Annotations:
    if not os.path.lexists(path := os.path.join(run.path, ANNOTATIONS_FILE)):
        return Annotations()  # most runs have none, and the history asks for thousands
    try:
        return Annotations.model_validate_json(Path(path).read_bytes())
    except (OSError, ValidationError) as error:
        reason = error.strerror if isinstance(error, OSError) else error.errors()[0]["msg"]
        raise InputError(f"Cannot read {path}", f"{reason}. Mend or remove it.") from error


def annotate(
    run: Run, tags: list[str] | None = None, note: str | None = None, label: str | None = None
) -> None:
    """What is not given stays. The run may be training meanwhile."""
    old = read_annotations(Run(run.path))  # a deleted run must not get its folder back
    new = Annotations(
        tags=old.tags if tags is None else tags,
        note=old.note if note is None else note.strip(),
        label=old.label if label is None else label.strip(),
    )
    if new != old:
        replace_text(run.path / ANNOTATIONS_FILE, new.model_dump_json(indent=2))
