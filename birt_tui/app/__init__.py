"""The Textual app, grouped by feature."""
