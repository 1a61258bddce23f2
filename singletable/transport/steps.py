"""An operation is a generator of effects. A driver, sync or async, carries them out."""

from collections.abc import AsyncIterator, Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from singletable.transport.protocol import Transport

Result = TypeVar("Result")


class Send(NamedTuple):
    """Send one request. Gives the reply, or raises a Refusal."""

    transport: Transport
    operation: str
    parameters: Mapping[str, Any]
    once: bool = False


class Pause(NamedTuple):
    seconds: float


class Parallel(NamedTuple):
    """Run operations side by side. Gives their results, or the first error once all have ended."""

    operations: Sequence["Steps[Any]"]
    most: int


class Take(NamedTuple):
    """Gives a list of up to `most` further entries of the user's iterator, each prepared.

    One is prepared before the next is taken, as an iterator may change an object and give it again.
    """

    source: Iterator[Any] | AsyncIterator[Any]
    most: int
    prepare: Callable[[Any], Any]


Steps = Generator[Send | Pause | Parallel | Take, Any, Result]


def together(operations: Sequence[Steps[Result]], most: int) -> Steps[list[Result]]:
    """The results of operations, of which up to `most` run at a time."""
    if len(operations) > 1 and most > 1:
        results: list[Result] = yield Parallel(operations, most)
        return results
    results = []
    for operation in operations:
        results.append((yield from operation))
    return results


def at_once(result: Result) -> Steps[Result]:
    """An operation that needs no effect."""
    yield from ()
    return result


def chunks(entries: Sequence[Result], size: int) -> list[Sequence[Result]]:
    """The entries in runs of `size`, as one request takes them."""
    return [entries[start : start + size] for start in range(0, len(entries), size)]
