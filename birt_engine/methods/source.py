"""Which code a method is: its package, a digest of its source, and the line where it failed."""

import ast
import hashlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from pydantic import BaseModel

OWN_PACKAGE = "birt-tui"
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")


class MethodSource(BaseModel):
    package: str
    version: str | None
    digest: str
    earlier_digests: list[str] = []  # of the code that trained a run before it was resumed

    @property
    def is_built_in(self) -> bool:
        return self.package == OWN_PACKAGE

    @property
    def digests(self) -> tuple[str, ...]:
        return *self.earlier_digests, self.digest

    def __str__(self) -> str:
        return "+".join(digest[:6] for digest in self.digests)


@cache
def source_digest(module: str) -> str:
    """Of a module and of its author's modules that it imports, without comments or layout."""
    file = Path(getattr(sys.modules[module], "__file__", None) or module).absolute()
    root = file.parents[module.count(".") + (file.stem == "__init__")]  # where imports start
    files, texts = {module: file}, []
    names = [module]
    for name in names:  # which grows as imports are found
        try:
            tree = ast.parse(files[name].read_bytes())
        except (OSError, SyntaxError, ValueError):  # compiled, or made in a notebook
            continue
        package = name if files[name].stem == "__init__" else name.rpartition(".")[0]
        for other in _imported(tree, package):
            if other not in files and _belongs_with(other, module, root):
                path = root.joinpath(*other.split("."))
                files[other] = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
                names.append(other)
        texts.append(ast.unparse(_without_docstrings(tree)))
    return hashlib.sha256("\0".join(sorted(texts)).encode()).hexdigest()


def _imported(tree: ast.Module, package: str) -> Iterator[str]:
    """All the names that may be modules, wherever in the file they are imported."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _belongs_with(name: str, module: str, root: Path) -> bool:
    """A plug-in's package or project folder. For a built-in method, other methods' files."""
    top, own_top = name.partition(".")[0], module.partition(".")[0]
    if "birt_engine" in (top, own_top):
        return top == own_top and name.startswith(f"{__package__}.") and ".base" not in name
    return top == own_top or root.name not in _LIBRARY_FOLDERS


def _without_docstrings(tree: ast.Module) -> ast.Module:
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            node.body = node.body[1:] or [ast.Pass()]
    return tree


def place_of(error: BaseException, module: str) -> str:
    """The last line of the method's package that ran, to follow the message. It may be empty."""
    package = __package__ if module.startswith(f"{__package__}.") else module.partition(".")[0]
    frames = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if f"{frame.f_globals.get('__name__')}.".startswith(f"{package}.")
    ]
    if not frames:
        return ""
    last = traceback.StackSummary.extract(iter(frames[-1:]))[0]
    return f" ({last.filename}, line {last.lineno}, in {last.name}: {last.line})"
