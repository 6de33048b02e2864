"""The Typer commands. They import the app and torch only when they need them."""
