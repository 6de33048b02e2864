"""One run's answers beside an earlier one's, on the same images."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from birt_engine.models.change import Change
from birt_engine.models.guard import Evidence, PairedAnswer, objections
from birt_engine.runs.assessment import Assessment, Verdict
from birt_engine.runs.events import Compared, Tally
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import ImageRecord

UNSCORED = "It could not be scored. Give it test photos, with `birt-tui teach --test`."


def verdicts_by_digest(assessment: Assessment | None) -> dict[str, Verdict]:
    return dict(zip(assessment.digests, assessment.verdicts, strict=False)) if assessment else {}


def tallies(verdicts: Mapping[str, Verdict], was_right: Mapping[str, bool]) -> dict[str, Tally]:
    """By class, of the images that are in both. Each is keyed by its digest."""
    by_class = defaultdict(list)
    for digest, verdict in verdicts.items():
        if digest in was_right:
            by_class[verdict.truth].append(Tally(1, was_right[digest], verdict.is_right))
    return {name: Tally.total(each) for name, each in by_class.items()}


def compare(
    known: Sequence[str],
    parent_record: ImageRecord,
    change: Change,
    record: ImageRecord,
    now: Mapping[str, Verdict],
    before: Mapping[str, str],
    taught: Sequence[str] = (),
    held_out: Collection[str] | None = None,
) -> Compared:
    """`known` are the parent's classes, and `before` its answers by digest, under those names.

    A lesson is scored on the images that it `held_out`, or else on all those of its classes.
    """
    shared = {change.class_after(name) for name in known}
    was_right = {d: False for d, verdict in now.items() if verdict.truth not in shared}
    was_right |= {d: change.class_after(before[d]) == now[d].truth for d in before.keys() & now}
    if held_out is None:
        held_out = {digest for digest, verdict in now.items() if verdict.truth in taught}
    own = {digest: verdict for digest, verdict in now.items() if digest in held_out}
    relabelled = sum(
        (image := record.find(old.digest)) is not None
        and old.digest not in change.relabelled
        and change.class_after(old.class_name) not in (None, image.class_name)
        for old in parent_record.images
    )
    return Compared(
        shared={name: tally for name, tally in tallies(now, was_right).items() if name in shared},
        taught=Tally.total(tallies(own, was_right).values()),
        new_classes=[name for name in record.class_counts if name not in shared],
        known_classes=[name for name in taught if name in shared],
        relabelled=relabelled,
    )


def compare_reencoded(parent: Run, record: ImageRecord, assessment: Assessment | None) -> Compared:
    """The parent cannot read the new rows, so only its stored answers count."""
    now, known = verdicts_by_digest(assessment), parent.finished().class_names
    before = {
        d: verdict.predicted for d, verdict in verdicts_by_digest(parent.evaluation()).items()
    }
    compared = compare(known, parent.image_record(), Change(), record, now, before)
    answers = [PairedAnswer(now[d].truth, before[d], now[d].predicted) for d in now if d in before]
    judged = list(dict.fromkeys(answer.truth for answer in answers))
    compared.objections = objections(Evidence(judged, answers, taught=[]))
    return compared
