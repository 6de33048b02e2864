import importlib
import re
import sys
from pathlib import Path

import pytest

from birt_engine.config.presets import fields
from birt_engine.config.presets import preset as schema
from birt_engine.methods import Method, registry

PAGES = sorted((Path(__file__).parents[2] / "docs").glob("plug-in*.md"))
EXAMPLES = "".join(page.read_text(encoding="utf-8") for page in PAGES)


def forget_methods():
    for cached in (fields.preset_fields, schema._holder_of_tables, registry.source_of):
        cached.cache_clear()


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    """Installs a method in this process: a class, or the docs' example of that name."""
    found, names = registry.plug_ins(), []
    monkeypatch.syspath_prepend(tmp_path)

    def install(name, method=None):
        if method is None:
            source = re.search(f"`{name}.py`.*?```python\n(.*?)```", EXAMPLES, re.DOTALL)[1]
            (tmp_path / f"{name}.py").write_text(source, encoding="utf-8")
            importlib.invalidate_caches()
            members = vars(importlib.import_module(name)).values()
            (method,) = (m for m in members if getattr(m, "__base__", None) is Method)
        found.methods[name], found.packages[name] = method, "example"
        names.append(name)
        forget_methods()
        return method

    yield install
    for name in names:
        for installed in (found.methods, found.packages, sys.modules):
            installed.pop(name, None)
    forget_methods()
