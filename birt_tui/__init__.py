"""The commands and the terminal app of birt-tui. Nothing in here is public API."""

import time

from birt_engine.common import limit_spinning

# Before any slow import, so that --max-time counts the start-up too.
LAUNCHED = time.monotonic()
limit_spinning()  # before anything imports torch
