"""One number in two spellings, such as the folder `00007` and the label `7`, is one class."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal

from birt_engine.data.layouts.groups import UNSPLIT, Group
from birt_engine.data.layouts.table import Survey, some

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE]\+[0-9]{1,2})?")
_NARROW_DIGITS = str.maketrans("０１２３４５６７８９", "0123456789")


def plain_number(name: str) -> str:
    """`007`, `7.0` and `7e+00` are `7`. A name that is no whole number stays as it is."""
    if _NUMBER.fullmatch(text := name.translate(_NARROW_DIGITS)):
        number = Decimal(text)
        if number == (whole := number.to_integral_value()):
            return f"{whole:f}"
    return name


def join_spellings(groups: Sequence[Group], train: str, survey: Survey) -> list[Group]:
    """Each number takes the spelling that most of its training images have."""
    trained: dict[str, Counter[str]] = defaultdict(Counter)
    for group in groups:
        if name := group.class_name:
            trained[plain_number(name)][name] += len(group.images) * (
                group.split in (train, UNSPLIT)
            )
    twice = [spellings for spellings in trained.values() if len(spellings) > 1]
    if not twice:
        return list(groups)
    pairs = some(" = ".join(spellings) for spellings in twice)
    is_surprising = any(len(+spellings) > 1 for spellings in twice)  # within the training images
    (survey.warnings if is_surprising else survey.notes).append(
        f"One number in two spellings is read as one class: {pairs}."
    )
    chosen = {name: spellings.most_common(1)[0][0] for spellings in twice for name in spellings}
    return [g._replace(class_name=chosen.get(g.class_name or "", g.class_name)) for g in groups]
