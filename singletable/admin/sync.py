"""Makes a model's tables at a local endpoint, or brings their definitions up to it."""

from collections.abc import Iterator
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from singletable import Database
from singletable.compiler.definition import (
    TableDefinition,
    definition_of,
    is_same_index,
    map_definition_of,
)
from singletable.errors import InvalidRequest, Refusal, RequestFailed
from singletable.runtime import Context, Target, create_table, live_definition, until_active
from singletable.sharding.router import ShardRouter
from singletable.sharding.tables import write_first_map
from singletable.transport.sync_driver import run

BILLING = ("BillingMode", "ProvisionedThroughput")
Update = tuple[str, str, dict[str, Any]]  # what it does, its operation, and its parameters


def declared_tables(
    context: Context, *, mapped: bool = True
) -> list[tuple[Target, TableDefinition]]:
    """Those that the model names and, if `mapped`, any shard map, with what each should be."""
    design, router = context.design, context.router
    if not isinstance(router, ShardRouter):
        return [(target, definition_of(design)) for target in run(router.reach((), {}))]
    tables, deployment = dict(router.sharding.tables), router.deployment
    try:
        tables |= found.tables if mapped and (found := run(router.store.find())) else {}
    except RequestFailed as failure:
        if failure.code != "ResourceNotFoundException":  # the map's own table may not exist yet
            raise
    return [
        *((deployment.table(*each), definition_of(design)) for each in tables.items()),
        *(
            (deployment.map_table(r), map_definition_of(design))
            for r in dict.fromkeys(tables.values())
        ),
    ]


def is_aws(target: Target) -> bool:
    """Whether the table is on AWS itself, and not at a local endpoint."""
    return _host(target).endswith(_aws_domains())


def refuse_aws(context: Context) -> None:
    """Raises InvalidRequest if any of the tables is on AWS itself."""
    for target, _ in declared_tables(context, mapped=False):
        if is_aws(target):
            raise InvalidRequest(
                f"{_host(target)} is AWS, where Terraform or CloudFormation owns the table. sync "
                "is for a local endpoint: name one with --env or AWS_ENDPOINT_URL"
            )


def _host(target: Target) -> str:
    return (urlsplit(target.transport.endpoint).hostname or "").rstrip(".")


@cache
def _aws_domains() -> tuple[str, ...]:
    from botocore.loaders import create_loader

    partitions = [each["outputs"] for each in create_loader().load_data("partitions")["partitions"]]
    return tuple(f".{p[name]}" for p in partitions for name in ("dnsSuffix", "dualStackDnsSuffix"))


def sync(db: Database) -> Iterator[str]:
    """Tells each thing once it is done. It deletes no item.

    Raises InvalidRequest, before it changes anything, for AWS and for a table that cannot follow.
    """
    context = db.context
    refuse_aws(context)
    tables = [
        (target, wanted, _read(context, target)) for target, wanted in declared_tables(context)
    ]
    updates = [[*_updates(target, live, wanted)] if live else [] for target, wanted, live in tables]
    for (target, wanted, live), steps in zip(tables, updates, strict=True):
        # At one endpoint, the map tables of several regions may be one.
        if live is None and _read(context, target) is None:
            run(create_table(context, target, wanted._replace(kms_key_arn=None)))
            yield f'Created the table "{target.table_name}".'
        for text, operation, parameters in steps:
            run(context.ask(target, operation, **parameters))
            run(until_active(context, target))
            yield f'{text} of "{target.table_name}".'
    if isinstance(context.router, ShardRouter) and run(context.router.store.find()) is None:
        run(write_first_map(context.router, 1))
        yield "Wrote the first shard map."


def _read(context: Context, target: Target) -> TableDefinition | None:
    try:
        return run(live_definition(context, target))
    except Refusal as refusal:
        if refusal.code == "ResourceNotFoundException":
            return None
        raise


def _updates(target: Target, live: TableDefinition, wanted: TableDefinition) -> Iterator[Update]:
    def differs(name: str) -> bool:
        return not is_same_index(live.indexes.get(name), wanted.indexes.get(name))

    gone, new = ([i for n, i in each.indexes.items() if differs(n)] for each in (live, wanted))
    fixed = [] if is_same_index(live.primary, wanted.primary) else ["key"]
    if fixed := fixed + [f"local index {index.name}" for index in gone + new if index.local]:
        raise InvalidRequest(
            f'the {fixed[0]} of "{target.table_name}" is not the model\'s, and DynamoDB cannot '
            "change that. Nothing was changed. Run this with another --table-name, which makes a "
            "new table; then carry the items over with dump and load"
        )
    for index in gone:
        removal = {"GlobalSecondaryIndexUpdates": [{"Delete": {"IndexName": index.name}}]}
        yield f"Removed the index {index.name}", "UpdateTable", removal
    if live.provisioned != wanted.provisioned:
        billing = {name: v for name, v in wanted.parameters().items() if name in BILLING}
        kept = (i.parameters() for n, i in wanted.indexes.items() if i.capacity and not differs(n))
        if sizes := [{"Update": {n: each[n] for n in ("IndexName", BILLING[1])}} for each in kept]:
            billing["GlobalSecondaryIndexUpdates"] = sizes
        yield "Changed the billing", "UpdateTable", billing
    for index in new:
        attributes = TableDefinition(index).parameters()["AttributeDefinitions"]
        creation = [{"Create": index.parameters()}]
        addition = {"GlobalSecondaryIndexUpdates": creation, "AttributeDefinitions": attributes}
        yield f"Added the index {index.name}", "UpdateTable", addition
    yield from _switches(live, wanted)


def _switches(live: TableDefinition, wanted: TableDefinition) -> Iterator[Update]:
    """A stream or a TTL changes by being turned off, and then on."""
    if live.stream and live.stream != wanted.stream:
        yield "Ended the stream", "UpdateTable", {"StreamSpecification": {"StreamEnabled": False}}
    if wanted.stream and live.stream != wanted.stream:
        stream = {"StreamSpecification": wanted.parameters()["StreamSpecification"]}
        yield "Began the stream", "UpdateTable", stream
    if live.ttl_attribute != wanted.ttl_attribute:
        for name, on in ((live.ttl_attribute, False), (wanted.ttl_attribute, True)):
            if name:
                setting = {"TimeToLiveSpecification": {"Enabled": on, "AttributeName": name}}
                yield f"Turned {'on' if on else 'off'} the TTL", "UpdateTimeToLive", setting
