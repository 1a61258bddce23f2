"""CPU time, elapsed time and peak memory, measured one way by every benchmark."""

import gc
import os
import platform
import random
import statistics
import sys
import time
import tracemalloc
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Work = Callable[[], Any]
Name = TypeVar("Name")


def cpu_seconds(work: Work) -> float:
    """Of all this process's threads, native ones too. The garbage collector stays on."""
    return _timed(work, time.process_time)


def elapsed_seconds(work: Work) -> float:
    return _timed(work, time.perf_counter)


def _timed(work: Work, clock: Callable[[], float]) -> float:
    # Earlier work's garbage must not be charged to this one.
    gc.collect()
    start = clock()
    work()
    return clock() - start


def peak_bytes(work: Work) -> int:
    """The most that Python's allocator held at once, beyond what it held before."""
    gc.collect()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def repeated(work: Work, times: int) -> Work:
    def repeat() -> None:
        for _ in range(times):
            work()

    return repeat


def interleaved(
    works: Mapping[Name, Work], rounds: int, meter: Callable[[Work], float] = cpu_seconds
) -> dict[Name, float]:
    """The median of each. They take turns in a new order each round, so that none always pays
    for what the same other left behind, such as native threads that are still spinning."""
    names, order = list(works), random.Random(0)
    samples: dict[Name, list[float]] = {name: [] for name in names}
    for _ in range(rounds):
        for name in order.sample(names, len(names)):
            samples[name].append(meter(works[name]))
    return {name: statistics.median(costs) for name, costs in samples.items()}


def keep_to_one_core() -> None:
    """On Linux. With two, pydynox's cost doubles whenever its threads must wake the other."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def machine() -> str:
    return (
        f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, "
        f"{os.cpu_count()} cores"
    )
