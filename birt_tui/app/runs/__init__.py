"""The screens of one run, and of the history of all runs."""
