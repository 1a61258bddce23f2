"""Packs independent writes into transactions, for batches, `load`, repairs and shard moves."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, TypeVar

from singletable import limits
from singletable.compiler.design import Identity
from singletable.runtime.context import Context
from singletable.transport.retries import Throttled
from singletable.transport.steps import Steps, together

Part = TypeVar("Part")
# Less than one second of a partition's write units, since all of its items may be in one.
MOST_UNITS = limits.PARTITION_WRITE_UNITS * 4 // 5
GROWTH = 1.1


class Footprint(NamedTuple):
    """What one part takes of a transaction."""

    actions: int
    units: int
    keys: Collection[Identity] = ()  # that no other part of its transaction may have
    shared: Collection[Identity] = ()  # further actions, which parts that have the same one share


class Packer:
    """Sizes transactions by their write units, and halves that size when one is throttled.

    A table may be too small ever to take a full one. The size grows again as they succeed.
    """

    def __init__(self, context: Context, most_actions: int = limits.TRANSACTION_ACTIONS) -> None:
        self._context = context
        self._most_actions = most_actions
        self._most_units: float = MOST_UNITS
        self._lock = threading.Lock()

    def send(
        self,
        parts: Iterable[tuple[Part, Footprint]],
        senders: Sequence[Callable[[Context, list[Part]], Steps[object]]],
    ) -> Steps[None]:
        """Gives the parts, in order and in packs, to `senders` that run side by side.

        A sender must use the context that it is given, and let Throttled pass. Any other error
        stops them all.
        """
        waiting = deque(parts)

        def keep_sending(send: Callable[[Context, list[Part]], Steps[object]]) -> Steps[None]:
            while pack := self._take(waiting):
                context = self._context if len(pack) == 1 else self._context.impatient
                try:
                    yield from send(context, [part for part, _ in pack])
                except Throttled:
                    self._most_units = sum(size.units for _, size in pack) // 2
                    waiting.extendleft(reversed(pack))
                    yield context.retry.pause(1)
                except Exception:
                    waiting.clear()
                    raise
                else:
                    self._most_units = min(self._most_units * GROWTH + 1, MOST_UNITS)

        lanes = [keep_sending(send) for send in senders[: len(waiting)]]
        yield from together(lanes, self._context.concurrency)

    def _take(self, waiting: deque[tuple[Part, Footprint]]) -> list[tuple[Part, Footprint]]:
        """The next parts that fit one transaction, and at least one."""
        pack: list[tuple[Part, Footprint]] = []
        actions, units, keys, shared = 0, 0, set[Identity](), set[Identity]()
        with self._lock:
            while waiting:
                _, size = entry = waiting.popleft()
                actions, units = actions + size.actions, units + size.units
                shared.update(size.shared)
                is_full = actions + len(shared) > self._most_actions or units > self._most_units
                if pack and (is_full or not keys.isdisjoint(size.keys)):
                    waiting.appendleft(entry)
                    break
                pack.append(entry)
                keys.update(size.keys)
        return pack
