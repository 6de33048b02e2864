"""A change's answers beside its parent's, on the same images."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from birt_engine.models.change import Change
from birt_engine.runs.assessment import Assessment
from birt_engine.runs.events import Compared, Tally
from birt_engine.runs.image_record import ImageRecord

UNSCORED = "It could not be scored. Give it test photos, with `birt-tui teach --test`."


def predictions_of(assessment: Assessment | None) -> dict[str, str]:
    """By digest, the class that each image was given."""
    pairs = zip(assessment.digests, assessment.verdicts, strict=False) if assessment else ()
    return {digest: verdict.predicted for digest, verdict in pairs}


def compare(
    known: Sequence[str],
    parent_record: ImageRecord,
    change: Change,
    record: ImageRecord,
    taught: Sequence[str],
    assessment: Assessment | None,
    before: Mapping[str, str],
    held_out: Collection[str] | None = None,
) -> Compared:
    """`known` are the parent's classes, and `before` its answers by digest, under those names.

    A lesson is scored on the images that it `held_out`, or else on all those of its classes.
    """
    shared = {change.class_after(name) for name in known}
    by_class, of_taught = defaultdict(list), []
    scored = zip(assessment.digests, assessment.verdicts, strict=True) if assessment else ()
    for digest, verdict in scored:
        was_right = digest in before and change.class_after(before[digest]) == verdict.truth
        is_new = verdict.truth not in shared
        if digest in before and not is_new:
            by_class[verdict.truth].append((was_right, verdict.is_right))
        is_own = verdict.truth in taught if held_out is None else digest in held_out
        if is_own and (is_new or digest in before):
            of_taught.append((was_right, verdict.is_right))
    relabelled = sum(
        (image := record.find(old.digest)) is not None
        and old.digest not in change.relabelled
        and change.class_after(old.class_name) not in (None, image.class_name)
        for old in parent_record.images
    )
    return Compared(
        shared={name: _tally(outcomes) for name, outcomes in by_class.items()},
        taught=_tally(of_taught),
        new_classes=[name for name in record.class_counts if name not in shared],
        known_classes=[name for name in taught if name in shared],
        relabelled=relabelled,
    )


def _tally(outcomes: list[tuple[bool, bool]]) -> Tally:
    return Tally(len(outcomes), sum(was for was, _ in outcomes), sum(now for _, now in outcomes))
