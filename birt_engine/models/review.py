"""Labelling a model's photos: the answers so far, undoing them, and teaching them. No torch."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from birt_engine.common.errors import InputError
from birt_engine.common.text import counted
from birt_engine.data.layouts.names import spelling
from birt_engine.inference.prediction import SortedPhoto
from birt_engine.models.change import Photo
from birt_engine.models.class_names import checked_name, near
from birt_engine.models.opening import is_unchanged
from birt_engine.models.planning import ChangePlan, open_version, plan_edit, plan_teaching
from birt_engine.models.saved_answers import Answer, read_answers, save_answers
from birt_engine.runs.folder import Run


class Review:
    """Of one version. Opening it drops the saved answers that the version has been taught."""

    def __init__(self, model: str | Path | Run) -> None:
        self.run = open_version(model)[0]
        self.model, self._record = str(self.run.record.model), self.run.image_record()
        self._known = self.run.finished().class_names
        self._aliases = self.run.aliases
        self.answers: dict[str, Answer] = {}  # by the digest of the pixels
        self._history: list[dict[str, Answer | None]] = []  # what each step replaced
        taught = []
        for answer in read_answers(self.model):
            known = self._record.find(answer.digest, answer.pixels)
            label, meant = (self._now(name) for name in (answer.label, answer.class_name))
            if label == (known.class_name if known else None):
                self.answers[answer.pixels] = answer._replace(class_name=meant, label=label)
            elif known:
                taught.append(answer.pixels)
        if taught:
            save_answers(self.model, [], taught)

    def _now(self, name: str | None) -> str | None:
        """A class may have been renamed since."""
        return name and self._aliases.get(name, name)

    @property
    def untaught(self) -> list[Answer]:
        """Neither a skip nor a label that was confirmed has anything to teach."""
        return [a for a in self.answers.values() if a.class_name not in (None, a.label)]

    @property
    def new_classes(self) -> list[str]:
        """The latest first."""
        names = dict.fromkeys(answer.class_name for answer in reversed(self.answers.values()))
        return [name for name in names if name and name not in self._known]

    @property
    def classes(self) -> list[str]:
        return [*self.new_classes, *self._known]

    def classes_like(self, typed: str) -> list[str]:
        """What a user who types this may mean. Last comes the text itself, if that is new."""
        if not typed.strip():
            return self.classes
        name, classes = self._now(checked_name(typed)) or "", self.classes
        found = [each for each in classes if spelling(name) in spelling(each)]
        found.sort(key=lambda each: (each != name, spelling(each).find(spelling(name)), len(each)))
        return list(dict.fromkeys(filter(None, [*found, near(name, classes), name])))

    def to_ask(self, photos: Iterable[SortedPhoto]) -> list[SortedPhoto]:
        """One of each set of copies. Those that have an answer go last."""
        distinct: dict[str, SortedPhoto] = {}
        for photo in photos:
            distinct.setdefault(photo.pixels, photo)
        moved = [
            answer._replace(path=photo.path, digest=photo.digest)
            for photo in distinct.values()
            if (answer := self.answers.get(photo.pixels)) and answer.path != photo.path
        ]
        if moved:
            self._save({answer.pixels: answer for answer in moved})
        return sorted(distinct.values(), key=lambda photo: photo.pixels in self.answers)

    def give(self, labels: Iterable[tuple[SortedPhoto, str | None]]) -> None:
        """One step, which `undo` takes back whole. A class of None skips the photo."""
        given = {p.pixels: Answer(p.pixels, p.digest, p.path, name, p.label) for p, name in labels}
        earlier = {pixels: self.answers.get(pixels) for pixels in given}
        self._save({**given})
        self._history.append(earlier)

    def undo(self) -> list[str]:
        """Gives the photos of the last step, by their pixels."""
        if not self._history:
            raise InputError("Nothing to undo", "Go to a photo, and give it another answer.")
        self._save(self._history[-1])
        return list(self._history.pop())

    @property
    def has_steps(self) -> bool:
        return bool(self._history)

    def after_lesson(self) -> "Review":
        """Of the version that is now in use. The steps since `forget_steps` can still be undone."""
        following = Review(self.model)
        following._history = self._history
        return following

    def forget_steps(self) -> None:
        self._history.clear()

    def _save(self, answers: dict[str, Answer | None]) -> None:
        save_answers(self.model, filter(None, answers.values()), answers)
        for pixels, answer in answers.items():
            self.answers.pop(pixels, None)
            if answer:
                self.answers[pixels] = answer

    def plan(self, answers: Sequence[Answer]) -> ChangePlan:
        """The version that these answers make. One whose file has changed or gone is left out."""
        new = [answer for answer in answers if answer.label is None]
        photos = [Photo(a.path, str(a.class_name)) for a in new if is_unchanged(a.path, a.digest)]
        relabelled = {a.digest: str(a.class_name) for a in answers if a.label is not None}
        if lost := len(new) - len(photos):
            note = f"The files of {counted(lost, 'answer')} have changed or gone. "
            note += "Review the folder where they are now, and their answers are found again."
            if not (photos or relabelled):
                raise InputError("Nothing to teach", note)
        if photos:
            # A new name that is spelt almost like a known one was chosen in sight of that one.
            own = {p.class_name: p.class_name for p in photos if p.class_name not in self._known}
            plan = plan_teaching(self.model, photos=photos, aliases=own)
            plan.change.relabelled = relabelled
        else:
            plan = plan_edit(self.model, relabel=dict(relabelled.items()))
        plan.change.warnings += [note] if lost else []
        return plan
