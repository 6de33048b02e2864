"""The one training loop, and what carries a run through stops and restarts."""
