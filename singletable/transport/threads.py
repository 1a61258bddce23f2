"""Work that a thread does for a caller: under its trace, and only while it still waits."""

import sys
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any


class Abandoned(BaseException):
    """Ends a thread's work. The caller has its own exception, and never sees this one."""


class CancelScope:
    """Work that other threads do for this one."""

    abandoned = False

    def __init__(self) -> None:
        self.outer = _current.get()

    def task(self, work: Callable[[], Any]) -> Callable[[], Any]:
        """For one thread to run, with the caller's context variables and X-Ray segment."""
        context = copy_context()
        context.run(_current.set, self)
        return partial(context.run, _traced(work))


_current: ContextVar[CancelScope | None] = ContextVar("singletable_cancel_scope", default=None)


def stop_if_abandoned() -> None:
    scope = _current.get()
    while scope is not None:
        if scope.abandoned:
            raise Abandoned
        scope = scope.outer


def _traced(work: Callable[[], Any]) -> Callable[[], Any]:
    """X-Ray's SDK keeps the open segment by thread, and not in a context variable."""
    recorder: Any = getattr(sys.modules.get("aws_xray_sdk.core"), "xray_recorder", None)
    # Its public getter logs an error, or raises, where no segment is open.
    entities = (
        getattr(getattr(recorder.context, "_local", None), "entities", ()) if recorder else ()
    )
    if not entities:
        return work
    entity = entities[-1]

    def run() -> Any:
        recorder.set_trace_entity(entity)
        try:
            return work()
        finally:
            recorder.clear_trace_entities()

    return run
