"""The commands and the terminal app of birt-tui. Nothing in here is public API."""
