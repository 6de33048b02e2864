"""The keys that stage edits to a model's classes and photos, and apply them as one version."""

from typing import ClassVar

from textual import work
from textual.binding import Binding

from birt_engine import InputError
from birt_engine.models import ChangePlan, ModelImage, checked_name, plan_edit
from birt_tui.app.models.actions import ModelActionsScreen
from birt_tui.app.models.classes import ClassesTab
from birt_tui.app.models.photos import PhotoList, PhotosTab, suggestion_for
from birt_tui.app.models.state import ModelState
from birt_tui.app.widgets.choice import Choice, ClassChoice
from birt_tui.app.widgets.dialogs import Prompt, Question

_EDITS = ("rename", "merge", "remove", "relabel", "forget", "accept", "apply", "undo")


class EditingScreen(ModelActionsScreen):
    BINDINGS: ClassVar = [
        Binding("ctrl+r", "apply", "Apply", show=False, tooltip="Make one version of the edits"),
        Binding("ctrl+z", "undo", "Undo", show=False, tooltip="Take back the last edit"),
    ]

    def __init__(self, name: str) -> None:
        super().__init__()
        self.model, self.edits = name, self.app.staged_edits[name]
        self.state: ModelState | None = None
        self.classes_tab = ClassesTab(self.edits, "classes")
        self.photos_tab = PhotosTab(self.edits, "photos")

    def show_edits(self) -> None:
        raise NotImplementedError

    def possible_actions(self) -> dict[str, bool]:
        if self.state is None:
            return super().possible_actions() | dict.fromkeys(_EDITS, False)
        photo = self.photos_tab.current
        return super().possible_actions() | {
            **dict.fromkeys(("rename", "merge", "remove"), self._class_at_cursor is not None),
            **dict.fromkeys(("relabel", "forget"), photo is not None),
            "accept": self._suggested is not None,
            "apply": bool(self.edits) and not self.is_working,
            "undo": self.edits.can_undo,
        }

    @property
    def _known(self) -> list[str]:
        return self.state.class_names if self.state else []

    @property
    def _class_at_cursor(self) -> str | None:
        """By the name that it has after the staged edits."""
        row = self.classes_tab.current
        return self.edits.class_after(row.name) if row else None

    @property
    def _suggested(self) -> str | None:
        photo = self.photos_tab.current
        return suggestion_for(photo, self.edits) if photo else None

    def _move_class(self, name: str, to: str | None) -> None:
        self.edits.move_class(name, to, self._known)
        self.show_edits()

    @work
    async def action_rename(self) -> None:
        name, hint = self._class_at_cursor or "", "The name of another class merges the two."

        def rename(typed: str) -> None:
            self._move_class(name, checked_name(typed))

        await self.app.push_screen_wait(Prompt(f"Rename {name}", hint, {"Name": name}, rename))

    @work
    async def action_merge(self) -> None:
        if name := self._class_at_cursor:
            others = {n: n for n in self.edits.classes_after(self._known) if n != name}
            choice = Choice(f"Merge {name} into", "Its photos join that class.", others)
            if other := await self.app.push_screen_wait(choice):
                self._move_class(name, other)

    def action_remove(self) -> None:
        if name := self._class_at_cursor:
            self._move_class(name, None)

    def _move_photo(self, photo: ModelImage | None, to: str | None) -> None:
        if photo:
            self.edits.move_photo(photo.digest, photo.class_name, to)
            self.query_one(PhotoList).action_move(1)
            self.show_edits()

    @work
    async def action_relabel(self) -> None:
        photo, classes = self.photos_tab.current, self.edits.classes_after(self._known)
        if name := await self.app.push_screen_wait(ClassChoice("Which class is it?", classes)):
            self._move_photo(photo, name)

    def action_accept(self) -> None:
        if name := self._suggested:
            self._move_photo(self.photos_tab.current, name)

    def action_forget(self) -> None:
        self._move_photo(self.photos_tab.current, None)

    def action_undo(self) -> None:
        self.edits.undo()
        self.show_edits()

    def action_apply(self) -> None:
        arguments = self.edits.arguments()

        def check(_: object) -> ChangePlan | InputError:
            try:
                return plan_edit(self.model, **arguments)
            except InputError as error:
                return error

        self.in_thread("Checking the edits", check, self._confirm)

    @work
    async def _confirm(self, plan: ChangePlan | InputError) -> None:
        if isinstance(plan, InputError):
            question = Question(plan.title, [plan.message], {"d": "Discard all"})
        else:
            facts = [f"{plan.change}.", "Earlier versions stay until you prune them."]
            question = Question("Make the next version?", facts, {"y": "Apply", "d": "Discard all"})
        key = await self.app.push_screen_wait(question)
        is_started = (
            key == "y" and isinstance(plan, ChangePlan) and await self.app.start_run(plan.make_run)
        )
        if is_started or key == "d":
            self.edits.clear()
            self.show_edits()
