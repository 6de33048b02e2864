"""Opening a data set's images, and dividing them for training and evaluation. Needs no torch."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import PIL

from birt_engine.common.limits import stays_mapped
from birt_engine.common.progress import Progress
from birt_engine.common.text import counted
from birt_engine.config.schema.data import Data
from birt_engine.data.builtin.source import Indices, LabelledImages, Pixels, Source
from birt_engine.data.cache.decoded import Decoded, decode_files
from birt_engine.data.cache.row_cache import RowCache
from birt_engine.data.images.copies import find_copies
from birt_engine.data.images.digests import digest_of
from birt_engine.data.images.formats import HEIC_ENDINGS, ending
from birt_engine.data.images.pictures import resize_all
from birt_engine.data.layouts.groups import MOST_COPIES, Link, components, join_groups
from birt_engine.data.layouts.names import NONE, Split
from birt_engine.data.layouts.table import Row, Survey
from birt_engine.data.picture_warnings import picture_warnings
from birt_engine.data.tasks.curriculum import Curriculum, ImageCounts, evaluated_split
from birt_engine.data.tasks.hold_out import Arrange, hold_out, split_rows

_DECODED_IN_A_MOMENT = 1000
_ODD_PICTURES = 0.01  # the share of deep grey pictures, at each end, that may be clipped


@dataclass(frozen=True)
class ResizedRows:
    """A built-in set that is too large to enlarge at once."""

    pixels: Pixels
    data: Data

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.pixels.shape[:2], self.data.image_size, self.data.image_size

    def __getitem__(self, places: Indices) -> Pixels:
        rows = resize_all(
            self.pixels[np.ravel(places)], self.data.image_size, self.data.interpolation
        )
        return rows.reshape(np.shape(places) + rows.shape[1:])


@dataclass(frozen=True)
class Selection:
    """Images in the order of a curriculum's entries."""

    pixels: Pixels | RowCache | ResizedRows
    places: Indices  # among the pixels
    files: list[str] | None = None
    digests: list[bytes] | None = None  # of each image's pixels
    identities: list[bytes] | None = None  # of each image as it came, before any resizing
    groups: list[str | None] | None = None


@dataclass(frozen=True)
class SplitData:
    data: Data  # with what the images decided
    curriculum: Curriculum
    train: Selection
    evaluation: Selection
    notes: list[str]
    warnings: list[str]
    has_test_split: bool


def split_source(source: Source, data: Data, arrange: Arrange) -> SplitData:
    splits = [source.train, source.test] if source.test else [source.train]
    counts = (np.bincount(s.labels, minlength=len(source.class_names)).tolist() for s in splits)
    held = hold_out(ImageCounts.of_counts(source.class_names, *counts), data)
    curriculum, train, evaluation = arrange(held.counts), [], []
    evaluated = (
        splits[-1] if evaluated_split(held.counts.split_names, data) == "test" else source.train
    )
    for entry in curriculum.entries:
        label = source.class_names.index(entry.class_name)
        train.append(np.flatnonzero(source.train.labels == label)[held.train[entry.key]])
        evaluation.append(np.flatnonzero(evaluated.labels == label)[held.evaluation[entry.key]])
    count = sum(map(len, train + evaluation))
    is_large = stays_mapped(count * source.train.pixels.shape[1] * data.image_size**2)
    return SplitData(
        data,
        curriculum,
        _select_from(source.train, np.concatenate(train), data, is_large),
        _select_from(evaluated, np.concatenate(evaluation), data, is_large),
        curriculum.notes,
        curriculum.warnings,
        has_test_split=evaluated is source.test,
    )


def _select_from(images: LabelledImages, places: Indices, data: Data, is_large: bool) -> Selection:
    identities = [digest_of(images.pixels[place].tobytes()) for place in places]
    if images.pixels.shape[-1] == data.image_size:
        return Selection(images.pixels, places, digests=identities, identities=identities)
    resized = ResizedRows(images.pixels, data)
    if not is_large:
        return Selection(resized[places], np.arange(len(places)), identities=identities)
    how = ascii((data.image_size, data.interpolation, PIL.__version__)).encode()
    digests = [digest_of(identity + how) for identity in identities]  # which saves a pass over all
    return Selection(resized, places, digests=digests, identities=identities)


def open_images(
    survey: Survey, splits: Collection[Split], data: Data, progress: Progress
) -> Decoded:
    """Decodes these splits, and completes their rows' groups.

    An unreadable image leaves the table, as a fault or with a warning. If the training images are
    the first deep grey ones, the result's `data` has their range, which the caller must store.
    """
    files = [row.file for row in survey.rows if row.split in splits]
    if len(files) > _DECODED_IN_A_MOMENT:  # fewer are worth the wait, to list all faults at once
        survey.refuse()
    decoded = decode_files(files, survey, data, progress)
    if data.grey_range is None and not data.white_level and (ends := _grey_range(survey, decoded)):
        survey.notes.append(f"In deep grey images, {ends[0]:g} is black and {ends[1]:g} is white.")
        decoded = decode_files(
            files, survey, data.model_copy(update={"grey_range": ends}), progress
        )
    _drop_unreadable(survey, decoded, data)
    if data.group != NONE:
        progress("Looking for copies", 0, 0)
        others = [row for row in survey.rows if row.split not in splits]
        survey.rows = [row for row in survey.rows if row.split in splits]
        join_groups(survey, data, _copies(survey.rows, decoded))
        survey.rows += others
    return decoded


def _grey_range(survey: Survey, decoded: Decoded) -> list[float] | None:
    files = [r.file for r in survey.rows if r.split == "train" and r.file in decoded.entries]
    ends = decoded.facts(files)["grey_range"]
    if not len(ends := ends[~np.isnan(ends[:, 0])]):
        return None
    black = float(np.quantile(ends[:, 0], _ODD_PICTURES, method="lower"))
    white = float(np.quantile(ends[:, 1], 1 - _ODD_PICTURES, method="higher"))
    if black >= white:
        return None
    decimals = 2 - math.floor(math.log10(white - black))  # which leaves numbers that can be typed
    return [round(black, decimals), round(white, decimals)]


def _drop_unreadable(survey: Survey, decoded: Decoded, data: Data) -> None:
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
    if not refused:
        lost = trained - {row.class_name for row in survey.rows if row.split == "train"}
        survey.faults += [f"class {name} has no readable training images" for name in sorted(lost)]


def _copies(rows: Sequence[Row], decoded: Decoded) -> Iterator[Link]:
    """Equal pictures, and those of one class that are nearly the same."""
    first: dict[bytes, int] = {}
    by_class = defaultdict(list)  # of each picture, the first of its files
    for place, row in enumerate(rows):
        if (equal := first.setdefault(decoded.entries[row.file].digest, place)) != place:
            yield equal, place
        else:
            by_class[row.class_name].append(place)
    for places in by_class.values():
        links = find_copies(decoded.facts([rows[place].file for place in places])["signature"])
        # If very many are alike, or all of them, that is just how the class looks.
        most = min(MOST_COPIES, len(places) - 1)
        sizes = Counter(roots := components(len(places), links))
        yield from ((places[a], places[b]) for a, b in links if sizes[roots[a]] <= most)


def splits_in_use(survey: Survey, data: Data) -> set[Split]:
    return {"train", evaluated_split(survey.split_names, data)}


def split_files(survey: Survey, data: Data, arrange: Arrange, progress: Progress) -> SplitData:
    decoded = open_images(survey, splits_in_use(survey, data), data, progress)
    survey.refuse()
    curriculum, train, evaluation = split_rows(survey, data, arrange)
    seen = picture_warnings(train, evaluation, decoded, survey, data)
    return SplitData(
        decoded.data,
        curriculum,
        select(train, decoded),
        select(evaluation, decoded),
        [*survey.notes, *curriculum.notes],
        [*survey.cautions, *curriculum.warnings, *seen],
        any(entry.evaluated == "test" for entry in curriculum.entries),
    )


def select(rows: Sequence[Row], decoded: Decoded) -> Selection:
    entries = [decoded.entries[row.file] for row in rows]
    return Selection(
        decoded.pixels,
        np.array([entry.place for entry in entries], np.int64),
        files=[row.file for row in rows],
        digests=[entry.digest for entry in entries],
        identities=[entry.content for entry in entries],
        groups=[row.group for row in rows],
    )
