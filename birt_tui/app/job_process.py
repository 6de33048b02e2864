"""A second process, which uses finished runs' models for the app.

There torch holds up no key, shares no random generator with a run that trains, and can be
cancelled at any moment. It is kept for a while between jobs, since importing torch takes seconds.
"""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from birt_engine import common
from birt_engine.common import Progress, start_thread

Result = TypeVar("Result")
_IDLE_SECONDS = 90  # then it exits, and gives back its GPU memory


class JobProcess:
    def __init__(self) -> None:
        self.worker: common.Worker | None = None
        self._turn = asyncio.Lock()
        self._closing: asyncio.TimerHandle | None = None

    async def run(self, job: Callable[[Progress], Result], progress: Progress) -> Result:
        """`job` and its result are pickled. Any failure is an InputError."""
        async with self._turn:
            if self._closing:
                self._closing.cancel()
            if self.worker is None or not self.worker.is_alive:
                self.close()
                self.worker = common.Worker()
            try:
                return await asyncio.wrap_future(self.worker.submit(job, progress))
            except asyncio.CancelledError:
                self.close()
                raise
            finally:
                self._closing = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.close)

    def close(self) -> None:
        if worker := self.worker:
            self.worker = None
            worker.kill()
            start_thread(worker.close, "close")
