"""`birt-tui presets`."""

from collections.abc import Iterator
from itertools import groupby

import typer

from birt_engine import InputError, load_preset
from birt_engine.paths import presets_folder
from birt_engine.preset.fields import format_value, preset_fields, to_toml
from birt_engine.preset.library import PresetFile, list_presets
from birt_engine.preset.loading import parse_assignments
from birt_engine.text import format_bytes
from birt_tui.commands.options import JsonOption, PresetArgument, SetOption
from birt_tui.console.output import plain, show, show_json
from birt_tui.console.tables import facts, table

commands = typer.Typer(help="List, print and check presets.", no_args_is_help=True)


@commands.command("list")
def list_all() -> None:
    """List the built-in presets and your own."""
    rows = [[f.name, "built-in" if f.built_in else "yours", *_outline(f)] for f in list_presets()]
    show(
        table(["Name", "From", "Method", "Data", "Tasks", "Epochs"], rows, text_columns=4),
        plain(f"Your own go in {presets_folder()}"),
    )


def _outline(file: PresetFile) -> list[object]:
    try:
        preset = load_preset(file.path)
    except InputError:
        return ["(invalid)"]
    tasks = preset.data.tasks
    count = tasks if isinstance(tasks, int) else len(tasks)
    return [preset.method, preset.data.dataset, count, preset.training.epochs]


@commands.command("show")
def show_one(
    preset: PresetArgument, assignments: SetOption = None, as_json: JsonOption = False
) -> None:
    """Print a preset as TOML, with every default filled in."""
    loaded = load_preset(preset, parse_assignments(assignments or []))
    if as_json:
        show_json(loaded)
    else:
        print(to_toml(loaded), end="", flush=True)


@commands.command()
def check(preset: PresetArgument, assignments: SetOption = None) -> None:
    """Validate a preset, and say what it implies."""
    from birt_engine.plan import check_fit_on_host, plan_run

    plan = plan_run(load_preset(preset, parse_assignments(assignments or [])))
    check_fit_on_host(plan)
    sizes = ", ".join(str(len(task)) for task in plan.tasks)
    evaluation = f"{sum(plan.evaluation_counts):,} for {plan.preset.evaluated_on}"
    overview = [
        ("Preset", f"{plan.preset.name} is valid"),
        ("Classes by task", sizes),
        ("Images", f"{sum(plan.train_counts):,} for training, {evaluation}"),
        ("Parameters", f"{plan.parameters:,}"),
        ("Steps", f"{sum(plan.training_steps):,}, and {sum(plan.finetune_steps):,} of fine-tuning"),
        ("Memory", format_bytes(plan.memory_bytes)),
    ]
    gates = [
        [
            name,
            f"{gate.probability:g}",
            f"{gate.expected:,.1f}",
            "may never fire" * gate.about_never,
        ]
        for name, gate in plan.gates.items()
        if gate.chances
    ]
    noise = [table(["Noise", "Probability", "Expected firings", ""], gates)] if gates else []
    show(facts(overview), *noise)


@commands.command()
def reference() -> None:
    """Print every preset key with its meaning, as Markdown."""
    print("\n".join(_reference_lines()), flush=True)


def _reference_lines() -> Iterator[str]:
    yield "# Preset reference\n"
    yield "`birt-tui presets reference` prints this page from the schema. [Presets](presets.md) says"
    yield "how to write one. Names in brackets are the paper's symbols and the study's settings."
    for section, grouped in groupby(preset_fields().values(), key=lambda field: field.section):
        fields = list(grouped)
        yield f"\n## {section or 'Top level'}\n\n{fields[0].section_description}\n"
        yield "| Key | Default | Allowed | Meaning |\n|---|---|---|---|"
        for field in fields:
            default = "unset" if field.optional else f"`{format_value(field.default)}`"
            yield f"| `{field.key}` | {default} | {field.allowed} | {field.description} |"
