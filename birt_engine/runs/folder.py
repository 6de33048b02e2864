"""One run's folder. It opens anywhere, without the data set, a GPU or torch."""

import secrets
import shlex
import shutil
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import ValidationError

from birt_engine.common.errors import InputError
from birt_engine.common.files import (
    file_sha256,
    link_or_copy,
    remove,
    remove_partial_files,
    replace_text,
    retry_while_in_use,
)
from birt_engine.common.leftovers import partial_beside
from birt_engine.common.paths import runs_folder
from birt_engine.config.presets.preset import Preset
from birt_engine.methods.registry import method_named
from birt_engine.runs.assessment import Assessment
from birt_engine.runs.event_log import LogReader
from birt_engine.runs.events import Prepared, Status, WeightsSaved
from birt_engine.runs.heartbeat import claim, live_writer, refuse_if_live
from birt_engine.runs.history import RunHistory
from birt_engine.runs.image_record import IMAGES_FILE, ImageRecord, read_image_record
from birt_engine.runs.migrations import unchecked_image_record
from birt_engine.runs.model_file import ModelFile, find_model
from birt_engine.runs.record_file import RECORD_FILE, read_record, write_record
from birt_engine.runs.saved_files import EVALUATION_FILE, LEARNER_FILE, WEIGHTS_FILE, tensor_files
from birt_engine.runs.summary import Results, RunRecord, RunSummary, collect_results

PRESET_FILE = "preset.toml"
INHERITED_FOLDER = "inherited"
TRACEBACK_FILE = "traceback.txt"  # of the last failure, until the run finishes
EVENTS_FILE = "events.jsonl"
TEXT_FILES = (RECORD_FILE, EVENTS_FILE, IMAGES_FILE, EVALUATION_FILE)
LIVE_STATUSES = ("running", "paused")
_ID_ALPHABET = "bcdfghjkmnpqrstvwxz23456789"  # spells no word, and no number such as 1e5


def new_run_id() -> str:
    return "".join(secrets.choice(_ID_ALPHABET) for _ in range(8))


class Finished(NamedTuple):
    """What a finished run's model is, and what the run saved."""

    prepared: Prepared
    saved: WeightsSaved

    @property
    def class_names(self) -> list[str]:
        return self.prepared.class_names


class Run:
    """A run on disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = read_record(path)
        self._final_history: RunHistory | None = None

    @classmethod
    def create(
        cls, preset: Preset, inherit: Callable[[Path], object] | None = None, **fields: Any
    ) -> Self:
        """Make a queued run, with these fields in its record.

        `inherit` fills the folder that holds what a lesson or a version starts from.
        """
        from birt_engine.config.presets.toml_text import (
            to_toml,  # slow to import, and readers never need it
        )

        record = RunRecord(
            id=new_run_id(),
            name=preset.name,
            created=datetime.now(UTC),
            preset=preset,
            traits=method_named(preset.method).traits(preset),
            **fields,
        )
        path = runs_folder() / record.id
        unfinished = partial_beside(path)
        try:
            unfinished.mkdir(parents=True)
            (unfinished / PRESET_FILE).write_text(to_toml(preset), encoding="utf-8")
            (unfinished / EVENTS_FILE).touch()
            if inherit:
                inherit(unfinished / INHERITED_FOLDER)
            write_record(unfinished, record)
            retry_while_in_use(lambda: unfinished.rename(path))
        except OSError as error:
            message = f"{error.strerror}. Set BIRT_TUI_HOME to keep runs elsewhere."
            raise InputError(f"Cannot make a run in {path.parent}", message) from error
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
        return cls(path)

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def reference(self) -> str:
        """What finds this run again: its id, or its folder when that lies elsewhere."""
        return self.id if self.path == runs_folder() / self.id else str(self.path)

    @property
    def preset(self) -> Preset:
        return self.record.preset

    @property
    def events_path(self) -> Path:
        return self.path / EVENTS_FILE

    @property
    def summary_path(self) -> Path:
        return self.path / "summary.json"

    @property
    def weights_path(self) -> Path:
        return self.path / WEIGHTS_FILE

    @property
    def learner_path(self) -> Path:
        return self.path / LEARNER_FILE

    @property
    def evaluation_path(self) -> Path:
        return self.path / EVALUATION_FILE

    @property
    def inherited_path(self) -> Path:
        """Until it has finished, a lesson or a version keeps here what it starts from."""
        return self.path / INHERITED_FOLDER

    @property
    def checkpoints_path(self) -> Path:
        return self.path / "checkpoints"

    def thumbnails_path(self, label: int) -> Path:
        """A PNG strip of square pictures, left to right in herding order."""
        return self.path / "thumbnails" / f"{label}.png"

    @property
    def is_live(self) -> bool:
        return live_writer(self.path) is not None

    def refuse_if_live(self) -> None:
        refuse_if_live(self.path)

    def history(self) -> RunHistory:
        """A finished run never changes, so its log is folded only once."""
        if self._final_history:
            return self._final_history
        follower = RunFollower(self)
        follower.poll()
        if follower.history.status == "finished":
            self._final_history = follower.history
        return follower.history

    def finished(self) -> Finished:
        """Refuses a run that has no final weights."""
        history = self.history()
        if history.prepared is None or history.saved is None:
            message = f"It is {history.status}. Finish it with `birt-tui resume {self.reference}`."
            raise InputError(f"Run {self.id} has no final weights", message)
        return Finished(history.prepared, history.saved)

    def check_files(self) -> None:
        """Refuses a finished run if any file that it saved is missing or has changed."""
        saved = self.finished().saved
        texts = {Path(name): sha256 for name, sha256 in saved.text_files.items()}
        for name, sha256 in (tensor_files(saved) | texts).items():
            if not (file := self.path / name).is_file() or file_sha256(file) != sha256:
                message = f"{file} is missing or damaged. Restore it from a copy."
                raise InputError(f"Run {self.id} is damaged", message)
        self.image_record()

    def copy_to(self, folder: Path) -> None:
        """All that a later run needs of this finished one. The large files become hard links."""
        for name in tensor_files(self.finished().saved):
            link_or_copy(self.path / name, folder / name)
        for text in TEXT_FILES:
            if (self.path / text).exists():  # a run that could not be scored has no evaluation
                shutil.copyfile(self.path / text, folder / text)

    def evaluation(self) -> Assessment | None:
        """The headline model's answers on the held-out images, if it has them undamaged."""
        saved = self.history().saved
        sha256 = saved.text_files.get(EVALUATION_FILE) if saved else None
        try:
            if sha256 and file_sha256(self.evaluation_path) != sha256:
                return None
            return Assessment.model_validate_json(self.evaluation_path.read_bytes())
        except (OSError, ValidationError):
            return None

    @property
    def aliases(self) -> dict[str, str]:
        """Other and earlier names of its classes."""
        given, classes = self.image_record().aliases, self.finished().class_names
        return {name: meant for name, meant in given.items() if name not in classes}

    def image_record(self) -> ImageRecord:
        """Of a finished run."""
        if sha256 := self.finished().saved.text_files.get(IMAGES_FILE):
            return read_image_record(self.path, sha256)
        return unchecked_image_record(self.path, self.finished().prepared)

    def summary(self) -> RunSummary:
        was_live = self.is_live
        try:
            results = Results.model_validate_json(self.summary_path.read_bytes())
        except (OSError, ValidationError):  # the file only saves folding the events
            results = collect_results(self.preset, self.history())
        results.status = self.true_status(results.status, was_live)
        return self.summarise(results)

    def summarise(self, results: Results) -> RunSummary:
        model = self.listing_model()
        in_use = bool(model and model.in_use == self.record.version)
        summary = RunSummary(**vars(self.record), **vars(results), in_use=in_use)
        if model and self.record.version in model.held_back:
            note = (
                f"Version {self.record.version} is kept, but was not put in use. --force overrides "
                f"that, and so does `birt-tui models use {shlex.quote(model.name)} "
                f"{self.record.version}`."
            )
            summary.held_back, summary.warnings = True, [*dict.fromkeys([*summary.warnings, note])]
        return summary

    def listing_model(self) -> ModelFile | None:
        """The model in this home that counts the run among its versions."""
        model = find_model(self.record.model) if self.record.model else None
        is_listed = model and model.versions.get(self.record.version or 0) == self.reference
        return model if is_listed else None

    def true_status(self, recorded: Status, was_live: bool) -> Status:
        """Asking before and after the read keeps a run that just ended from looking killed."""
        if recorded in LIVE_STATUSES and not was_live and not self.is_live:
            return "interrupted"
        return recorded

    def rename(self, name: str) -> None:
        if not 1 <= len(name.strip()) <= 200:
            raise InputError("Cannot rename the run", "A name takes 1 to 200 characters.")
        self.update_record(name=name.strip())

    def relocate_data(self, folder: str | Path) -> None:
        """Say where the images are now. Resuming still checks that they are the same."""
        from birt_engine.config.presets.fields import settings_of
        from birt_engine.config.presets.loading import anchor_path, build_preset

        moved = anchor_path({"data.path": folder}, Path.cwd())
        preset = build_preset(settings_of(self.preset) | moved, f"of run {self.id}")
        with claim(self.path):
            self.update_record(preset=preset)

    def update_record(self, **changes: object) -> None:
        record = read_record(self.path).model_copy(update=changes)
        write_record(self.path, record)
        self.record = record
        if "preset" in changes:
            from birt_engine.config.presets.toml_text import to_toml

            replace_text(self.path / PRESET_FILE, to_toml(record.preset))

    def remove_working_files(self) -> None:
        """Those that only an unfinished run needs."""
        shutil.rmtree(self.checkpoints_path, ignore_errors=True)
        shutil.rmtree(self.inherited_path, ignore_errors=True)
        remove(self.path / TRACEBACK_FILE)
        remove_partial_files(self.path)

    def delete(self) -> None:
        if model := self.listing_model():
            raise InputError(
                f"Run {self.id} is version {self.record.version} of the model {model.name}",
                "`birt-tui models prune` removes a model's older versions, and `birt-tui models "
                "delete` all of them.",
            )
        with claim(self.path):  # refuses a run that another process holds
            folder = self.path.resolve()
        # What a kill leaves under this name is removed by a later command.
        retry_while_in_use(partial(folder.rename, leftover := partial_beside(folder)))
        retry_while_in_use(partial(shutil.rmtree, leftover))
        self.path.unlink(missing_ok=True)  # it may have been a link to the folder


class RunFollower:
    """Keeps a history up to date with a run's log, whoever writes it."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.history = RunHistory()
        self._reader = LogReader(run.events_path)
        self._recorded_status = self.history.status

    def poll(self) -> bool:
        """Fold in what is new, and say whether anything changed. A rewind replaces `history`."""
        shown_status, was_live = self.history.status, self.run.is_live
        events, rewound = self._reader.read()
        self.history.status = self._recorded_status
        if rewound:
            self.history = RunHistory()
        for event in events:
            self.history.apply(event)
        self._recorded_status = self.history.status
        self.history.status = self.run.true_status(self._recorded_status, was_live)
        return bool(events) or rewound or self.history.status != shown_status
