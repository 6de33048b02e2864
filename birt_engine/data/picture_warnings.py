"""Warnings that take a look at the pictures themselves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from birt_engine.common.text import counted, some
from birt_engine.config.schema.data import Data
from birt_engine.data.cache.decoded import Decoded
from birt_engine.data.layouts.table import Row, Survey

_FLAWS = {
    "is_blank": "Blank pictures, with one colour all over, were found in",
    "was_cut_short": "Truncated JPEG files were read without their last bytes, for",
    "has_more_frames": "Only the first of several frames or pages is read, for",
}


def picture_warnings(
    train: Sequence[Row], evaluation: Sequence[Row], decoded: Decoded, survey: Survey, data: Data
) -> Iterator[str]:
    rows = [*train, *evaluation]
    digests = [decoded.entries[row.file].digest for row in rows]
    trained = dict(zip(digests, train, strict=False))
    pairs = zip(digests[len(train) :], evaluation, strict=True)
    exact = {row: trained[digest] for digest, row in pairs if digest in trained}
    groups = {row.group: row for row in train if row.group}
    related = {r: groups[r.group] for r in evaluation if r.group in groups and r not in exact}
    purpose = "validation" if data.validation_share else "test"
    effect = (
        "so no figure counts them" if data.dataset == "folder" else "which flatters the accuracy"
    )
    for kind, leaks in (("duplicates of", exact), ("in one group with", related)):
        if leaks:
            yield (
                f"{len(leaks):,} of {len(evaluation):,} {purpose} images are {kind} training "
                f"images, {effect}: {_twins(list(leaks.items()), survey)}."
            )
    copies: dict[bytes, dict[str, Row]] = defaultdict(dict)
    for digest, row in zip(digests, rows, strict=True):
        copies[digest].setdefault(row.class_name, row)
    if shared := [list(by_class.values()) for by_class in copies.values() if len(by_class) > 1]:
        count = counted(len(shared), "picture")
        yield f"Two classes hold duplicates of {count}: {_twins(shared, survey)}."
    facts = decoded.facts([row.file for row in rows])
    for flag, text in _FLAWS.items():
        if files := [rows[place].file for place in facts[flag].nonzero()[0]]:
            yield f"{text} {counted(len(files), 'image')}: {survey.some_files(files)}."
    if isinstance(ends := decoded.data.grey_range, list) and not data.white_level:
        (darkest, brightest), margin = facts["grey_range"].T, (ends[1] - ends[0]) / 2
        is_outside = (darkest < ends[0] - margin) | (brightest > ends[1] + margin)
        if files := [rows[place].file for place in is_outside.nonzero()[0]]:
            yield (
                f"Values far outside data.grey_range ({ends[0]:g} to {ends[1]:g}) were clipped in "
                f"{counted(len(files), 'image')}: {survey.some_files(files)}."
            )


def _twins(twins: Sequence[Sequence[Row]], survey: Survey) -> str:
    texts = (" = ".join(survey.relative(row.file) for row in rows[:2]) for rows in twins)
    return some(texts, len(twins))
