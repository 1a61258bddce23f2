"""Models and the clients that they must give. `python -m tests.client.cases` rewrites those."""

from importlib import import_module
from pathlib import Path

from singletable import Table
from singletable.compiler.compile import compile_table
from singletable.emit.client import render_client

ROOT = Path(__file__).parents[2]
GOLDEN = ("clashes", "kinds", "lists", "minimal", "modules", "texts")
CLIENTS = {
    "models.daintree": Path("models/daintree_client.py"),
    **{
        f"tests.emit.golden.client.{case}.model": Path(f"tests/emit/golden/client/{case}/client.py")
        for case in GOLDEN
    },
}


def render_case(module):
    members = vars(import_module(module)).items()
    ((variable, table),) = [(name, each) for name, each in members if isinstance(each, Table)]
    return render_client(compile_table(table), module, variable)


if __name__ == "__main__":
    for module, client in CLIENTS.items():
        (ROOT / client).write_text(render_case(module), encoding="utf-8", newline="\n")
