"""A model's own small file: which runs are its versions, and which of them is in use.

The file is replaced whole, so a reader never waits and a kill leaves the old one or the new.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from birt_engine.common.errors import InputError
from birt_engine.common.files import replace_text
from birt_engine.common.paths import models_folder, runs_folder

MOST_NAME_LETTERS = 60
NAME_PATTERN = rf"^\w([\w .+-]{{0,{MOST_NAME_LETTERS - 2}}}\w)?$"
_LOCK_SECONDS = 60


class ModelFile(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format_version: Literal[1] = 1
    name: str
    versions: dict[int, Annotated[str, Field(pattern=r"^[\w-]+$")]] = {}  # each one's run
    in_use: int = 0  # 0 only until the first version is added

    @property
    def next_version(self) -> int:
        return max(self.versions, default=0) + 1

    def folder_of(self, version: int | None = None) -> Path:
        """The run of that version, or of the one in use."""
        if (run := self.versions.get(self.in_use if version is None else version)) is None:
            message = f"It has {', '.join(map(str, self.versions))}. See `birt-tui models log`."
            raise InputError(f"The model {self.name} has no version {version}", message)
        return runs_folder() / run


def is_model_name(name: str) -> bool:
    return bool(re.fullmatch(NAME_PATTERN, name)) and name != "latest"


def model_path(name: str) -> Path:
    return models_folder() / f"{name}.json"


def model_names() -> list[str]:
    return sorted(path.stem for path in models_folder().glob("[!.]*.json"))


def find_model(name: str) -> ModelFile | None:
    if not is_model_name(name):
        return None
    try:
        return ModelFile.model_validate_json(model_path(name).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValidationError) as error:
        message = "It is damaged, or a later birt-tui wrote it. Restore it, or upgrade."
        raise InputError(f"Cannot read {model_path(name)}", message) from error


def read_model(name: str) -> ModelFile:
    if model := find_model(name):
        return model
    raise InputError(
        f"No model {name}",
        "`birt-tui models list` shows the models. `birt-tui learn PATH` makes one from photos, "
        "and `birt-tui models add RUN` from a finished run.",
    )


def version_folder(reference: str) -> Path | None:
    """The run that `NAME` or `NAME@3` stands for, if there is such a model."""
    name, at, number = reference.partition("@")
    if (model := find_model(name)) is None or (at and not number.isdecimal()):
        return None
    return model.folder_of(int(number) if at else None)


@contextmanager
def updating_model(name: str) -> Iterator[ModelFile]:
    """Change the model's file, or make it. Other processes wait their turn."""
    from birt_engine.common.locks import lock_at  # slow to import, and readers never need it

    models_folder().mkdir(parents=True, exist_ok=True)
    with lock_at(models_folder() / f".{name}.lock").acquire(timeout=_LOCK_SECONDS):
        model = find_model(name) or ModelFile(name=name)
        yield model
        replace_text(model_path(name), model.model_dump_json(indent=1))
