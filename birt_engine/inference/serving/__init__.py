"""Answering over HTTP with a model's version in use. It needs the `serve` extra."""

import logging

logging.getLogger(__name__).addHandler(logging.NullHandler())  # the engine prints nothing
