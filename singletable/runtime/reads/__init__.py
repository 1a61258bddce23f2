"""Gets, queries and scans, written without I/O."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from singletable.errors import InvalidStoredItem

# These stand here so that signatures can name them, in a process that imports no query.
InvalidHandler = Callable[[InvalidStoredItem], object]
Model_co = TypeVar("Model_co", covariant=True)


@dataclass
class Page(Generic[Model_co]):
    """One page of items. `cursor` asks for the next, and `previous` for the one before, if any."""

    items: list[Model_co]
    cursor: str | None
    previous: str | None = None
