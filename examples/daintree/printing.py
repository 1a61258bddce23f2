"""How the demo looks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal

from pydantic import BaseModel
from rich.console import Console
from rich.table import Table
from rich.text import Text

from examples.daintree.refusal import Refused
from singletable import MissingParent, UniqueViolation
from singletable.compiler.design import Plan
from singletable.compiler.explain import key_condition

VARYING = ("version", "created_at", "updated_at")  # from run to run


class Printer:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False)

    def heading(self, text: str) -> None:
        self._console.print()
        self._console.rule(Text(text, "bold"), align="left", style="dim")

    def say(self, text: str) -> None:
        self._console.print(text)

    @contextmanager
    def refusal(self, attempt: str) -> Iterator[None]:
        """Shows why the shop refuses what the block tries."""
        try:
            yield
        except (MissingParent, Refused, UniqueViolation) as refusal:
            self._console.print(f"{attempt}:", Text(f"refused, {refusal}.", "yellow"))
        else:
            raise AssertionError(f"the shop allowed this: {attempt}")

    def pattern(self, plan: Plan, call: str, results: Iterable[BaseModel]) -> None:
        rows = Table.grid(padding=(0, 2))
        rows.add_column(style="green", no_wrap=True)
        rows.add_column(overflow="fold")
        rows.add_row(Text(f"  {plan.index_design.label}", "cyan"), Text(key_condition(plan), "dim"))
        for model in results:
            # What the call has already said would only fill the line.
            shown = [(n, v) for n, v in model if n not in {*plan.by, *VARYING} and v is not None]
            values = " ".join(f"{name}={_text(value)}" for name, value in shown)
            rows.add_row(f"  {type(model).__name__}", values)
        self._console.print()
        self._console.print(Text(call, "bold"))
        self._console.print(rows)


def _text(value: object) -> str:
    if isinstance(value, Decimal):
        return f"{value:.2f}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%MZ}"
    return f'"{value}"' if " " in str(value) else str(value)
