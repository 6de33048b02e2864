"""All that a model's screen shows, read on a thread, and the base class of its tabs."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from textual.containers import Vertical

from birt_engine import InputError, RunSummary, list_images
from birt_engine.models import ModelImage
from birt_engine.runs import ModelFile, Run
from birt_engine.runs import events as ev
from birt_tui.app.models.staged_edits import StagedEdits
from birt_tui.app.widgets.row_list import RowList


class Version(NamedTuple):
    number: int
    run: Run
    summary: RunSummary


@dataclass(frozen=True, eq=False)
class ModelState:
    file: ModelFile
    versions: dict[int, Version]
    faults: list[str]  # why the other versions cannot be read
    prepared: ev.Prepared  # this and the photos are of the version in use
    photos: list[ModelImage]

    @classmethod
    def read(cls, file: ModelFile, earlier: Self | None) -> Self:
        """A finished version never changes, so those of `earlier` are not read again."""
        known = {each.run.path: each for each in earlier.versions.values()} if earlier else {}
        versions, faults = {}, []
        for number in sorted(file.versions, reverse=True):
            try:
                if (version := known.get(folder := file.folder_of(number))) is None:
                    version = Version(number, run := Run(folder), run.summary())
                versions[number] = version
                version.summary.in_use = number == file.in_use
            except InputError as error:
                faults.append(str(error))
        if earlier and earlier.file.folder_of() == file.folder_of():
            return cls(file, versions, faults, earlier.prepared, earlier.photos)
        run = Run(file.folder_of())
        return cls(file, versions, faults, run.finished().prepared, list_images(run))

    @property
    def in_use(self) -> Version:
        return self.versions[self.file.in_use]

    @property
    def class_names(self) -> list[str]:
        return self.prepared.class_names


class ManageTab(Vertical):
    state: ModelState | None = None

    def __init__(self, edits: StagedEdits, id: str) -> None:
        super().__init__(id=id)
        self.edits = edits

    def show(self, state: ModelState) -> None:
        if state is not self.state:
            earlier, self.state = self.state, state
            self.draw(state, earlier)
        self.show_edits()

    def draw(self, state: ModelState, earlier: ModelState | None) -> None:
        raise NotImplementedError

    def show_edits(self) -> None:
        self.query_one(RowList).refresh()

    def take_focus(self) -> None:
        self.screen.set_focus(self.query_one(RowList))
