"""Runs a page's Python blocks, in which `from client import ...` builds its table's client."""

import re
import sys
from pathlib import Path
from types import ModuleType

from singletable import Table
from singletable.compiler.compile import compile_table
from singletable.emit.client import render_client

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def run_blocks(page, text, monkeypatch):
    """Gives the module that they make."""
    model, client, built = ModuleType(f"docs_{page.stem}"), ModuleType("client"), {}

    def from_the_latest_table(name):
        if name.startswith("__"):
            raise AttributeError(name)
        *_, variable = (name for name, value in vars(model).items() if isinstance(value, Table))
        if variable not in built:
            built[variable] = made = ModuleType(f"{model.__name__}_{variable}")
            monkeypatch.setitem(sys.modules, made.__name__, made)
            design = compile_table(vars(model)[variable])
            exec(render_client(design, model.__name__, variable), vars(made))
        return getattr(built[variable], name)

    client.__getattr__ = from_the_latest_table
    for module in (model, client):
        monkeypatch.setitem(sys.modules, module.__name__, module)
    for block in BLOCK.finditer(text):
        # Blank lines in front make a traceback give the page's own line numbers.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, str(page), "exec"), vars(model))
    return model
