"""The process that `birt-tui sweep` starts for each job: the engine's worker, with signals."""

import sys

from birt_engine import Control
from birt_engine.studies.sweeps import serve
from birt_tui.signals import stopping_on_signals

# -P keeps a user's random.py in the working folder from standing in for Python's.
WORKER_COMMAND = [sys.executable, "-P", "-m", "birt_tui.sweep_worker"]

if __name__ == "__main__":
    control = Control()
    with stopping_on_signals(control.stop):
        serve(control)
