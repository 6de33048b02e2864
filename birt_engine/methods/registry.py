"""Finding methods: the files of this package, and the entry points of other packages."""

import pkgutil
import re
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from importlib.metadata import distributions, entry_points
from pathlib import Path
from typing import NamedTuple, get_args

from birt_engine.common.errors import InputError
from birt_engine.config.schema.common import CommonSettings
from birt_engine.config.schema.fields import fields_of
from birt_engine.config.schema.section import Section, plain_spelling
from birt_engine.methods.base import Filling, Method
from birt_engine.methods.source import OWN_PACKAGE, MethodSource, place_of, source_digest

ENTRY_POINT_GROUP = "birt_tui.methods"
Methods = dict[str, type[Method]]


class PlugIns(NamedTuple):
    methods: Methods
    packages: dict[str, str]  # by method
    faults: dict[str, str]  # why each of the others cannot be used


@cache
def built_in_methods() -> Methods:
    """A file's name is its method's. The default comes first."""
    found = {}
    for file in pkgutil.iter_modules([str(Path(__file__).parent)]):
        module = import_module(f"{__package__}.{file.name}")
        for value in vars(module).values():
            if _is_method(value) and value.__module__ == module.__name__:
                found[file.name] = value
    default = CommonSettings.model_fields["method"].default
    return {default: found[default]} | found


def _is_method(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Method) and value is not Method


@cache
def plug_ins() -> PlugIns:
    found = PlugIns({}, {}, {})
    for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name):
        package = point.dist.name if point.dist else point.module
        try:
            _check(point.name, method := point.load(), built_in_methods() | found.methods)
            source_digest(method.__module__)  # now, as the file may be edited once it is loaded
        except (Exception, SystemExit) as error:  # importing a package can raise anything
            found.faults[point.name] = (
                f"The plug-in {point.name} of the package {package} is broken. "
                f"{type(error).__name__}: {error}{place_of(error, point.module)}"
            )
        else:
            found.methods[point.name], found.packages[point.name] = method, package
    return found


def _check(name: str, method: type[Method], others: Methods) -> None:
    if not _is_method(method):
        raise TypeError("it must be a subclass of birt_engine.methods.Method")
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise ValueError("its name takes lower-case letters, digits and underscores")
    if method.fills_memory not in get_args(Filling):
        raise ValueError(f"its fills_memory must be one of {get_args(Filling)}")
    tables = tables_of(others)
    taken = [*others, *tables, *CommonSettings.model_fields, *dir(CommonSettings)]
    if plain_spelling(name) in map(plain_spelling, taken):
        raise ValueError(f"the name {name} is taken")
    for key, table in tables_of({name: method}).items():
        if not issubclass(table, Section) or (key != name and tables.get(key) is not table):
            raise TypeError("its settings must be a nested class Settings(Section)")
        table()
        for field in fields_of(table):
            try:
                _ = field.allowed
            except KeyError:
                raise TypeError(f"the editor has no control for its setting {field.key}") from None


def all_methods() -> Methods:
    return built_in_methods() | plug_ins().methods


def tables_of(methods: Mapping[str, type[Method]]) -> dict[str, type[Section]]:
    """The preset's tables that these methods declare."""
    tables: dict[str, type[Section]] = {}
    for name, method in methods.items():
        own = getattr(method, "Settings", None)
        tables |= {**method.tables, name: own} if own else method.tables
    return tables


def find_method(spelling: str) -> str | None:
    """A method's name, however it is spelt."""
    if spelling in built_in_methods():
        return spelling
    return {plain_spelling(name): name for name in all_methods()}.get(plain_spelling(spelling))


def method_named(name: str) -> type[Method]:
    if method := built_in_methods().get(name) or plug_ins().methods.get(name):
        return method
    remedy = "Install the package that adds it. `birt-tui methods` lists those that are there."
    raise InputError(f"No method {name}", plug_ins().faults.get(name, remedy))


@cache
def source_of(name: str) -> MethodSource:
    digest = source_digest(method_named(name).__module__)
    package = OWN_PACKAGE if name in built_in_methods() else plug_ins().packages[name]
    version = next((each.version for each in distributions(name=package)), None)
    return MethodSource(package=package, version=version, digest=digest)


def list_methods() -> list[dict[str, str | None]]:
    """Each one's `name`, `description` and `checked_against`, and a plug-in's `package`."""
    return [
        {
            "name": name,
            "description": method.description(),
            "checked_against": vars(method).get("checked_against", Method.checked_against),
            "package": plug_ins().packages.get(name),
        }
        for name, method in all_methods().items()
    ]
