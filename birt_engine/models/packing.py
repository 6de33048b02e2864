"""One version as one file, and such a file or a copied folder as a new model.

The file is an uncompressed zip of JSON and safetensors, so opening it runs no code. Only members
with a version's own file names are read, so it cannot write anywhere else.
"""

import re
import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path

from birt_engine.common.errors import InputError
from birt_engine.common.files import file_sha256, link_or_copy, replacing, retry_while_in_use
from birt_engine.common.leftovers import partial_beside
from birt_engine.common.paths import runs_folder
from birt_engine.config.presets.fields import settings_of
from birt_engine.models.planning import new_model_name
from birt_engine.models.settings import next_preset
from birt_engine.models.versions import model_turn
from birt_engine.runs.folder import Run, new_run_id
from birt_engine.runs.model_file import updating_model
from birt_engine.runs.version_files import ROWS_FOLDER, TEXT_FILES, tensor_files

_TENSOR_FILE = re.compile(rf"(weights|learner|base|{ROWS_FOLDER}/[0-9a-f]{{32}})\.safetensors")


def pack_version(run: Run, out: Path) -> Path:
    files = [*map(Path, TEXT_FILES), *_checked_files(run)]
    try:
        with replacing(out) as file, zipfile.ZipFile(file, "w") as archive:
            for name in files:
                if (run.path / name).exists():  # a version that was not scored has no evaluation
                    archive.write(run.path / name, name.as_posix())
    except OSError as error:
        raise InputError(
            f"Cannot write {out}", f"{error.strerror}. Choose another file."
        ) from error
    return out


def _checked_files(run: Run) -> list[Path]:
    files = tensor_files(run.finished().saved)
    for name, sha256 in files.items():
        if not (run.path / name).is_file() or file_sha256(run.path / name) != sha256:
            raise InputError(f"Cannot read {run.path / name}", "It is missing or damaged.")
    run.image_record()
    return list(files)


def add_packed(file: Path, name: str | None) -> Run:
    def unpack(folder: Path) -> None:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            # Nothing in it is compressed, so nothing can grow as it is unpacked.
            if sum(member.file_size for member in members) > file.stat().st_size:
                raise zipfile.BadZipFile("It is compressed")
            for member in members:
                if member.filename not in TEXT_FILES and not _TENSOR_FILE.fullmatch(
                    member.filename
                ):
                    raise zipfile.BadZipFile(f"It holds {member.filename[:100]!r}")
                archive.extract(member, folder)

    try:
        return _add(unpack, name)
    except (OSError, RuntimeError, EOFError, zipfile.BadZipFile) as error:
        message = f"{error}. It must be a whole file that `birt-tui models pack` wrote."
        raise InputError(f"Cannot add {file}", message) from error


def add_copy(run: Run, name: str | None) -> Run:
    def copy(folder: Path) -> None:
        for file in _checked_files(run):
            link_or_copy(run.path / file, folder / file)
        for text in TEXT_FILES:
            if (run.path / text).exists():
                shutil.copyfile(run.path / text, folder / text)

    return _add(copy, name)


def _add(fill: Callable[[Path], None], name: str | None) -> Run:
    """The version keeps its number, by which its record says when each photo came."""
    run_id = new_run_id()
    (unfinished := partial_beside(runs_folder() / run_id)).mkdir(parents=True)
    try:
        fill(unfinished)
        run = Run(unfinished)
        if not (run.record.model and run.record.version and run.history().status == "finished"):
            raise InputError("It is no model", "It holds no finished version of one.")
        _checked_files(run)
        name, version = new_model_name(name, run.record.model), run.record.version
        preset = next_preset(run.preset, None, {"name": name} | _local_settings(run))
        run.update_record(
            id=run_id, name=f"{name}@{version}", model=name, taught_from=None, preset=preset
        )
        with model_turn(name, lambda: None), updating_model(name) as model:
            new_model_name(name, name)  # another process may have taken it meanwhile
            retry_while_in_use(lambda: unfinished.rename(runs_folder() / run_id))
            model.versions, model.in_use = {version: run_id}, version
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
    return Run(runs_folder() / run_id)


def _local_settings(run: Run) -> dict[str, None]:
    """Someone else's choice of a device or of a tracker must not act on this machine."""
    return {
        key: None for key in settings_of(run.preset) if key.startswith(("runtime.", "tracking."))
    }
