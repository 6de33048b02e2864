"""A version that only renames classes. It shares its parent's weights, and needs no torch."""

import time

from birt_engine.common.files import link_or_copy
from birt_engine.models.change import Change
from birt_engine.models.comparison import UNSCORED, compare, verdicts_by_digest
from birt_engine.runs import events as ev
from birt_engine.runs.assessment import Assessment
from birt_engine.runs.folder import Run
from birt_engine.runs.recorder import Recorder
from birt_engine.runs.saved_files import tensor_files, write_text_files


def save_renamed(recorder: Recorder, parent: Run, change: Change) -> None:
    parent.check_files()
    run, history, (prepared, saved) = recorder.run, parent.history(), parent.finished()
    before, assessment = parent.image_record(), parent.evaluation()
    record = change.edited(before)
    record.memory = before.memory

    def renamed(names: list[str]) -> list[str]:
        return [change.renamed.get(name, name) for name in names]

    answers = {
        digest: verdict.predicted for digest, verdict in verdicts_by_digest(assessment).items()
    }
    assessment = assessment and _renamed_assessment(assessment, change, run)
    for file in tensor_files(saved):
        link_or_copy(parent.path / file, run.path / file)
    described = {
        "tasks": [renamed(prepared.class_names)],
        "inherited_classes": [],
        "total_images": 0,
        "choices": [],
    }
    stored = {
        "text_files": write_text_files(run.path, record, assessment),
        "promise": saved.promise and saved.promise.renamed(change.renamed),
    }
    results = ev.MemoryUpdated | ev.Evaluated | ev.TaskEnded
    events: list[ev.Event] = [
        history.starts[-1].model_copy(update={"loading_seconds": 0.0}),
        prepared.model_copy(update=described),
        *(event for event in history.milestones if isinstance(event, results)),
        compare(
            prepared.class_names, before, change, record, verdicts_by_digest(assessment), answers
        ),
        saved.model_copy(update=stored),
    ]
    if assessment is None:
        events.insert(-1, ev.Noted(level="warning", text=UNSCORED, about_results=True))
    recorder.rewind(0)
    for event in events:
        recorder.emit(event.model_copy(update={"time": time.time()}))


def _renamed_assessment(assessment: Assessment, change: Change, run: Run) -> Assessment:
    def new(name: str) -> str:
        return change.renamed.get(name, name)

    verdicts = [
        verdict._replace(truth=new(verdict.truth), predicted=new(verdict.predicted))
        for verdict in assessment.verdicts
    ]
    kind = assessment.source.partition(" of ")[0]
    return Assessment(
        **dict(assessment)
        | {"class_names": list(map(new, assessment.class_names)), "verdicts": verdicts}
        | {"promise": assessment.promise and assessment.promise.renamed(change.renamed)}
        | {"source": f"{kind} of {run.record.name}", "warnings": []}
    )
