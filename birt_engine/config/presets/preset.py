"""A preset: the common settings, and the tables that methods declare."""

from functools import cache
from typing import Self

from pydantic import ValidationError, ValidationInfo, create_model, field_validator, model_validator

from birt_engine.config.presets.conflicts import find_conflicts
from birt_engine.config.schema.common import CommonSettings
from birt_engine.config.schema.data import STORED
from birt_engine.config.schema.section import Section
from birt_engine.methods.base import Traits
from birt_engine.methods.registry import (
    built_in_methods,
    find_method,
    method_named,
    plug_ins,
    tables_of,
)

CONFLICTS_CHECKED_BY_CALLER = "conflicts checked by caller"
_RECORDED_TRAITS = "_recorded_traits"


@cache
def _holder_of_tables(*plug_in_names: str) -> type[Section]:
    methods = built_in_methods() | {name: method_named(name) for name in plug_in_names}
    tables = {name: (table, table()) for name, table in tables_of(methods).items()}
    return create_model("Tables", __base__=Section, **tables)  # type: ignore[call-overload, no-any-return]


class Preset(CommonSettings):
    """Everything that decides a run.

    It holds the tables of all built-in methods, and a plug-in's only while that is its method, so
    that it never depends on a package that it does not use.
    """

    @field_validator("method")
    @classmethod
    def _known_method(cls, spelling: str, info: ValidationInfo) -> str:
        if info.context == STORED:
            return spelling
        if (name := find_method(spelling)) is None:
            raise ValueError(f"there is no method {spelling}")
        return name

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        if info.context == STORED:
            self._fill_stored_tables()
            return self
        self._fill_tables()
        if self.data.order_follows_seed:
            self.__dict__["data"] = self.data.model_copy(update={"class_order_seed": self.seed})
        method = method_named(self.method)
        if "replay" not in self.loss.model_fields_set:
            self.__dict__["loss"] = self.loss.model_copy(update={"replay": method.replay_weight})
        if imposed := method.imposed_model(self.model):
            self.__dict__["model"] = self.model.model_copy(update=imposed)
        if info.context != CONFLICTS_CHECKED_BY_CALLER and (conflicts := find_conflicts(self)):
            raise ValueError("; ".join(str(conflict.problem) for conflict in conflicts))
        return self

    def _fill_tables(self) -> None:
        given = self.model_extra or {}
        own = [] if self.method in built_in_methods() else [self.method]
        kept = _holder_of_tables(*own).model_fields
        others = [name for name in given if name not in kept and name in plug_ins().methods]
        tables = vars(_holder_of_tables(*own, *others).model_validate(given))
        object.__setattr__(self, "__pydantic_extra__", {name: tables[name] for name in kept})

    def _fill_stored_tables(self) -> None:
        """A run opens even if its plug-in has since gone or changed."""
        if find_method(self.method) == self.method:
            try:
                self._fill_tables()
                return
            except ValidationError:
                if self.method in built_in_methods():
                    raise
        built_in, given = _holder_of_tables(), self.model_extra or {}
        known = {name: table for name, table in given.items() if name in built_in.model_fields}
        object.__setattr__(self, "__pydantic_extra__", given | dict(built_in.model_validate(known)))

    def with_recorded(self, traits: Traits) -> Self:
        """A copy that tells of its method as a run recorded it, and needs no plug-in for that."""
        copy = self.model_copy()
        copy.__dict__[_RECORDED_TRAITS] = traits.model_copy(
            update={"title": traits.title or self.method}
        )
        return copy

    @property
    def traits(self) -> Traits:
        return self.__dict__.get(_RECORDED_TRAITS) or method_named(self.method).traits(self)

    @property
    def has_memory(self) -> bool:
        return self.traits.stores != "nothing"

    @property
    def finetunes(self) -> bool:
        return self.finetune.epochs > 0 and self.has_memory

    @property
    def headline_model(self) -> str:
        return self.traits.headline_model
