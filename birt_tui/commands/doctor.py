"""`birt-tui doctor`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from birt_engine import InputError, checks
from birt_engine.common import format_bytes
from birt_tui.commands.options import JsonOption, read_overrides
from birt_tui.console.output import FAILED_RUN, show, show_json, tell

RuntimeOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="runtime.KEY=VALUE", help="As for a run. May be repeated."),
]


def doctor(assignments: RuntimeOption = None, as_json: JsonOption = False) -> None:
    """Describe this machine, and check a few steps on its device against the CPU's."""
    from birt_tui.console.tables import facts

    runtime = read_overrides(assignments)
    if others := [key for key in runtime if not key.startswith("runtime.")]:
        raise InputError(f"Cannot check {others[0]}", "Only runtime.* keys concern the machine.")
    report = checks.check_machine(runtime)
    if as_json:
        show_json(report)
    else:
        show(facts(_findings(report)))
    for label, lines in (("Warning", report.warnings), ("Fault", report.faults)):
        for line in lines:
            tell(f"{label}: {line}")
    raise typer.Exit(FAILED_RUN if report.faults else 0)


def _findings(report: "checks.MachineReport") -> Iterator[tuple[str, str]]:
    machine, memory = report.machine, format_bytes(report.memory_bytes)
    limits = ", ".join(f"{cpus} by {source}" for source, cpus in report.cpu_limits.items())
    yield "Versions", ", ".join(f"{name} {version}" for name, version in machine.versions.items())
    yield "System", machine.platform
    yield "Device", f"{machine.device}: {machine.hardware}, {memory}"
    yield "Precision", f"{machine.precision}, with TF32" if machine.tf32 else machine.precision
    yield "Threads", f"{machine.threads} (CPUs: {limits})"
    for name, folder in report.folders.items():
        room = (
            "unusable" if folder.free_bytes is None else f"{format_bytes(folder.free_bytes)} free"
        )
        locking = ", locked by leases" if folder.lock == "lease" else ""
        yield name.capitalize(), f"{folder.path} ({room}{locking})"
    for index, (recipe, tried) in enumerate(report.steps.items()):
        outcome = "FAILED"
        if not tried.fault:
            outcome = f"{tried.steps} losses within {tried.difference:.0e} of the CPU's plain path"
        yield "" if index else "Steps", f"{recipe}: {outcome}"
