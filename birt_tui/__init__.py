"""The commands and the terminal app of birt-tui. Nothing in here is public API."""

import time

# Before any slow import, so that --max-time counts the start-up too.
LAUNCHED = time.monotonic()
