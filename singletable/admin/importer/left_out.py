"""Names the settings in a live table's description that its model does not have.

Every member counts, unless it is known to be state, a default or modelled. So a setting that
DynamoDB adds is named without a change here.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

# In the model, wherever they stand.
_MODELLED = {
    "TableName", "TableArn", "AttributeDefinitions", "KeySchema", "Projection", "IndexName",
    "RegionName", "BillingMode", "ProvisionedThroughput", "StreamSpecification", "SSEType",
    "DeletionProtectionEnabled",
}  # fmt: skip
# Lists of things that a model has too, so only what is more in each is left out.
_MODELLED_LISTS = {"GlobalSecondaryIndexes", "LocalSecondaryIndexes", "Replicas"}
_HISTORY = {"RestoreSummary", "ArchivalSummary"}
# What a table has when nothing is said. -1 is no limit.
_DEFAULTS = {
    "TableClass": "STANDARD",
    "MultiRegionConsistency": "EVENTUAL",
    "RecoveryPeriodInDays": 35,
    "MaxReadRequestUnits": -1,
    "MaxWriteRequestUnits": -1,
}
# A new table's warm throughput is up to this.
_COLD = {"ReadUnitsPerSecond": 12_000, "WriteUnitsPerSecond": 4_000}
_CONSEQUENCES = {
    "MultiRegionConsistency": " Such a table refuses transactions, so `move` fails too.",
    "RecoveryPeriodInDays": " A table that is made from the model keeps 35 days.",
}


def left_out(description: Mapping[str, Any], path: str = "") -> Iterator[str]:
    """A note for each such setting, under DynamoDB's own name for it."""
    for name, value in description.items():
        if name in _MODELLED | _HISTORY or _is_default(name, value):
            continue
        if isinstance(value, Mapping):
            yield from left_out(value, f"{path}{name}.")
        elif name in _MODELLED_LISTS:
            for part in value:
                yield from left_out(part, f"{path}{name}[{_title(part)}].")
        elif isinstance(value, list):
            yield f"The model leaves out {path}{name} ({', '.join(map(_title, value))})."
        elif name not in _state():
            yield f"The model leaves out {path}{name} ({value}).{_CONSEQUENCES.get(name, '')}"


def _is_default(name: str, value: Any) -> bool:
    if name in _COLD:
        return bool(value <= _COLD[name])
    return value in (None, False, [], "DISABLED", _DEFAULTS.get(name))


def _title(part: Any) -> str:
    if isinstance(part, Mapping):
        return str(part.get("IndexName") or next(iter(part.values()), ""))
    return str(part)


@cache
def _state() -> frozenset[str]:
    """The members that DynamoDB reports and that no request can set, such as ItemCount."""
    from botocore.loaders import create_loader

    service = create_loader().load_service_model("dynamodb", "service-2")
    shapes, settable = service["shapes"], set[str]()
    pending = [
        operation["input"]["shape"]
        for name, operation in service["operations"].items()
        if name.startswith(("Create", "Update"))
    ]
    for name in pending:
        members = shapes[name].get("members", {})
        settable.update(members)
        inner = [*members.values(), *filter(None, [shapes[name].get("member")])]
        pending += {each["shape"] for each in inner}.difference(pending)
    known = {member for shape in shapes.values() for member in shape.get("members", ())}
    return frozenset(known - settable)
