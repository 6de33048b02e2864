"""The learner, the cache of g's outputs, and scoring."""
