"""A table's definition as one value: what a design asks for, or what DynamoDB describes.

Emitters read it, `create_table` sends it, and comparing two tells whether a table is as it should
be. Capacity units, backups, encryption and protection are not compared: each environment sets them.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from singletable.compiler.design import Design, IndexDesign
from singletable.schema.keys import Attribute, Provisioned
from singletable.schema.table import StreamView

Description = Mapping[str, Any]  # as DescribeTable gives it
THE_TABLE, ENCRYPTION = "the table", "the encryption"


class IndexDefinition(NamedTuple):
    """A secondary index or, with no name, the table's own key."""

    name: str | None
    partition: tuple[Attribute, ...]
    sort: tuple[Attribute, ...] = ()
    projection: str = "ALL"
    included: tuple[str, ...] = ()
    local: bool = False
    capacity: Provisioned | None = None  # a local index draws on the table's

    @property
    def key_schema(self) -> list[dict[str, str]]:
        """In DynamoDB's order: every HASH, then every RANGE."""
        return [
            {"AttributeName": attribute.name, "KeyType": key_type}
            for key_type, attributes in (("HASH", self.partition), ("RANGE", self.sort))
            for attribute in attributes
        ]

    def parameters(self) -> dict[str, Any]:
        """As CreateTable, and UpdateTable's `Create`, take it."""
        parameters: dict[str, Any] = {"KeySchema": self.key_schema}
        if self.name is not None:
            included = {"NonKeyAttributes": list(self.included)} if self.included else {}
            projection = {"ProjectionType": self.projection, **included}
            parameters |= {"IndexName": self.name, "Projection": projection}
        if self.capacity:
            read, write = self.capacity
            units = {"ReadCapacityUnits": read, "WriteCapacityUnits": write}
            parameters["ProvisionedThroughput"] = units
        return parameters


class State(NamedTuple):
    """A part of a live table that is not ACTIVE."""

    subject: str
    status: str

    @property
    def will_pass(self) -> bool:
        """Whether DynamoDB is at work on it. Any other state is a fault."""
        return self.status in ("CREATING", "UPDATING", "DELETING", "ENABLING", "DISABLING")

    @property
    def is_routine(self) -> bool:
        """Whether it is no news: auto scaling alone makes a table or an index UPDATING."""
        return self.status == "UPDATING" and self.subject != ENCRYPTION


class TableDefinition(NamedTuple):
    """What a table is, whatever its name and its items."""

    primary: IndexDefinition
    indexes: Mapping[str, IndexDefinition] = {}
    ttl_attribute: str | None = None
    stream: StreamView | None = None
    provisioned: bool = False
    replicas: Sequence[str] = ()  # the other regions
    point_in_time_recovery: bool = False
    deletion_protection: bool = False
    kms_key_arn: str | None = None
    tags: Mapping[str, str] = {}
    region: str | None = None  # of a live one
    states: Sequence[State] = ()  # of a live one

    @property
    def attributes(self) -> list[Attribute]:
        """Every key attribute of the table and its indexes."""
        indexes = (self.primary, *self.indexes.values())
        return list(dict.fromkeys(a for index in indexes for a in index.partition + index.sort))

    @property
    def billing_mode(self) -> str:
        return "PROVISIONED" if self.provisioned else "PAY_PER_REQUEST"

    def when_done(self) -> "TableDefinition":
        """A live one without its states, or the indexes and replicas that are being deleted."""
        going = {state.subject for state in self.states if state.status == "DELETING"}
        indexes = {n: i for n, i in self.indexes.items() if _the_index(n) not in going}
        replicas = tuple(region for region in self.replicas if _the_replica(region) not in going)
        return self._replace(indexes=indexes, replicas=replicas, states=())

    def parameters(self) -> dict[str, Any]:
        """CreateTable's, but for the name. TTL, recovery and replicas are separate calls."""
        parameters: dict[str, Any] = self.primary.parameters()
        parameters |= {
            "AttributeDefinitions": [
                {"AttributeName": name, "AttributeType": kind} for name, kind in self.attributes
            ],
            "BillingMode": self.billing_mode,
            "DeletionProtectionEnabled": self.deletion_protection,
        }
        for index in self.indexes.values():
            kind = "LocalSecondaryIndexes" if index.local else "GlobalSecondaryIndexes"
            parameters.setdefault(kind, []).append(index.parameters())
        if self.stream:
            stream = {"StreamEnabled": True, "StreamViewType": self.stream}
            parameters["StreamSpecification"] = stream
        if self.kms_key_arn:
            encryption = {"Enabled": True, "SSEType": "KMS", "KMSMasterKeyId": self.kms_key_arn}
            parameters["SSESpecification"] = encryption
        if self.tags:
            parameters["Tags"] = [{"Key": key, "Value": value} for key, value in self.tags.items()]
        return parameters


def definition_of(design: Design) -> TableDefinition:
    """That of the design's table, or of each of its shard tables."""
    settings = design.settings

    def defined(index: IndexDesign) -> IndexDefinition:
        own = index.capacity if index.name else settings.capacity
        return IndexDefinition(*index[:6], None if index.local else own)

    return TableDefinition(
        defined(design.primary),
        {name: defined(index) for name, index in design.indexes.items()},
        design.ttl_attribute,
        settings.stream,
        settings.capacity is not None,
        settings.replicas,
        settings.point_in_time_recovery,
        settings.deletion_protection,
        settings.kms_key_arn,
        settings.tags,
    )


def map_definition_of(design: Design) -> TableDefinition:
    """That of the table for a shard map, which is protected as the design's own are."""
    return definition_of(design)._replace(
        primary=IndexDefinition(None, (Attribute("id"),)),
        indexes={},
        ttl_attribute=None,
        stream=None,
        provisioned=False,
    )


class Difference(NamedTuple):
    """`harmless` if the model's items are still stored, found, expired and streamed as it says."""

    text: str
    harmless: bool = False
    usable: bool = True  # else the model's items cannot be written
    readable: bool = True  # else none of the table's items is the model's


def read_definition(
    table: Description, expiry: Description, design: Design | None = None
) -> TableDefinition:
    """`expiry` is DescribeTimeToLive's reply. `design` has any key types that `table` omits."""
    # After UpdateTable, moto lists only the attributes that the call named.
    types = dict(design.key_attributes.values() if design else ())
    types |= {a["AttributeName"]: a["AttributeType"] for a in table["AttributeDefinitions"]}
    billing = table.get("BillingModeSummary", {}).get("BillingMode")
    provisioned = billing != "PAY_PER_REQUEST"

    def index(part: Description, *, local: bool = False) -> IndexDefinition:
        partition, sort = (
            tuple(
                Attribute(key["AttributeName"], types.get(key["AttributeName"], "S"))
                for key in part["KeySchema"]
                if key["KeyType"] == role
            )
            for role in ("HASH", "RANGE")
        )
        projection, units = part.get("Projection", {}), part.get("ProvisionedThroughput", {})
        capacity = Provisioned(*(units.get(f"{s}CapacityUnits", 0) for s in ("Read", "Write")))
        return IndexDefinition(
            part.get("IndexName"),
            partition,
            sort,
            projection.get("ProjectionType", "ALL"),
            tuple(projection.get("NonKeyAttributes", ())),
            local,
            capacity if provisioned and all(capacity) and not local else None,
        )

    ttl, stream = expiry.get("TimeToLiveDescription", {}), table.get("StreamSpecification", {})
    home = table["TableArn"].split(":")[3] if "TableArn" in table else None
    return TableDefinition(
        index(table),
        {
            part["IndexName"]: index(part, local=local)
            for kind, local in (("GlobalSecondaryIndexes", False), ("LocalSecondaryIndexes", True))
            for part in table.get(kind, ())
        },
        ttl["AttributeName"] if ttl.get("TimeToLiveStatus") in ("ENABLED", "ENABLING") else None,
        stream.get("StreamViewType") if stream.get("StreamEnabled") else None,
        provisioned,
        tuple(r["RegionName"] for r in table.get("Replicas", ()) if r["RegionName"] != home),
        kms_key_arn=table.get("SSEDescription", {}).get("KMSMasterKeyArn"),
        region=home,
        states=tuple(_states(table, home)),
    )


def _states(table: Description, home: str | None) -> Iterator[State]:
    statuses = {THE_TABLE: table.get("TableStatus")}
    statuses[ENCRYPTION] = table.get("SSEDescription", {}).get("Status")
    for index in table.get("GlobalSecondaryIndexes", ()):
        statuses[_the_index(index["IndexName"])] = index.get("IndexStatus")
    for replica in table.get("Replicas", ()):
        if replica["RegionName"] != home:
            statuses[_the_replica(replica["RegionName"])] = replica.get("ReplicaStatus")
    for subject, status in statuses.items():
        if status and status not in ("ACTIVE", "ENABLED", "DISABLED"):
            yield State(subject, status)


def _the_index(name: str) -> str:
    return f"the index {name}"


def _the_replica(region: str) -> str:
    return f"the {region} replica"


def differences(design: Design, live: TableDefinition) -> Iterator[Difference]:
    """Each way in which a live table is not the model's."""
    model = definition_of(design)
    keys = _key(live.primary), _key(model.primary)
    if has_other_key := keys[0] != keys[1]:
        text = f"its key is {keys[0]}, and the model's is {keys[1]}"
        yield Difference(text, usable=False, readable=False)
    replicas = (sorted({*each.replicas} - {live.region or ""}) for each in (live, model))
    for name, kind in live.attributes:
        if (
            (wanted := design.key_attributes.get(name))
            and wanted.type != kind
            and not has_other_key
        ):
            yield Difference(f'an index still takes "{name}" as type {kind}', usable=False)
    for name in sorted({*live.indexes, *model.indexes}):
        indexes = (_index(each.indexes.get(name)) for each in (live, model))
        yield from _compared(_the_index(name), *indexes, harmless=name not in model.indexes)
    yield from _compared("TTL", live.ttl_attribute, model.ttl_attribute, harmless=False)
    yield from _compared("the stream", live.stream, model.stream, harmless=model.stream is None)
    yield from _compared("billing", live.billing_mode, model.billing_mode, harmless=True)
    yield from _compared("the set of replicas", *map(", ".join, replicas), harmless=False)
    unused = {ENCRYPTION, *map(_the_index, live.indexes.keys() - model.indexes.keys())}
    for state in live.states:
        if not state.is_routine:
            verb = "is still" if state.will_pass else "is"
            yield Difference(f"{state.subject} {verb} {state.status}", state.subject in unused)


def is_same_index(first: IndexDefinition | None, second: IndexDefinition | None) -> bool:
    """Whether they hold the same entries, whatever their capacity."""
    return _index(first) == _index(second)


def _compared(
    subject: str, found: str | None, wanted: str | None, *, harmless: bool
) -> Iterator[Difference]:
    if found != wanted:
        found, wanted = found or "absent", wanted or "absent"
        yield Difference(f"{subject} is {found} in the table, and {wanted} in the model", harmless)


def _key(index: IndexDefinition) -> str:
    sides = (index.partition, index.sort)
    texts = (" + ".join(f"{name}: {kind}" for name, kind in side) for side in sides if side)
    return f"({', '.join(texts)})"


def _index(index: IndexDefinition | None) -> str | None:
    if index is None:
        return None
    held = sorted(index.included) or index.projection
    return f"{'local' if index.local else 'global'} {_key(index)} projecting {held}"
