"""`birt-tui --help`, with the commands under a heading for each kind of reader."""

from typing import Any

from typer.core import TyperGroup

GROUPS = {
    "Run experiments": ["run", "resume", "sweep", "queue", "runs", "report", "presets", "methods"],
    "Keep a model of your photos": [
        "learn",
        "teach",
        "edit",
        "reencode",
        "images",
        "sort",
        "review",
        "models",
    ],
    "Use a model or a finished run": ["predict", "explain", "evaluate", "serve"],
    "Your data and your machine": ["sample", "data", "cache", "doctor"],
}
EPILOG = "To export a model as ONNX: birt-tui runs export MODEL --format onnx"


class CommandsByReader(TyperGroup):
    """Typer groups commands only when Rich draws the help, and Rich is slow to import."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, names in GROUPS.items():
            rows = [(f"{name:8}", self.commands[name].get_short_help_str(150)) for name in names]
            with formatter.section(heading):
                formatter.write_dl(rows)
