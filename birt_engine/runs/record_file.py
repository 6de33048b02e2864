"""A run's record on disk, and why one may not open."""

from pathlib import Path

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from birt_engine.common.errors import InputError
from birt_engine.common.files import replace_text
from birt_engine.runs.migrations import FORMAT_VERSION, upgraded_record
from birt_engine.runs.summary import RunRecord

RECORD_FILE = "run.json"


def write_record(folder: Path, record: RunRecord) -> None:
    replace_text(folder / RECORD_FILE, record.model_dump_json(indent=2))


def read_record(folder: Path) -> RunRecord:
    try:
        record = from_json((folder / RECORD_FILE).read_bytes())
        if (version := record["format_version"]) > FORMAT_VERSION:
            message = f"It has format {version}, and this birt-tui reads up to {FORMAT_VERSION}"
            raise _too_new(folder, message)
        return RunRecord.model_validate_json(to_json(upgraded_record(record, folder)))
    except OSError as error:
        raise _damaged(folder, f"{RECORD_FILE}: {error.strerror}") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = " ".join([RECORD_FILE, *map(str, first["loc"])])
        if first["type"] == "extra_forbidden":
            raise _too_new(folder, f"This birt-tui does not know {place}") from error
        raise _damaged(folder, f"{place}: {first['msg']}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise _damaged(folder, f"{RECORD_FILE} is not a run's record ({error!r})") from error


def _too_new(folder: Path, reason: str) -> InputError:
    return InputError(f"Run {folder.name} is too new", f"{reason}: upgrade birt-tui.")


def _damaged(folder: Path, reason: str) -> InputError:
    return InputError(f"Damaged run {folder}", f"{reason}. Restore the file, or remove the folder.")
