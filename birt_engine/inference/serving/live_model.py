"""The model that a server answers with: its threads, and following the version in use.

A new version is loaded beside the old one, and replaces it by one assignment. A request takes the
predictor once, so one version gives all of its answer.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from birt_engine.common.errors import InputError
from birt_engine.common.workers import single_core_workers
from birt_engine.inference.predictor import Predictor
from birt_engine.runs.folder import Run
from birt_engine.runs.model_file import read_model
from birt_engine.training.learner.saved_model import on_usable_cores

POLL_SECONDS = 0.5
RETRY_SECONDS = 30.0  # for a version that could not be loaded
T = TypeVar("T")
log = logging.getLogger(__name__)


class LiveModel:
    def __init__(self, run: Run) -> None:
        self.name = run.record.model or run.id
        with on_usable_cores():
            self._one_core_each = single_core_workers()
            self._all_cores = ThreadPoolExecutor(1, "birt-predictor")
            self.predictor = self._all_cores.submit(self._load, run.path, None).result()
        self._jobs = 0
        self._failed: Path | None = None
        self._failed_at, self._fault = -math.inf, ""

    async def run(self, job: Callable[[], T]) -> T:
        """A lone job is quickest on every core. Several are quickest on a core each."""
        return await self._run_on(self._one_core_each if self._jobs else self._all_cores, job)

    async def _run_on(self, threads: ThreadPoolExecutor, job: Callable[[], T]) -> T:
        self._jobs += 1
        try:
            return await asyncio.wrap_future(threads.submit(job))
        finally:
            self._jobs -= 1

    async def follow(self) -> None:
        """Until it is cancelled. Each fault is logged once."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                await self._take_up(read_model(self.name).folder_of())
            except Exception as error:  # whatever is wrong, the last good version goes on
                if str(error) != self._fault:
                    self._fault, version = str(error), self.predictor.version
                    is_bug = not isinstance(error, InputError | OSError)
                    log.error("Still serving version %s. %s", version, error, exc_info=is_bug)

    async def _take_up(self, folder: Path) -> None:
        if folder == self._failed and time.monotonic() < self._failed_at + RETRY_SECONDS:
            return
        if folder != self.predictor.run.path:
            self._failed, self._failed_at = folder, time.monotonic()  # until it has loaded
            load = partial(self._load, folder, self.predictor)
            self.predictor = await self._run_on(self._all_cores, load)
        self._failed, self._fault = None, ""

    def _load(self, folder: Path, previous: Predictor | None) -> Predictor:
        predictor = Predictor(Run(folder), previous)
        predictor.warm_up()
        name = f"{self.name}@{predictor.version}" if predictor.version else f"run {self.name}"
        log.info("Loaded %s, with %d classes.", name, len(predictor.class_names))
        return predictor
