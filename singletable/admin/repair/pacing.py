"""Counts capacity units, and holds a job to a rate."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from singletable.admin.tables import scan_pages
from singletable.codec.wire import item_size
from singletable.errors import InvalidRequest
from singletable.limits import read_units
from singletable.runtime import Context, ScanPage, Target, segments_of

# Under a read rate, pages are kept small: a full one takes 256 units at once.
PACED_PAGE_ITEMS = 100


class Pacer:
    """Counts the units that a job spends, and holds it to a `rate` a second, if there is one."""

    def __init__(self, rate: float | None = None, name: str = "rate") -> None:
        if rate is not None and not (isinstance(rate, int | float) and 0 < rate < math.inf):
            raise InvalidRequest(f"{name} is a positive number of units a second, not {rate!r}")
        self.units = 0
        self._rate = rate
        self._free_at = -math.inf
        self._lock = threading.Lock()

    def spend(self, units: int) -> float:
        """The seconds until the units that were spent before have been earned."""
        with self._lock:
            self.units += units
            if self._rate is None:
                return 0
            now = time.monotonic()
            start = max(now, self._free_at)
            self._free_at = start + units / self._rate
            return start - now

    def wait(self, units: int) -> None:
        if seconds := self.spend(units):
            time.sleep(seconds)


def whole_read_units(size: int, *, consistent: bool) -> int:
    return math.ceil(read_units(size, consistent=consistent))


def paced_pages(
    context: Context,
    targets: Sequence[Target],
    segments: int,
    page_size: int | None,
    reads: Pacer,
    progress: Callable[[int], object] | None,
    *,
    consistent: bool = True,
) -> Iterator[ScanPage]:
    """Every page of the tables, at the rate of `reads`. `progress` is told of each afterwards."""
    unread = segments_of(targets, segments)
    for page in scan_pages(
        context, segments, segments=unread, consistent=consistent, page_size=page_size
    ):
        reads.wait(whole_read_units(sum(map(item_size, page.items)), consistent=consistent))
        yield page
        if progress:
            progress(len(page.items))
