"""Plain cross-entropy on each task in turn."""

from birt_engine.methods.base import Method


class Naive(Method):
    """No replay and no defence against forgetting: the floor."""

    title = "Naive"
