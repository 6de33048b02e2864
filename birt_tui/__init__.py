"""The commands and the terminal app of birt-tui. Nothing in here is public API."""

import time

from birt_engine.system.cores import choose_waiting

# Before any slow import, so that --max-time counts the start-up too.
LAUNCHED = time.monotonic()
choose_waiting()  # before anything imports torch
