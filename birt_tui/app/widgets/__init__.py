"""The widgets of the app, grouped by feature."""
