"""The files that a model's versions share. They never change, so each version has a hard link."""

from pathlib import Path

from birt_engine.runs.events import WeightsSaved
from birt_engine.runs.image_record import IMAGES_FILE
from birt_engine.runs.record_file import RECORD_FILE

BASE_FILE = "base.safetensors"
ROWS_FOLDER = "rows"
# The kinds of row: of the memory, of test images, and the memory's features under the untrained f.
MEMORY, TEST, FEATURES = "memory", "test", "features"
TEXT_FILES = (RECORD_FILE, "events.jsonl", "evaluation.json", IMAGES_FILE)


def row_file(sha256: str) -> Path:
    return Path(ROWS_FOLDER, f"{sha256[:32]}.safetensors")


def tensor_files(saved: WeightsSaved) -> dict[Path, str | None]:
    """All of a version's, relative to its folder, with their SHA-256."""
    rows = {row_file(sha256): sha256 for kind in saved.row_files.values() for sha256 in kind}
    return {
        Path("weights.safetensors"): saved.sha256,
        Path("learner.safetensors"): saved.learner_sha256,
        Path(BASE_FILE): saved.base_sha256,
        **rows,
    }
