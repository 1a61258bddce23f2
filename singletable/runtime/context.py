"""What every operation on one database needs."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from copy import copy
from typing import TYPE_CHECKING, Any, TypedDict

from singletable.codec.encryption import is_keyring
from singletable.compiler.design import Design, EntityDesign, Plan
from singletable.compiler.findings import nearest
from singletable.errors import InvalidRequest
from singletable.runtime.decoder import ItemDecoder
from singletable.runtime.items import EntityItems
from singletable.runtime.routing import Router, Target
from singletable.transport.retries import ApiCall, Observer, RetryPolicy, Sender
from singletable.transport.steps import Steps

if TYPE_CHECKING:
    from singletable.runtime.writes.unit import UnitOfWork


# The unit of work whose function is running, while that is not waiting for one of its reads.
running_unit: "ContextVar[UnitOfWork | None]" = ContextVar("singletable_unit", default=None)


class ContextOptions(TypedDict, total=False):
    """The keyword arguments of a Context, which a Database passes on."""

    observer: Observer | None
    retry: RetryPolicy
    concurrency: int  # the most requests that one call keeps in flight
    clock: Callable[[], float]  # epoch seconds, for expiry
    keyring: Any  # the AWS Encryption SDK's, for encrypted fields


class Context:
    """One database: its design, its router, and the options that its requests follow."""

    def __init__(
        self,
        design: Design,
        router: Router,
        *,
        concurrency: int,
        observer: Observer | None = None,
        retry: RetryPolicy | None = None,
        clock: Callable[[], float] | None = None,
        keyring: Any = None,
    ) -> None:
        if not (keyring is None or is_keyring(keyring)):
            kind = type(keyring).__name__
            raise InvalidRequest(f"keyring takes one of the AWS Encryption SDK's, not a {kind}")
        if not isinstance(retry, RetryPolicy | None):
            raise InvalidRequest(f"retry takes a RetryPolicy(attempts=...), not {retry!r}")
        if not all(given is None or callable(given) for given in (observer, clock)):
            raise InvalidRequest("observer and clock are functions")
        self.design = design
        self.router = router
        self.retry = retry or RetryPolicy()
        positive(self.retry.attempts, "a retry policy's attempts")
        self.concurrency = positive(concurrency, "concurrency")
        self._sender = Sender(self.retry, observer, design.partition_name)
        self._can_shrink = False
        self._clock = clock
        self.keyring = keyring
        # Is told how many children a cascade or a copy has just dealt with.
        self.progress: Callable[[int], object] = lambda count: None
        self._by_model = {entity.model: entity for entity in design.entities.values()}
        self._items: dict[str, EntityItems] = {}
        self._decoders: dict[tuple[str, str], ItemDecoder] = {}

    @property
    def impatient(self) -> "Context":
        """The same, but a throttled transaction raises Throttled, since it can be made smaller."""
        other = copy(self)
        other._can_shrink = True
        return other

    @property
    def patient(self) -> "Context":
        """The same, but a throttled transaction is retried as any request is."""
        other = copy(self)
        other._can_shrink = False
        return other

    def send(
        self,
        target: Target,
        operation: str,
        parameters: Mapping[str, Any],
        entity: str | None = None,
        pattern: str | None = None,
        partition_key: str | None = None,
    ) -> Steps[dict[str, Any]]:
        """The reply. The last three are for the observer."""
        call = ApiCall(operation, parameters, entity, pattern, partition_key)
        if self._can_shrink and operation == "TransactWriteItems":
            call = call._replace(can_shrink=True)
        return target.send(self._sender, call)

    def ask(self, target: Target, operation: str, **parameters: Any) -> Steps[dict[str, Any]]:
        """The reply to a request about the table itself."""
        return self.send(target, operation, {"TableName": target.table_name, **parameters})

    def refuse_in_unit(self, subject: str = "a write through db") -> None:
        """Raises InvalidRequest inside a function that this database's `atomic` is running."""
        unit = running_unit.get()
        if unit and unit.is_open and unit.context.router is self.router:
            raise InvalidRequest(
                f"{subject} inside atomic would be repeated with each run of its function; use tx"
            )

    def now(self) -> float:
        return (self._clock or time.time)()

    def items(self, entity: EntityDesign) -> EntityItems:
        if entity.name not in self._items:
            made = EntityItems(self.design, entity, self.keyring, self.now, self.items)
            self._items.setdefault(entity.name, made)
        return self._items[entity.name]

    def may_block(self, entities: Iterable[EntityDesign]) -> bool:
        """Whether reading or writing their items can wait for the keyring."""
        if not self.keyring:
            return False
        given = list(entities)
        # A write may go on to any entity that relations lead to.
        if any(each.parents or each.children for each in given):
            given += (
                each for each in self.design.entities.values() if each.parents or each.children
            )
        return any(self.items(each).decoder.encrypted for each in given)

    def items_of(self, model: type) -> EntityItems:
        if not isinstance(model, type) or model not in self._by_model:
            name = getattr(model, "__name__", f"an instance of {type(model).__name__}")
            raise InvalidRequest(f'{name} is not an entity of table "{self.design.name}"')
        return self.items(self._by_model[model])

    def plan(self, name: str) -> Plan:
        if name not in self.design.plans:
            raise InvalidRequest(
                f'there is no pattern "{name}". {nearest(name, self.design.plans)}'
            )
        return self.design.plans[name]

    def decoder(self, plan: Plan, entity: EntityDesign) -> ItemDecoder:
        if plan.returns is None:
            return self.items(entity).decoder
        pair = plan.name, entity.name
        if pair not in self._decoders:
            self._decoders[pair] = ItemDecoder(self.design, entity, plan.returns, self.keyring)
        return self._decoders[pair]


def positive(number: int, name: str, least: int = 1) -> int:
    if type(number) is not int or number < least:
        raise InvalidRequest(f"{name} must be a whole number of at least {least}, not {number!r}")
    return number
