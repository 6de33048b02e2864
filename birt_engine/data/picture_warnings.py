"""Warnings that take a look at the pictures themselves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from birt_engine.config.schema.data import Data
from birt_engine.data.cache.decoded import Decoded
from birt_engine.data.images.near_duplicates import near_duplicates
from birt_engine.data.images.pictures import white_level_of
from birt_engine.data.layouts.table import Row, Survey, counted, some


def picture_warnings(
    train: Sequence[Row], evaluation: Sequence[Row], decoded: Decoded, survey: Survey, data: Data
) -> Iterator[str]:
    rows = [*train, *evaluation]
    records = decoded.records[[decoded.row_of[row.file] for row in rows]]
    digests = records["digest"].tolist()
    trained = dict(zip(digests, train, strict=False))
    pairs = zip(digests[len(train) :], evaluation, strict=True)
    exact = {row: trained[digest] for digest, row in pairs if digest in trained}
    miniatures = records["miniature"]
    alike = near_duplicates(miniatures[len(train) :], miniatures[: len(train)]).items()
    near = {evaluation[row]: train[like] for row, like in alike if evaluation[row] not in exact}
    purpose = "validation" if data.validation_share else "test"
    for kind, leaks in (("duplicates", exact), ("near duplicates", near)):
        if leaks:
            is_left_out = leaks is exact and data.dataset == "folder"
            effect = "so no figure counts them" if is_left_out else "which flatters the accuracy"
            yield (
                f"{len(leaks):,} of {len(evaluation):,} {purpose} images are {kind} of training "
                f"images, {effect}: {_twins(list(leaks.items()), survey)}."
            )
    copies: dict[bytes, dict[str, Row]] = defaultdict(dict)
    for digest, row in zip(digests, rows, strict=True):
        copies[digest].setdefault(row.class_name, row)
    if shared := [list(by_class.values()) for by_class in copies.values() if len(by_class) > 1]:
        count = counted(len(shared), "picture")
        yield f"Two classes hold duplicates of {count}: {_twins(shared, survey)}."
    for flag, text in (
        ("is_blank", "Blank, with one colour all over"),
        ("was_cut_short", "Truncated, and read without the last bytes"),
    ):
        if files := [rows[place].file for place in records[flag].nonzero()[0]]:
            yield f"{text}: {counted(len(files), 'image')}, {survey.some_files(files)}."
    if not data.white_level and (peaks := [peak for peak in records["peak"].tolist() if peak]):
        yield from _depth_warnings(peaks)


def _twins(twins: Sequence[Sequence[Row]], survey: Survey) -> str:
    texts = (" = ".join(survey.relative(row.file) for row in rows[:2]) for rows in twins)
    return some(texts, len(twins))


def _depth_warnings(peaks: Sequence[int]) -> Iterator[str]:
    levels = sorted(set(map(white_level_of, peaks)))
    remedy = f"Set data.white_level={2 ** max(peaks).bit_length() - 1}"
    if len(levels) > 1:
        whites = some(map(str, levels))
        yield f"Deep grey images were scaled unalike, with white at {whites}. {remedy} for all."
    elif 3 * max(peaks) < levels[0]:
        yield f"Deep grey images reach only {max(peaks)} of {levels[0]}. {remedy} for contrast."
