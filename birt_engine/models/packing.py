"""One version as one file, and such a file or a copied folder as a new model.

The file is an uncompressed zip of JSON and safetensors, so opening it runs no code. Only members
with a version's own file names are read, so it cannot write anywhere else.
"""

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path, PurePath

from birt_engine.backbones.architecture import Origin
from birt_engine.common.errors import InputError
from birt_engine.common.files import replacing, retry_while_in_use
from birt_engine.common.leftovers import partial_beside
from birt_engine.common.outputs import writing_output
from birt_engine.common.paths import runs_folder
from birt_engine.config.presets.preset import Preset
from birt_engine.models.change import Change
from birt_engine.models.erasing import begin_removal, finish_removal
from birt_engine.models.put_in_use import list_version
from birt_engine.models.settings import adopted_preset
from birt_engine.runs import events as ev
from birt_engine.runs.event_log import LogReader, LogWriter
from birt_engine.runs.folder import EVENTS_FILE, TEXT_FILES, Run, new_run_id
from birt_engine.runs.model_file import model_turn, new_model_name
from birt_engine.runs.record_file import write_record
from birt_engine.runs.saved_files import BASE_FILE, ROWS_FOLDER, tensor_files, write_text_files

_TENSOR_FILE = re.compile(rf"(weights|learner|base|{ROWS_FOLDER}/[0-9a-f]{{32}})\.safetensors")
_NETWORK_KEYS = ("pretrained", "second_encoder")
_PATH_KEYS = ("path", "labels", "train", "test", "validation")


def pack_version(run: Run, out: Path) -> Path:
    run.check_files()
    writing = replacing if _is_pack(out) else writing_output
    with tempfile.TemporaryDirectory() as texts, writing(out) as file:
        _write_shareable_texts(run, Path(texts))
        with zipfile.ZipFile(file, "w") as archive:
            for text in sorted(Path(texts).iterdir()):
                archive.write(text, text.name)
            for name in tensor_files(run.finished().saved):
                archive.write(run.path / name, name.as_posix())
    return out


def _is_pack(file: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        return {EVENTS_FILE, BASE_FILE} <= set(archive.namelist())
    return False


def _write_shareable_texts(run: Run, folder: Path) -> None:
    """Without this machine's paths, which tell a user's name, and without the erased photos."""
    record, assessment = run.image_record(), run.evaluation()
    roots = sorted([*record.folders, run.preset.data.path or ""], key=len, reverse=True)
    record = record.holding(
        (image._replace(path=_relative(image.path, roots)) for image in record.images),
        record.memory,
    )
    record.folders, record.erased, record.salt = [], [], ""
    if assessment:
        assessment.verdicts = [
            v._replace(file=_relative(v.file, roots)) for v in assessment.verdicts
        ]
        assessment.warnings = [text for text in assessment.warnings if os.sep not in text]
    text_files = write_text_files(folder, record, assessment)
    write_record(folder, run.record.model_copy(update={"preset": _without_paths(run.preset)}))
    with closing(LogWriter(folder / EVENTS_FILE)) as log:
        for event in LogReader(run.events_path).read().events:
            if isinstance(event, ev.WeightsSaved):
                event.text_files = text_files
            if isinstance(event, ev.Prepared) and (origin := event.pretrained):
                event.pretrained = _without_folders(origin)
            if not (isinstance(event, ev.Noted) and os.sep in event.text):
                log.append(event)


def _relative(path: str | None, roots: Sequence[str]) -> str | None:
    """To the folder that it was taught from. A single photo keeps only its name."""
    if not (path and os.path.isabs(path)):
        return path
    root = next((r for r in roots if r and PurePath(path).is_relative_to(r)), os.path.dirname(path))
    return PurePath(path).relative_to(root).as_posix()


def _last_part(path: str) -> str:
    return os.path.basename(path) if os.path.isabs(path) else path


def _without_folders(origin: Origin) -> Origin:
    second = origin.second and _without_folders(origin.second)
    return origin.model_copy(update={"name": _last_part(origin.name), "second": second})


def _without_paths(preset: Preset) -> Preset:
    data = {key: _last_part(path) for key, path in preset.data if key in _PATH_KEYS and path}
    model = {key: _last_part(path) for key, path in preset.model if key in _NETWORK_KEYS and path}
    return preset.model_copy(
        update={
            "data": preset.data.model_copy(update=data),
            "model": preset.model.model_copy(update=model),
            "runtime": type(preset.runtime)(),
        }
    )


def add_packed(file: Path, name: str | None) -> Run:
    def unpack(folder: Path) -> None:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            # Nothing in it is compressed, so nothing can grow as it is unpacked.
            if sum(member.file_size for member in members) > file.stat().st_size:
                raise zipfile.BadZipFile("It is compressed")
            for member in members:
                if not (member.filename in TEXT_FILES or _TENSOR_FILE.fullmatch(member.filename)):
                    raise zipfile.BadZipFile(f"It holds {member.filename[:100]!r}")
                archive.extract(member, folder)

    try:
        return _add(unpack, name)
    except (OSError, RuntimeError, EOFError, zipfile.BadZipFile) as error:
        message = f"{error}. It must be a whole file that `birt-tui models pack` wrote."
        raise InputError(f"Cannot add {file}", message) from error


def add_copy(run: Run, name: str | None) -> Run:
    run.check_files()
    return _add(run.copy_to, name)


def _add(fill: Callable[[Path], None], name: str | None) -> Run:
    """The version keeps its number, by which its record says when each photo came."""
    run_id = new_run_id()
    (unfinished := partial_beside(runs_folder() / run_id)).mkdir(parents=True)
    try:
        fill(unfinished)
        run = Run(unfinished)
        if not (run.record.model and run.record.version and run.history().status == "finished"):
            raise InputError("It is no model", "It holds no finished version of one.")
        run.check_files()
        name = new_model_name(name, run.record.model)
        run.update_record(
            id=run_id,
            name=f"{name}@{run.record.version}",
            model=name,
            taught_from=None,
            preset=adopted_preset(run.preset, name),
        )
        from birt_engine.models.sizes_check import check_sizes  # it needs torch

        check_sizes(run)
        with model_turn(name, lambda: None):
            finish_removal(name)
            begin_removal(name, [run_id])  # unless it comes to be listed
            try:
                retry_while_in_use(lambda: unfinished.rename(runs_folder() / run_id))
                list_version(Run(runs_folder() / run_id), Change(is_first=True))
            finally:
                finish_removal(name)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
    return Run(runs_folder() / run_id)
