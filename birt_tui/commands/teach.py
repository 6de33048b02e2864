"""`birt-tui learn`, `teach`, `edit` and `reencode`: each trains a run, and prints its summary."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from birt_engine import Control, InputError, models, runs
from birt_engine.common import printable, some
from birt_tui.commands.options import (
    JsonOption,
    ModelArgument,
    SetOption,
    finished_run,
    has_terminal,
    read_overrides,
)
from birt_tui.commands.run import HeadlessOption, MaxTimeOption, control_for
from birt_tui.console.output import tell

TestOption = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="Labelled photos that every version is scored on."),
]
ForceOption = Annotated[
    bool,
    typer.Option("--force", help="Put the version in use even if it seems worse than its parent."),
]
FastOption = Annotated[
    bool,
    typer.Option("--fast", help="Use the small encoder alone: quicker, and less accurate."),
]


def _repeated(name: str, metavar: str, text: str) -> object:
    return typer.Option(name, metavar=metavar, help=f"{text} May be repeated.")


def learn(
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="Photos, such as a folder for each class.")
    ],
    name: Annotated[
        str | None, typer.Option(help="The model's name. By default, the folder's.")
    ] = None,
    test: TestOption = None,
    fast: FastOption = False,
    assignments: SetOption = None,
    headless: HeadlessOption = False,
    as_json: JsonOption = False,
    max_time: MaxTimeOption = None,
) -> None:
    """Make a named model from labelled photos."""
    control = control_for(max_time)
    plan = models.plan_learning(path, read_overrides(assignments), name=name, test=test, fast=fast)
    _train(plan, control, headless, as_json)


def teach(
    model: ModelArgument,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PATH...", help="Photos of new classes, of known ones, or of both."),
    ] = None,
    class_name: Annotated[
        str | None,
        typer.Option("--class", metavar="NAME", help="The class of them all. PATH may be a photo."),
    ] = None,
    test: TestOption = None,
    force: ForceOption = False,
    assignments: SetOption = None,
    renamings: Annotated[
        list[str] | None,
        _repeated("--as", "NAME=CLASS", "The class that a name in PATH stands for."),
    ] = None,
    headless: HeadlessOption = False,
    as_json: JsonOption = False,
    max_time: MaxTimeOption = None,
) -> None:
    """Teach more photos to a model, as its next version, or to a finished run, as a new run."""
    control = control_for(max_time)
    parent = models.teachable(finished_run(model) if model == "latest" else model)
    aliases = _pairs("--as", renamings, "NAME=CLASS", lambda _, name: name in _classes(parent))
    planned = partial(
        models.plan_teaching,
        parent,
        paths or [],
        read_overrides(assignments),
        class_name=class_name,
        test=test,
        force=force,
    )
    lesson = planned(aliases=aliases)
    if lesson.naming.doubtful and has_terminal() and not (headless or as_json):
        for name, like in lesson.naming.doubtful.items():
            question = printable(f"Is {name!r} the known class {like!r}?")
            aliases[name] = like if typer.confirm(question, default=None) else name
        lesson = planned(aliases=aliases)
    lesson.naming.refuse_doubts()
    for label, names in (("New classes", lesson.new), ("More images of", lesson.known)):
        if names:
            tell(f"{label}: {some(names)}")
    _train(lesson, control, headless, as_json)


def edit(
    model: ModelArgument,
    rename: Annotated[
        list[str] | None,
        _repeated("--rename", "OLD=NEW", "Rename a class, or merge it into another."),
    ] = None,
    remove: Annotated[
        list[str] | None, _repeated("--remove", "CLASS", "Remove a class, with its photos.")
    ] = None,
    relabel: Annotated[
        list[str] | None, _repeated("--relabel", "IMAGE=CLASS", "Correct a photo's class.")
    ] = None,
    forget: Annotated[
        list[str] | None, _repeated("--forget", "IMAGE", "Fit the model without a photo.")
    ] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Correct a model, as its next version.

    IMAGE is the photo's file, or a path or a digest that `birt-tui images` prints.
    """
    plan = models.plan_edit(
        model,
        rename=_pairs("--rename", rename, "OLD=NEW", lambda old, _: old in _classes(model)),
        remove=remove or [],
        relabel=dict(
            _pairs("--relabel", relabel, "IMAGE=CLASS", lambda at, _: _knows(model, at)).items()
        ),
        forget=forget or [],
        force=force,
    )
    _train(plan, Control(), True, as_json)


def reencode(
    model: ModelArgument,
    fast: FastOption = False,
    photos: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Where to look for photos that have moved.")
    ] = None,
    skip_missing: Annotated[
        bool, typer.Option("--skip-missing", help="Do without the photos that cannot be found.")
    ] = False,
    force: ForceOption = False,
    assignments: SetOption = None,
    headless: HeadlessOption = False,
    as_json: JsonOption = False,
    max_time: MaxTimeOption = None,
) -> None:
    """Move a model to the encoders that `learn` uses, as its next version.

    It reads the model's photos again. Their labels and its history stay.
    """
    control, overrides = control_for(max_time), read_overrides(assignments)
    plan = models.plan_reencoding(
        model, overrides, fast=fast, photos=photos, skip_missing=skip_missing, force=force
    )
    _train(plan, control, headless, as_json)


def _classes(taught: "runs.Run | str | Path") -> list[str]:
    return runs.as_finished_run(taught).finished().class_names


def _knows(model: str, image: str) -> bool:
    run = runs.as_finished_run(model)
    try:
        return bool(models.find_image(run, run.image_record(), image))
    except InputError:
        return False


def _pairs(
    option: str, texts: Iterable[str] | None, form: str, fits: Callable[[str, str], bool]
) -> dict[str, str]:
    """Either side may hold a `=` too. Then `fits` says at which one the text is split."""
    pairs: dict[str, str] = {}
    for text in texts or []:
        splits = [(text[:n], text[n + 1 :]) for n in range(1, len(text) - 1) if text[n] == "="]
        if not splits:
            raise InputError(f"Cannot read {option} {text}", f"Write it as {form}.")
        fitting = (split for split in reversed(splits) if len(splits) > 1 and fits(*split))
        first, second = next(fitting, splits[0])
        if pairs.setdefault(first, second) != second:
            raise InputError(f"{option} names {first} twice", "Give it one meaning.")
    return pairs


def _train(plan: "models.ChangePlan", control: Control, headless: bool, as_json: bool) -> NoReturn:
    for note in plan.notes:
        tell(note)
    if headless or as_json or not has_terminal():
        from birt_tui.console.headless import train_headless

        raise typer.Exit(train_headless(plan.make_run, models.train_new, control, as_json))
    from birt_tui.app.main import launch

    raise typer.Exit(launch(start=plan.make_run(), control=control))
