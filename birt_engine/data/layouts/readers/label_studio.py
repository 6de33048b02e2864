"""Label Studio's JSON export: tasks, each with the annotations that people made of one image."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from birt_engine.data.layouts.label_file import Annotation, LabelFile
from birt_engine.data.layouts.readers import Reader
from birt_engine.data.layouts.table import Ambiguity, Option


def read(file: LabelFile) -> Iterator[Annotation]:
    """A project may ask several questions of each image. `data.label_column` picks one by name."""
    match file.json:
        case [{"data": dict(), "annotations": list()}, *_] as tasks:
            answers = [list(_answers(task)) for task in tasks]
        case _:
            return
    counts = Counter(question for own in answers for question, _ in own)
    questions = [question for question, _ in counts.most_common()]
    chosen = str(file.data.label_column or "")
    if chosen and chosen not in questions and not chosen.startswith("annotations.result"):
        return  # it is some other key, which the reader of any JSON finds
    if chosen not in questions and questions:
        chosen = questions[0]
        options = [
            Option(f"the answers to {q}", {"data.label_column": q}, q == chosen) for q in questions
        ]
        if len(options) > 1:
            file.ambiguities.append(Ambiguity(f"{file.name} answers several questions.", options))
    for task, own in zip(tasks, answers, strict=True):
        texts = [value for value in task["data"].values() if isinstance(value, str)]
        yield Annotation(
            max(texts, key=lambda text: (file.index.knows(text), "." in text), default=""),
            [name for question, name in own if question == chosen],
            group=file.group_in(task["data"]),
            is_cancelled=bool(task["annotations"]) and not _standing(task),
        )


def _standing(task: dict[str, Any]) -> list[dict[str, Any]]:
    """The annotations that count: those marked as the truth, or else all but the cancelled."""
    made = [each for each in task["annotations"] if not each.get("was_cancelled")]
    return [each for each in made if each.get("ground_truth")] or made


def _answers(task: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each question's name, with a class that was chosen for it."""
    for result in (result for annotation in _standing(task) for result in annotation["result"]):
        for kind, names in result.get("value", {}).items():
            if kind in ("choices", "taxonomy") or kind.endswith("labels"):
                for name in names:  # in a taxonomy, each is a path down to a class
                    yield result.get("from_name", kind), name[-1] if kind == "taxonomy" else name


READER = Reader("Label Studio", (".json",), read)
