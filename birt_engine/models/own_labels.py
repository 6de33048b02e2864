"""Until its one caller imports from the new place."""

from birt_engine.models.wrong_labels import doubtful_labels as doubtful_labels
