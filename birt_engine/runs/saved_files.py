"""The files that a finished run saves. They never change, so later runs share them by hard links.

weights.safetensors   the headline model; in a model's version, its f alone
base.safetensors      in a model's version, the frozen g and the untrained f
learner.safetensors   what the method needs to go on learning, without the memory's rows
rows/                 the rows of the memory and of test images, and the memory's features
images.json           the record of its images
evaluation.json       its answer for each evaluation image
"""

import hashlib
from pathlib import Path

from birt_engine.common.files import replace_text
from birt_engine.runs.assessment import Assessment
from birt_engine.runs.events import WeightsSaved
from birt_engine.runs.image_record import IMAGES_FILE, ImageRecord

WEIGHTS_FILE = "weights.safetensors"
BASE_FILE = "base.safetensors"
LEARNER_FILE = "learner.safetensors"
EVALUATION_FILE = "evaluation.json"
ROWS_FOLDER = "rows"
# The kinds of row: of the memory, of test images, and the memory's features under the untrained f.
MEMORY, TEST, FEATURES = "memory", "test", "features"


def row_file(sha256: str) -> Path:
    return Path(ROWS_FOLDER, f"{sha256[:32]}.safetensors")


def tensor_files(saved: WeightsSaved) -> dict[Path, str]:
    """Relative to the run's folder, with their SHA-256."""
    named = {
        WEIGHTS_FILE: saved.sha256,
        LEARNER_FILE: saved.learner_sha256,
        BASE_FILE: saved.base_sha256,
    }
    rows = {row_file(sha256): sha256 for kind in saved.row_files.values() for sha256 in kind}
    return {Path(name): sha256 for name, sha256 in named.items() if sha256} | rows


def write_text_files(
    folder: Path, record: ImageRecord, assessment: Assessment | None
) -> dict[str, str]:
    """Gives the SHA-256 of each, by its name."""
    texts = {IMAGES_FILE: record.model_dump_json()}
    if assessment:
        texts[EVALUATION_FILE] = assessment.model_dump_json()
    for name, text in texts.items():
        replace_text(folder / name, text)
    return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}
