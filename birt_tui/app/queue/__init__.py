"""The queue of runs: the app's link to it, and its screen."""
