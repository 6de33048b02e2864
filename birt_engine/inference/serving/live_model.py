"""The model that a server answers with: its threads, and following the version in use.

A new version is loaded beside the old one, and replaces it by one assignment. A request takes the
predictor once, so one version gives all of its answer.
"""

import asyncio
import logging
import math
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from birt_engine.common.errors import InputError
from birt_engine.common.workers import single_core_workers
from birt_engine.inference.predictor import Predictor, choose_hardware, computing_on
from birt_engine.runs.folder import Run
from birt_engine.runs.model_file import find_model

POLL_SECONDS = 0.5
RETRY_SECONDS = 30.0  # for a version that could not be loaded
T = TypeVar("T")
log = logging.getLogger(__name__)


class LiveModel:
    def __init__(self, run: Run, follows: bool, device: str | None) -> None:
        self.name = run.record.model or run.id
        self.hardware = choose_hardware(run, device)
        self.is_deleted, self.stopped = False, threading.Event()
        self._follows, self._device, self._jobs = follows, device, 0
        self._failed: Path | None = None
        self._failed_at, self._fault = -math.inf, ""
        with computing_on(self.hardware):
            self._one_core_each = single_core_workers()
            self._all_cores = ThreadPoolExecutor(1, "birt-predictor")
            self._slow_work = ThreadPoolExecutor(1, "birt-slow-work")  # loading, large pictures
            self.predictor = self._all_cores.submit(self._load, run.path, None).result()
        # A thread and not a task, since an application that is mounted in another has no lifespan.
        if run.listing_model():
            arguments = weakref.ref(self), self.stopped
            threading.Thread(target=_watch, args=arguments, daemon=True).start()

    async def run(self, job: Callable[[], T], is_large: bool) -> T:
        """A lone job is quickest on every core, and several are quickest on a core each.

        Jobs with large pictures take turns in a thread of their own, so they hold up no others.
        """
        if is_large:
            return await asyncio.wrap_future(self._slow_work.submit(job))
        threads = self._one_core_each if self._jobs else self._all_cores
        self._jobs += 1
        try:
            return await asyncio.wrap_future(threads.submit(job))
        finally:
            self._jobs -= 1

    def catch_up(self) -> None:
        """With the model's file. Each fault is logged once."""
        try:
            if (model := find_model(self.name)) is None:
                if not self.is_deleted:
                    log.error("The model %s was deleted, so no request is answered.", self.name)
                self.is_deleted = True
            elif self._follows:
                self._take_up(model.folder_of())
            elif self.predictor.run.listing_model():
                self.is_deleted = False
        except Exception as error:  # whatever is wrong, the last good version goes on
            if str(error) != self._fault:
                self._fault, version = str(error), self.predictor.version
                is_bug = not isinstance(error, InputError | OSError)
                log.error("Still serving version %s. %s", version, error, exc_info=is_bug)

    def _take_up(self, folder: Path) -> None:
        if folder == self._failed and time.monotonic() < self._failed_at + RETRY_SECONDS:
            return
        if folder != self.predictor.run.path:
            self._failed, self._failed_at = folder, time.monotonic()  # until it has loaded
            self.predictor = self._slow_work.submit(self._load, folder, self.predictor).result()
        self._failed, self._fault, self.is_deleted = None, "", False

    def _load(self, folder: Path, previous: Predictor | None) -> Predictor:
        predictor = Predictor(Run(folder), self._device, previous)
        predictor.warm_up()
        name = f"{self.name}@{predictor.version}" if predictor.version else f"run {self.name}"
        log.info("Loaded %s, with %d classes.", name, len(predictor.class_names))
        return predictor


def _watch(reference: "weakref.ref[LiveModel]", stopped: threading.Event) -> None:
    """Until the server stops, or its application is dropped."""
    while not stopped.wait(POLL_SECONDS) and (model := reference()):
        model.catch_up()
        del model
