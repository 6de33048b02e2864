"""Testing and trying a finished run's model."""
