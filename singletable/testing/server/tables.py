"""The server's answers to calls about tables. Every change is done by the time of its reply."""

import time
from collections.abc import Callable
from uuid import uuid4

from singletable.testing.server import streams
from singletable.testing.server.folder import Folder, SqliteTable
from singletable.testing.service import definitions
from singletable.testing.service.dispatch import Call, Unsupported
from singletable.testing.service.error_replies import (
    ErrorReply,
    Json,
    choice,
    invalid,
    invalid_parameter,
)
from singletable.testing.service.tables import StoredTable

ACCOUNT = "000000000000"
GLOBAL, LOCAL = "GlobalSecondaryIndexes", "LocalSecondaryIndexes"
WARM = "WarmThroughput"


class LocalBackend(Folder):
    def administer(self, call: Call) -> Json:
        parameters = call.parameters
        if call.operation == "CreateTable":
            return self._create(call.region, parameters)
        if call.operation == "ListTables":
            return self._list(
                parameters.get("ExclusiveStartTableName", ""), parameters.get("Limit", 100)
            )
        if call.operation not in OF_ONE_TABLE:
            raise Unsupported(call.operation, "AWS itself")
        name = parameters.get("TableName") or parameters["ResourceArn"]
        if (table := self.table(call.region, name)) is None:
            raise ErrorReply(
                "ResourceNotFoundException",
                f"Requested resource not found: Table: {name} not found",
            )
        return OF_ONE_TABLE[call.operation](self, table, parameters)

    def _list(self, after: str, limit: int) -> Json:
        query = "SELECT name FROM tables WHERE name > ? ORDER BY name LIMIT ?"
        names = [name for (name,) in self.sql.execute(query, [after, limit + 1])]
        more = {"LastEvaluatedTableName": names[limit - 1]} if len(names) > limit else {}
        return {"TableNames": names[:limit], **more}

    def _create(self, region: str, parameters: Json) -> Json:
        definitions.check_create_table(parameters)
        name = parameters["TableName"]
        if self.table(region, name):
            raise ErrorReply("ResourceInUseException", f"Table already exists: {name}")
        arn = f"arn:aws:dynamodb:{region}:{ACCOUNT}:table/{name}"
        billing = _billing(parameters)
        description = {
            **{
                each: parameters[each]
                for each in ("TableName", "KeySchema", "AttributeDefinitions")
            },
            **{
                k: [_index(arn, i, k) for i in parameters[k]]
                for k in (GLOBAL, LOCAL)
                if parameters.get(k)
            },
            "TableArn": arn,
            "TableId": str(uuid4()),
            "TableStatus": "ACTIVE",
            "CreationDateTime": time.time(),
            "BillingModeSummary": {"BillingMode": billing},
            "ProvisionedThroughput": _throughput(parameters),
            "DeletionProtectionEnabled": parameters.get("DeletionProtectionEnabled", False),
            WARM: parameters.get(WARM, {}),
        }
        if _key_attributes(description) != description["AttributeDefinitions"]:
            raise invalid_parameter("Some AttributeDefinitions are not used by any key")
        table = SqliteTable(self.sql, description, {"Tags": parameters.get("Tags", [])})
        if parameters.get("StreamSpecification", {}).get("StreamEnabled"):
            streams.set_stream(self.sql, description, parameters["StreamSpecification"])
        table.save()
        return {"TableDescription": _described(table)}


def _billing(parameters: Json) -> str:
    mode = choice(parameters, "BillingMode", "PROVISIONED", "PAY_PER_REQUEST")
    if (mode == "PROVISIONED") != ("ProvisionedThroughput" in parameters):
        raise invalid_parameter("ProvisionedThroughput goes with BillingMode PROVISIONED alone")
    return mode


def _throughput(holder: Json) -> Json:
    none = dict.fromkeys(("ReadCapacityUnits", "WriteCapacityUnits", "NumberOfDecreasesToday"), 0)
    return {**none, **holder.get("ProvisionedThroughput", {})}


def _index(table_arn: str, given: Json, kind: str) -> Json:
    state = {"IndexStatus": "ACTIVE", "ProvisionedThroughput": _throughput(given)}
    return (
        given
        | {"IndexArn": f"{table_arn}/index/{given['IndexName']}"}
        | (state if kind == GLOBAL else {})
    )


def _key_attributes(description: Json) -> list[Json]:
    """Those of the definitions that some key uses."""
    indexes = (description, *description.get(GLOBAL, ()), *description.get(LOCAL, ()))
    used = {key["AttributeName"] for index in indexes for key in index["KeySchema"]}
    named = {each["AttributeName"]: each for each in description["AttributeDefinitions"]}
    return [each for name, each in named.items() if name in used]


def _described(table: SqliteTable) -> Json:
    described = _warmed(table.description) | {"ItemCount": table.count(), "TableSizeBytes": 0}
    if table.global_indexes:
        described[GLOBAL] = [_warmed(index) for index in table.global_indexes]
    return described


def _warmed(holder: Json) -> Json:
    """A table or global index with its WarmThroughput, for which Terraform's provider waits.

    Only what was asked for is stored. The rest is its capacity, or on demand AWS's default.
    """
    capacity = holder["ProvisionedThroughput"]
    usual = {
        "ReadUnitsPerSecond": capacity["ReadCapacityUnits"] or 12_000,
        "WriteUnitsPerSecond": capacity["WriteCapacityUnits"] or 4_000,
    }
    return holder | {WARM: usual | holder.get(WARM, {}) | {"Status": "ACTIVE"}}


def _warm_after(holder: Json, update: Json) -> Json:
    """An update may give only one of the two figures."""
    return {**holder.get(WARM, {}), **update.get(WARM, {})}


def _update(folder: Folder, table: SqliteTable, parameters: Json) -> Json:
    definitions.check_update_table(parameters, table)
    if "ReplicaUpdates" in parameters:
        raise Unsupported("replicas", "one region")
    description, indexes = table.description, {i["IndexName"]: i for i in table.global_indexes}
    created = []
    for update in parameters.get("GlobalSecondaryIndexUpdates", ()):
        ((kind, index),) = update.items()
        name = index["IndexName"]
        if kind == "Delete":
            table.empty(indexes.pop(name)["IndexName"])
        else:
            former = indexes.get(name, {})
            given = former | index | {WARM: _warm_after(former, index)}
            indexes[name] = _index(description["TableArn"], given, GLOBAL)
            if kind == "Create":
                created.append(name)
    description[GLOBAL] = [*indexes.values()]
    description["AttributeDefinitions"] += parameters.get("AttributeDefinitions", [])
    description["AttributeDefinitions"] = _key_attributes(description)
    if not indexes:
        del description[GLOBAL]
    if "BillingMode" in parameters:
        _billing(parameters)
        description["BillingModeSummary"] = {"BillingMode": parameters["BillingMode"]}
    if "BillingMode" in parameters or "ProvisionedThroughput" in parameters:
        description["ProvisionedThroughput"] = _throughput(parameters)
    description[WARM] = _warm_after(description, parameters)
    if "DeletionProtectionEnabled" in parameters:
        description["DeletionProtectionEnabled"] = parameters["DeletionProtectionEnabled"]
    if "StreamSpecification" in parameters:
        streams.set_stream(folder.sql, description, parameters["StreamSpecification"])
    table = SqliteTable(folder.sql, description, table.settings)
    table.save()
    stored = StoredTable(table)
    for name in created:
        table.fill(stored, stored.index(name))
    return {"TableDescription": _described(table)}


def _delete(folder: Folder, table: SqliteTable, parameters: Json) -> Json:
    if table.description["DeletionProtectionEnabled"]:
        raise invalid(
            "Resource cannot be deleted as it is currently protected against deletion. Disable "
            "deletion protection first."
        )
    reply = {"TableDescription": _described(table) | {"TableStatus": "DELETING"}}
    if "StreamSpecification" in table.description:
        streams.set_stream(folder.sql, table.description, {"StreamEnabled": False})
    table.drop()
    return reply


def _expiry(folder: Folder, table: SqliteTable, parameters: Json) -> Json:
    name = table.settings.get("TimeToLive")
    if (setting := parameters.get("TimeToLiveSpecification")) is None:
        on = {"TimeToLiveStatus": "ENABLED", "AttributeName": name}
        return {"TimeToLiveDescription": on if name else {"TimeToLiveStatus": "DISABLED"}}
    if setting["Enabled"] == bool(name):
        raise invalid(f"TimeToLive is already {'enabled' if name else 'disabled'}")
    if name and setting["AttributeName"] != name:
        raise invalid("TimeToLive is active on a different AttributeName")
    table.settings["TimeToLive"] = setting["AttributeName"] if setting["Enabled"] else None
    table.save()
    return {"TimeToLiveSpecification": setting}


def _recovery(folder: Folder, table: SqliteTable, parameters: Json) -> Json:
    if setting := parameters.get("PointInTimeRecoverySpecification"):
        table.settings["Recovery"] = setting["PointInTimeRecoveryEnabled"]
        table.save()
    state = {
        "PointInTimeRecoveryStatus": "ENABLED" if table.settings.get("Recovery") else "DISABLED"
    }
    described = {"ContinuousBackupsStatus": "ENABLED", "PointInTimeRecoveryDescription": state}
    return {"ContinuousBackupsDescription": described}


def _tag(folder: Folder, table: SqliteTable, parameters: Json) -> Json:
    tags = {each["Key"]: each for each in [*table.settings["Tags"], *parameters.get("Tags", ())]}
    table.settings["Tags"] = [tags[key] for key in tags if key not in parameters.get("TagKeys", ())]
    table.save()
    return {}


OF_ONE_TABLE: dict[str, Callable[[Folder, SqliteTable, Json], Json]] = {
    "DescribeTable": lambda _, table, __: {"Table": _described(table)},
    "UpdateTable": _update,
    "DeleteTable": _delete,
    "DescribeTimeToLive": _expiry,
    "UpdateTimeToLive": _expiry,
    "DescribeContinuousBackups": _recovery,
    "UpdateContinuousBackups": _recovery,
    "ListTagsOfResource": lambda _, table, __: {"Tags": table.settings["Tags"]},
    "TagResource": _tag,
    "UntagResource": _tag,
}
