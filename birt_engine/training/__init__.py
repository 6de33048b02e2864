"""The one training loop, its stages and its optimisers."""
