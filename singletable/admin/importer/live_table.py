"""Describes a live table and samples its items. It only reads."""

from collections.abc import Callable
from typing import Any

from singletable import Database, Table
from singletable.admin.importer.left_out import left_out
from singletable.admin.tables import scan_pages, tables_of
from singletable.compiler.definition import IndexDefinition, TableDefinition, read_definition
from singletable.errors import RequestFailed
from singletable.formats.draft import IndexOutline, Sample, TableOutline
from singletable.runtime import Context, positive
from singletable.transport.retries import as_job
from singletable.transport.sync_driver import run

# A large table's first page holds a few partitions only; each segment starts somewhere else.
SEGMENTS = 8
# Replies which say that the table has no such thing, or that a local endpoint has none.
_NONE = ("PolicyNotFoundException", "UnknownOperationException")
# These take calls of their own, which not every local endpoint answers.
_UNASKED = "A model has no Kinesis stream or Contributor Insights. Neither was looked for."
_IF_UNKNOWN = {
    "DescribeTimeToLive": " If the table has a TTL, `sync` and Terraform would turn it off."
}


@as_job()
def sample_table(
    name: str,
    most: int,
    client: Any = None,
    advance: Callable[[int], None] = lambda count: None,
) -> TableOutline:
    """`name` is a table's name or ARN. At most `most` items are kept."""
    positive(most, "the sample size")
    context = Database(Table("unknown"), client, name).context
    omissions: list[str] = []

    def ask(operation: str, **parameters: Any) -> dict[str, Any]:
        return run(context.send(tables_of(context)[0], operation, parameters))

    def ask_if_allowed(operation: str, **parameters: Any) -> dict[str, Any]:
        try:
            return ask(operation, **parameters)
        except RequestFailed as error:
            if error.code not in _NONE:
                omissions.append(
                    f"{operation} failed ({error.code}), so the model lacks that setting."
                    + _IF_UNKNOWN.get(operation, "")
                )
            return {}

    table = ask("DescribeTable", TableName=name)["Table"]
    definition = read_definition(table, ask_if_allowed("DescribeTimeToLive", TableName=name))
    backups = ask_if_allowed("DescribeContinuousBackups", TableName=name)
    tags: dict[str, str] = {}
    token: dict[str, str] = {}
    while True:
        page = ask_if_allowed("ListTagsOfResource", ResourceArn=table["TableArn"], **token)
        tags.update({tag["Key"]: tag["Value"] for tag in page.get("Tags", ())})
        if not page.get("NextToken"):
            break
        token = {"NextToken": page["NextToken"]}
    samples = _samples(context, most, SEGMENTS if table.get("ItemCount", 0) > most else 1, advance)
    if len(samples) == most:
        omissions.append(
            f"Only {most:,} items were sampled, so rare entities and attributes may be missing. "
            "`singletable audit` tries the model on every item."
        )
    omissions += left_out(table)
    omissions += left_out(backups.get("ContinuousBackupsDescription", {}))
    if ask_if_allowed("GetResourcePolicy", ResourceArn=table["TableArn"]).get("Policy"):
        omissions.append("The model leaves out the table's resource-based policy.")
    return TableOutline(
        table["TableName"],
        _outline(definition.primary),
        [_outline(index) for index in definition.indexes.values()],
        samples=samples,
        ttl_attribute=definition.ttl_attribute,
        stream=definition.stream,
        settings=_settings(table, definition, backups, tags, omissions),
        description=_UNASKED,
        omissions=omissions,
    )


def _samples(
    context: Context, most: int, segments: int, advance: Callable[[int], None]
) -> list[Sample]:
    samples: list[Sample] = []
    for page in scan_pages(context, segments, page_size=-(-most // segments)):
        kept = page.items[: most - len(samples)]
        samples += map(Sample, kept)
        advance(len(kept))
        if len(samples) == most:
            break
    # The same items give the same model, in whatever order they came.
    ordered = (Sample(dict(sorted(sample.item.items()))) for sample in samples)
    return sorted(ordered, key=repr)


def _outline(index: IndexDefinition) -> IndexOutline:
    return IndexOutline(
        index.name,
        index.partition,
        index.sort,
        index.included or index.projection,
        index.local,
        index.capacity,
    )


def _settings(
    table: dict[str, Any],
    definition: TableDefinition,
    backups: dict[str, Any],
    tags: dict[str, str],
    omissions: list[str],
) -> dict[str, object]:
    """Those that differ from a model's defaults."""
    settings: dict[str, object] = {}
    recovery = backups.get("ContinuousBackupsDescription", {})
    status = recovery.get("PointInTimeRecoveryDescription", {}).get("PointInTimeRecoveryStatus")
    if status == "DISABLED":
        settings["point_in_time_recovery"] = False
    if not table.get("DeletionProtectionEnabled"):
        settings["deletion_protection"] = False
    if ":key/" in (key := definition.kms_key_arn or ""):
        settings["kms_key_arn"] = key
    if definition.replicas and definition.provisioned:
        omissions.append("A model cannot have replicas with fixed capacity; they are left out.")
    elif definition.replicas:
        settings["replicas"] = list(definition.replicas)
    if own_tags := {name: value for name, value in tags.items() if not name.startswith("aws:")}:
        settings["tags"] = own_tags
    if definition.provisioned:
        omissions.append("The capacity is today's. Any auto scaling is not part of a model.")
    return settings
