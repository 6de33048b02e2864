"""Data divided into what is trained on and what is evaluated on, cell by cell. Needs no torch."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from birt_engine.common.progress import Progress
from birt_engine.config.schema.data import Data
from birt_engine.data.builtin.source import Indices, LabelledImages, Pixels, Source
from birt_engine.data.cache.decoded import Decoded, decode_files, digest_of
from birt_engine.data.cache.row_cache import RowCache
from birt_engine.data.images.formats import HEIC_ENDINGS, ending
from birt_engine.data.layouts.table import Row, Split, Survey, counted
from birt_engine.data.picture_warnings import picture_warnings
from birt_engine.data.tasks.curriculum import Curriculum, ImageCounts, Place, evaluated_split
from birt_engine.data.tasks.hold_out import HoldOut

_DECODED_IN_A_MOMENT = 1000


@dataclass(frozen=True)
class Selection:
    """Images in the order of a curriculum's cells."""

    pixels: Pixels | RowCache
    places: Indices  # among the pixels
    files: list[str] | None = None
    digests: list[bytes] | None = None  # of each image's pixels
    identities: list[bytes] | None = None  # of each image as it came, before any resizing


@dataclass(frozen=True)
class SplitData:
    curriculum: Curriculum
    train: Selection
    evaluation: Selection
    notes: list[str]
    warnings: list[str]
    has_test_split: bool
    cache: Path | None = None  # the folder of the decoded images


def counts_of_source(source: Source) -> ImageCounts:
    splits = {"train": source.train} | ({"test": source.test} if source.test else {})
    counts = (np.bincount(s.labels, minlength=len(source.class_names)) for s in splits.values())
    return ImageCounts.of_counts(source.class_names, *(each.tolist() for each in counts))


def split_source(source: Source, curriculum: Curriculum, data: Data) -> SplitData:
    counts = counts_of_source(source)
    hold_out = HoldOut(counts, data)
    is_tested = evaluated_split(counts.split_names, data) == "test"
    evaluated = source.test if source.test and is_tested else source.train
    train, evaluation = [], []
    for cell in curriculum.cells:
        label = source.class_names.index(cell.class_name)
        for_training, for_evaluation = hold_out.choose(cell, None)
        train.append(np.flatnonzero(source.train.labels == label)[for_training])
        evaluation.append(np.flatnonzero(evaluated.labels == label)[for_evaluation])
    return SplitData(
        curriculum,
        _select_from(source.train, np.concatenate(train)),
        _select_from(evaluated, np.concatenate(evaluation)),
        curriculum.notes,
        curriculum.warnings,
        has_test_split=evaluated is source.test,
    )


def _select_from(images: LabelledImages, places: Indices) -> Selection:
    originals = images.pixels if images.originals is None else images.originals
    identities = [digest_of(originals[place].tobytes()) for place in places]
    digests = identities if originals is images.pixels else None
    return Selection(images.pixels, places, digests=digests, identities=identities)


def open_images(
    survey: Survey, splits: Collection[Split], data: Data, progress: Progress
) -> Decoded:
    """Decode these splits. An unreadable image leaves the table, as a fault or with a warning."""
    files = [row.file for row in survey.rows if row.split in splits]
    if len(files) > _DECODED_IN_A_MOMENT:  # fewer are worth the wait, to list all faults at once
        survey.refuse()
    decoded = decode_files(files, survey, data, progress)
    # HEIC has many variants that its decoder lacks, and is left out without the extra anyway.
    skipped = [f for f in decoded.unreadable if data.skip_unreadable or ending(f) in HEIC_ENDINGS]
    if skipped:
        count, examples = counted(len(skipped), "image"), survey.some_files(skipped)
        cause = " ".join(decoded.unreadable[skipped[0]].split()).rstrip(".")
        remedy = "" if data.skip_unreadable else " pillow-heif fails on them: convert to JPEG."
        survey.warnings.append(
            f"Left out {count} that cannot be read: {examples} ({cause}).{remedy}"
        )
        survey.skipped += skipped
    if refused := sorted(decoded.unreadable.keys() - set(skipped)):
        survey.faults += [f"{file} cannot be read: {decoded.unreadable[file]}" for file in refused]
        survey.warnings.append("data.skip_unreadable=true leaves out images that cannot be read.")
    trained = {row.class_name for row in survey.rows if row.split == "train"}
    survey.rows = [row for row in survey.rows if row.file not in decoded.unreadable]
    if "train" in splits and not refused:
        lost = trained - {row.class_name for row in survey.rows if row.split == "train"}
        survey.faults += [f"class {name} has no readable training images" for name in sorted(lost)]
    return decoded


def splits_in_use(survey: Survey, data: Data) -> set[Split]:
    return {"train", evaluated_split(survey.split_names, data)}


def split_files(survey: Survey, decoded: Decoded, curriculum: Curriculum, data: Data) -> SplitData:
    members: dict[Place, list[Row]] = defaultdict(list)
    for row in survey.rows:
        members[row.class_name, row.domain, row.split].append(row)
    hold_out = HoldOut(ImageCounts.of_survey(survey), data)
    train: list[Row] = []
    evaluation: list[Row] = []
    for cell in curriculum.cells:
        trained = members[cell.class_name, cell.domain, "train"]
        evaluated = members[cell.class_name, cell.domain, cell.evaluated]
        for_training, for_evaluation = hold_out.choose(cell, [row.file for row in trained])
        train += [trained[place] for place in for_training]
        evaluation += [evaluated[place] for place in for_evaluation]
    seen = picture_warnings(train, evaluation, decoded, survey, data)
    return SplitData(
        curriculum,
        select(train, decoded),
        select(evaluation, decoded),
        [*survey.notes, *curriculum.notes],
        [*survey.cautions, *curriculum.warnings, *seen],
        any(cell.evaluated == "test" for cell in curriculum.cells),
        decoded.folder,
    )


def select(rows: Sequence[Row], decoded: Decoded) -> Selection:
    places = np.array([decoded.row_of[row.file] for row in rows], np.int64)
    digests, contents = (decoded.records[name][places].tolist() for name in ("digest", "content"))
    return Selection(decoded.pixels, places, [row.file for row in rows], digests, contents)
