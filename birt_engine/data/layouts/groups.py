"""Groups: related images, which stay on one side of every split.

The survey reads the groups that a label file's column or the files' paths state. `join_groups` then
joins these with the copies that augmenting tools have named, and with those that the pixels show.
"""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from birt_engine.common.text import counted, some
from birt_engine.config.schema.data import Data
from birt_engine.data.layouts.names import NO_VALUE, NONE, plain_number
from birt_engine.data.layouts.table import Row, Survey

Link = tuple[int, int]  # two places in a table
# The widest kinds come first, as a patient has several lesions. The second list needs `_id`.
_SUBJECTS = (
    "patient|subject|participant|individual|person|lesion|specimen|slide|session|video|burst"
)
_THINGS = "group|case|study|series|exam|animal|plant|part|product|user|clip|sequence|seq|scene"
_ID = r"[\W_]?(?:id|uid|instanceuid|no|nr|num|number|code)"
SUBJECT_HEADING = re.compile(rf"(?:.*[\W_])?({_SUBJECTS}){_ID}|(?:.*\.)?(patient)", re.IGNORECASE)
# These may as well head a class or an attribute.
_LIKELY_HEADING = re.compile(
    rf"(?:.*\.)?(?:({_SUBJECTS}|group)(?:[\W_]?name)?|({_THINGS}){_ID})", re.IGNORECASE
)
_IN_A_PATH = re.compile(
    r"(?<![a-z])(patient|subject|sub|participant|lesion|case)[-_ ]?(\d+)", re.IGNORECASE
)
_CHANGE = (
    r"aug(ment(ed|ation))?|[hv]?flip(ped)?(lr|tb|ud|[hv])?|mirror(ed)?|rot(ated?|ation)?|"
    r"(new)?\d+deg(flip(lr|tb))?|blur(red)?|nois[ey]|bright(ness|er)?|contrast|zoom(ed)?|"
    r"shift(ed)?|shear(ed)?|crop(ped)?|jitter(ed)?|copy"
)
_DETAIL = r"([-_ ]?(\(?-?\d+\)?|horizontal|vertical|left|right|c?cw|[hv]|lr|ud|tb)(?![a-z]))"
# Each finds the original's name in that of a copy.
_COPY_NAMES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<name>.+?)(_(jpe?g|png|bmp|tiff?|webp))?\.rf\.\w+",  # Roboflow
        r".*_original_(?P<name>.+)\.\w+_[0-9a-f-]{36}",  # Augmentor
        rf"(?P<name>.+?)([-_. ]+({_CHANGE}|orig(inal)?){_DETAIL}{{0,2}}+)+",  # 12_rot90, 12 - Copy
        rf"(copy of |({_CHANGE})(-?\d+)?[-_ ](\d+_(?=.*[a-z]))?)+(?P<name>.+)",  # aug_3_IMG_12
    )
]
_MOST_USUAL_COPIES = 12
MOST_COPIES = 100  # of one picture; any more, and they only share a name or a look


@lru_cache
def group_heading(headings: tuple[str, ...], wanted: str | None) -> str | None:
    """The one that `data.group` names, or else the one that is likeliest to name a subject."""
    if wanted:
        return next((h for h in headings if h.casefold() == wanted.casefold() != NONE), None)
    kinds = f"{_SUBJECTS}|{_THINGS}".split("|")
    matches = {
        h: m[1] or m[2]
        for h in headings
        if (m := SUBJECT_HEADING.fullmatch(h) or _LIKELY_HEADING.fullmatch(h))
    }
    return min(matches, key=lambda heading: kinds.index(matches[heading].lower()), default=None)


def stated_group(evidence: str, value: str) -> str | None:
    """It tells its evidence, but not the value, which may be a patient's number."""
    is_gap = value.lower() in ("", "-1", "none", "unknown") or NO_VALUE.fullmatch(value)
    return None if is_gap else f"{evidence}:{_hashed(plain_number(value))}"


def _hashed(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]


def read_groups(survey: Survey, data: Data, by_column: Mapping[str, str], is_lesson: bool) -> None:
    """Gives the survey's rows the groups that a column, `data.group` or their paths state."""
    if data.group == NONE:
        return
    groups = [by_column.get(row.file) for row in survey.rows]
    if not any(groups):
        groups = _by_pattern(survey, data.group) if data.group else _by_path(survey)
    pairs = {(row.class_name, group) for row, group in zip(survey.rows, groups, strict=True)}
    # Where no class has two subjects, telling them apart is the very task, or the lesson is small.
    if data.group or is_lesson or len(pairs) > len({name for name, _ in pairs}):
        survey.rows = [
            row._replace(group=group) if group else row
            for row, group in zip(survey.rows, groups, strict=True)
        ]


def _paths(survey: Survey) -> Iterator[str]:
    start = len(os.path.join(survey.root, ""))
    return (row.file[start:].replace(os.sep, "/") for row in survey.rows)


def _by_path(survey: Survey) -> list[str | None]:
    """A class that is named like a subject is no group."""
    named = {name for name in survey.class_names if _IN_A_PATH.search(name)}
    matches = (
        None if row.class_name in named else _IN_A_PATH.search(path)
        for row, path in zip(survey.rows, _paths(survey), strict=True)
    )
    return [
        match and stated_group(f"the {match[1].lower()} in their names", match[2])
        for match in matches
    ]


def _by_pattern(survey: Survey, text: str) -> list[str | None]:
    try:
        pattern = re.compile(text)
    except re.error as error:
        survey.faults.append(f"data.group is neither a column nor a regular expression: {error}")
        return [None] * len(survey.rows)
    matches = [pattern.search(p.rpartition("/")[2]) or pattern.search(p) for p in _paths(survey)]
    if missed := [row.file for row, m in zip(survey.rows, matches, strict=True) if not m]:
        survey.warnings.append(
            f"data.group={text} is no column of a label file, and does not match the names of "
            f"{counted(len(missed), 'image')}, which stay ungrouped: {survey.some_files(missed)}."
        )
    values = ("/".join(m.groups("")) or m[0] if m else "" for m in matches)
    return [stated_group("data.group", value) for value in values]


def join_groups(survey: Survey, data: Data, copies: Iterable[Link] = ()) -> None:
    """Completes the rows' groups, and notes what was grouped. `copies` are links by the pixels.

    A group is named by a hash of its best evidence, so a patient has one name in every lesson.
    """
    rows = survey.rows
    if data.group == NONE:
        return
    stated = {place: row.group for place, row in enumerate(rows) if row.group}
    originals = _originals(rows)
    links: dict[str, list[Link]] = defaultdict(list)  # by evidence
    for evidence, keys in ((None, stated), ("the names of augmented copies", originals)):
        first: dict[str, int] = {}
        for place, key in keys.items():
            if first.setdefault(key, place) != place:
                links[evidence or key.rpartition(":")[0] or "earlier groups"].append(
                    (first[key], place)
                )
    roots = components(len(rows), [link for own in links.values() for link in own])
    if new := [(one, other) for one, other in copies if roots[one] != roots[other]]:
        links["pictures that are nearly the same, also when flipped or turned"] = new
        roots = components(len(rows), [link for own in links.values() for link in own])
    sizes = Counter(roots)
    names: dict[int, tuple[bool, bool, str]] = {}  # the least of a group is from its best evidence
    for place, row in enumerate(rows):
        if place in stated or place in originals or sizes[roots[place]] > 1:
            known = stated[place].rpartition(":")[2] if place in stated else None
            name = (
                not known,
                place not in originals,
                known or _hashed(originals.get(place, row.file)),
            )
            names[roots[place]] = min(name, names.get(roots[place], name))
    survey.rows = [
        row._replace(group=names[root][2]) if root in names else row
        for row, root in zip(rows, roots, strict=True)
    ]
    if large := [size for size in sizes.values() if size > 1]:
        survey.notes.append(
            f"{sum(large):,} related images form {counted(len(large), 'group')}, found by "
            f"{some(links)}. No group is both trained on and scored."
        )


def components(count: int, links: Sequence[Link]) -> list[int]:
    """For each place, a number that it shares with all those that links lead to."""
    if not links:
        return list(range(count))
    from scipy.sparse import coo_array, csgraph  # slow to import

    graph = coo_array(([True] * len(links), tuple(zip(*links, strict=True))), shape=(count, count))
    numbers: list[int] = csgraph.connected_components(graph, directed=False)[1].tolist()
    return numbers


def _originals(rows: Sequence[Row]) -> dict[int, str]:
    """For each copy that a tool has named, and for its original, the original's class and name."""
    places: dict[str, list[int]] = defaultdict(list)
    plain: dict[str, list[int]] = defaultdict(list)
    for place, row in enumerate(rows):
        stem = name = os.path.basename(row.file).rpartition(".")[0]
        for pattern in _COPY_NAMES:  # a copy may have been copied by another tool
            name = match["name"] if (match := pattern.fullmatch(name)) else name
        if name.casefold() != row.class_name.casefold():  # `ant_aug_7` is no copy of `ant`
            (plain if name == stem else places)[f"{row.class_name}/{name}"].append(place)
    originals = {}
    class_sizes = Counter(row.class_name for row in rows)
    for key, copies in places.items():
        # `cell_crop_1` and on may be all that a class has, and need not come from one picture.
        is_whole_class = len(copies) == class_sizes[rows[copies[0]].class_name]
        if len(copies) > (_MOST_USUAL_COPIES if is_whole_class else MOST_COPIES):
            continue
        # Where folders number their files alike, a copy belongs to the original beside it.
        is_reused = len(plain[key]) > 1
        for place in [*plain[key], *copies]:
            originals[place] = f"{os.path.dirname(rows[place].file)}/{key}" if is_reused else key
    return originals
