"""A new version's answers beside its parent's, on the same images."""

from collections import defaultdict
from collections.abc import Mapping

from birt_engine.models.change import Change
from birt_engine.models.stored_version import StoredVersion
from birt_engine.runs.assessment import Assessment
from birt_engine.runs.events import Compared
from birt_engine.runs.image_record import ImageRecord


def compare(
    parent: StoredVersion,
    change: Change,
    record: ImageRecord,
    now: Assessment | None,
    before: Mapping[str, str],
) -> Compared:
    """`before` has the parent's answers by digest, under its own names for the classes."""
    shared = {change.class_after(name) for name in parent.class_names}
    taught = list(dict.fromkeys(p.class_name for p in change.photos if p.role == "train"))
    by_class, of_taught = defaultdict(list), []
    for digest, verdict in zip(now.digests, now.verdicts, strict=True) if now else []:
        was_right = digest in before and change.class_after(before[digest]) == verdict.truth
        is_new = verdict.truth not in shared
        if digest in before and not is_new:
            by_class[verdict.truth].append((was_right, verdict.is_right))
        if verdict.truth in taught and (is_new or digest in before):
            of_taught.append((was_right, verdict.is_right))
    relabelled = sum(
        (image := record.find(old.digest)) is not None
        and old.digest not in change.relabelled
        and change.class_after(old.class_name) not in (None, image.class_name)
        for old in parent.record.images
    )
    return Compared(
        shared={name: _tally(outcomes) for name, outcomes in by_class.items()},
        taught=_tally(of_taught),
        new_classes=[name for name in record.class_counts if name not in shared],
        known_classes=[name for name in taught if name in shared],
        relabelled=relabelled,
    )


def _tally(outcomes: list[tuple[bool, bool]]) -> tuple[int, int, int]:
    return len(outcomes), sum(was for was, _ in outcomes), sum(now for _, now in outcomes)
