"""`birt-tui presets`."""

from pathlib import Path

import typer

import birt_engine
from birt_engine import InputError, training
from birt_engine.common import presets_folder
from birt_tui.commands.options import JsonOption, PresetArgument, SetOption, read_overrides
from birt_tui.console.output import plain, show, show_json, show_text, tell

commands = typer.Typer(help="List, print and check presets.", no_args_is_help=True)


@commands.command("list")
def list_all() -> None:
    """List the built-in presets, with their measured accuracy and time, and your own."""
    from birt_engine.config import list_presets, read_header
    from birt_tui.console.tables import table

    files = list_presets()
    built_in = [[file.name, *read_header(file.path)] for file in files if file.built_in]
    own = [
        [file.name, read_header(file.path).description, _outline(file.path)]
        for file in files
        if not file.built_in
    ]
    show(
        table(["Built-in", "Description", "Measured"], built_in, text_columns=3),
        *([table(["Yours", "Description", "Trains"], own, text_columns=3)] if own else []),
        plain(f"Your own presets go in {presets_folder()}"),
    )


def _outline(path: Path) -> str:
    from birt_engine.config import load_template

    try:
        preset = load_template(path)
    except InputError:
        return "(invalid)"
    return f"{preset.method} on {preset.data.dataset}"


@commands.command("show")
def show_one(
    preset: PresetArgument, assignments: SetOption = None, as_json: JsonOption = False
) -> None:
    """Print a preset as TOML, with every default filled in."""
    from birt_engine.config import load_template, to_toml

    loaded = load_template(preset, read_overrides(assignments))
    if as_json:
        show_json(loaded)
    else:
        show_text(to_toml(loaded))


@commands.command()
def check(preset: PresetArgument, assignments: SetOption = None) -> None:
    """Validate a preset, and say what it implies."""
    from birt_tui.console.tables import facts, table
    from birt_tui.descriptions import plan_facts

    plan = training.checked_plan(birt_engine.load_preset(preset, read_overrides(assignments)))
    sizes = ", ".join(str(len(task)) for task in plan.tasks)
    evaluation = f"{sum(plan.evaluation_counts):,} for {plan.preset.evaluated_on}"
    overview = [
        ("Preset", f"{plan.preset.name} is valid"),
        ("Classes by task", sizes),
        ("Images", f"{sum(plan.train_counts):,} for training, {evaluation}"),
        *plan_facts(plan).items(),
        *(
            [("Encoding", str(training.encoding_cost(plan)))]
            if training.encoding_cost(plan)
            else []
        ),
    ]
    gates = [
        [
            name,
            f"{g.probability:g}",
            f"{g.expected:,.1f}",
            "may never fire" if g.about_never else "",
        ]
        for name, g in plan.gates.items()
        if g.chances
    ]
    noise = [table(["Noise", "Probability", "Expected firings", ""], gates)] if gates else []
    show(facts(overview), *noise)
    for warning in [*plan.warnings, *plan.doubts]:
        tell(f"Warning: {warning}")


@commands.command()
def reference() -> None:
    """Print every preset key with its meaning, as Markdown."""
    from birt_tui.console.reference import reference_lines

    show_text("\n".join(reference_lines()) + "\n")
