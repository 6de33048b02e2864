"""A model's own small file: which runs are its versions, and which of them is in use.

The file is replaced whole, so a reader never waits and a kill leaves the old one or the new.
"""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from birt_engine.common.errors import InputError
from birt_engine.common.files import replace_text
from birt_engine.common.paths import models_folder, runs_folder

if TYPE_CHECKING:
    from filelock import BaseFileLock

MOST_NAME_LETTERS = 60
NAME_PATTERN = rf"^\w([\w .+-]{{0,{MOST_NAME_LETTERS - 2}}}\w)?$"
_LOCK_SECONDS = 60
_WAIT_SECONDS = 0.25


class ModelFile(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format_version: Literal[1] = 1
    name: str
    versions: dict[int, Annotated[str, Field(pattern=r"^[\w-]+$")]] = {}  # each one's run
    in_use: int = 0  # 0 only until the first version is added
    held_back: list[int] = []  # the versions that were made, and have never been in use
    last_version: int = 0  # so that the number of a pruned version is not given again
    id: str = ""  # tells the model from an earlier one of the same name

    @property
    def next_version(self) -> int:
        return max([self.last_version, *self.versions]) + 1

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
        model = ModelFile.model_validate_json(model_path(name).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValidationError) as error:
        message = "It is damaged, or a later birt-tui wrote it. Restore it, or upgrade."
        raise InputError(f"Cannot read {model_path(name)}", message) from error
    if model.name != name:
        raise InputError(
            f"{model_path(name)} is the file of the model {model.name}",
            f"Remove it, or name it {model.name}.json again. To copy or rename a model, run "
            f"`birt-tui models add {shlex.quote(model.name)} --name NEW`.",
        )
    return model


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


def new_model_name(name: str | None, suggestion: str) -> str:
    """The name that was asked for, or else a free one like the suggestion."""
    if name is None:
        stem = (
            "-".join(re.findall(r"\w+", suggestion))[: MOST_NAME_LETTERS - 5].strip("-") or "model"
        )
        names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        return next(each for each in names if is_model_name(each) and not model_path(each).exists())
    if not is_model_name(name):
        raise InputError(
            f"A model cannot be named {name}",
            f"A name has up to {MOST_NAME_LETTERS} letters and digits, with spaces, dots and "
            "hyphens between them, and is not `latest`.",
        )
    if find_model(name):
        raise InputError(
            f"There is already a model {name}",
            "Choose another --name, add photos to it with `birt-tui teach`, or remove it with "
            "`birt-tui models delete`.",
        )
    return name


@contextmanager
def model_turn(name: str, while_waiting: Callable[[], object]) -> Iterator[None]:
    """One process at a time makes or removes a model's versions. `while_waiting` may raise."""
    from filelock import Timeout

    lock = _lock(name, "turn")
    while not lock.is_locked:
        try:
            lock.acquire(timeout=_WAIT_SECONDS)
        except Timeout:
            while_waiting()
    try:
        yield
    finally:
        lock.release()


def model_lock(name: str) -> AbstractContextManager[object]:
    """Held for a moment, to change the file. So going back never waits for a version to train."""
    return _lock(name, "lock").acquire(timeout=_LOCK_SECONDS)


@contextmanager
def updating_model(name: str) -> Iterator[ModelFile]:
    """Change the model's file, or make it."""
    with model_lock(name):
        model = find_model(name) or ModelFile(name=name)
        yield model
        replace_text(model_path(name), model.model_dump_json(indent=1))


def _lock(name: str, kind: str) -> "BaseFileLock":
    from birt_engine.common.locks import lock_at  # slow to import, and readers never need it

    models_folder().mkdir(parents=True, exist_ok=True)
    return lock_at(models_folder() / f".{name}.{kind}")
