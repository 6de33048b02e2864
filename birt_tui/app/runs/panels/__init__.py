"""The panels of one run: live, saved, or written by another process."""
