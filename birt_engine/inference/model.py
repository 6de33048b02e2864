"""Until its callers import from the new place."""

from birt_engine.training.learner.saved_model import load_saved_model as load_saved_model
