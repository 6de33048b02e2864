"""What each tracker's file provides. The file is named after the library that it needs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from birt_engine.config.schema.runtime import Runtime
from birt_engine.runs.summary import RunRecord, RunSummary
from birt_engine.runs.trackers.points import Point

DEFAULT_PROJECT = "birt-tui"


class Tracker(ABC):
    """One process's connection to a tracked run. It imports its library when it is made."""

    destination: ClassVar[tuple[str, ...]] = ()  # the environment variables that say where it logs
    id: str  # of the tracked run

    @abstractmethod
    def __init__(self, run: RunRecord, folder: Path, id: str | None) -> None:
        """Continue the tracked run with that `id`, or begin one. Local files go in `folder`."""

    @abstractmethod
    def log(self, points: Sequence[Point], sent: int) -> None:
        """`sent` points came before these."""

    @abstractmethod
    def close(self, summary: RunSummary) -> None: ...


def tracker_named(name: str) -> type[Tracker]:
    module = import_module(f"{__package__}.{name}")
    return next(each for each in Tracker.__subclasses__() if each.__module__ == module.__name__)


def is_installed(name: str) -> bool:
    return find_spec(name) is not None


def tracker_doubts(runtime: Runtime) -> list[str]:
    return [
        f"Nothing is logged to {name}, which is not installed. Install the extra {name}."
        for name in runtime.tracker_names
        if not is_installed(name)
    ]


def final_figures(summary: RunSummary) -> dict[str, float]:
    """The headline percentages, under the same names for every method."""
    return {
        name: value
        for name, value in summary
        if isinstance(value, float) and name not in ("progress", "seconds", "images_per_second")
    }
