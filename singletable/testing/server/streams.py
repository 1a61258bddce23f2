"""The server's DynamoDB Streams. A stream has one shard."""

import json
import sqlite3
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import get_args

from singletable.schema.table import StreamView
from singletable.testing.service.error_replies import ErrorReply, Json, choice, invalid

SHARD = "shardId-00000000000000000001-00000001"
MOST_RECORDS, PAGE_BYTES = 1000, 1024 * 1024


def _sequence_number(number: int) -> str:
    return f"{number:021d}"  # the fewest digits that the SDKs take


def _last(sql: sqlite3.Connection) -> int:
    found = sql.execute("SELECT seq FROM sqlite_sequence WHERE name = 'records'").fetchone()
    return int(found[0]) if found else 0


def set_stream(sql: sqlite3.Connection, table: Json, setting: Json) -> None:
    """Begins or ends the stream of the table with this description."""
    if setting["StreamEnabled"] == ("StreamSpecification" in table):
        raise invalid(
            f"Table {'already has an' if setting['StreamEnabled'] else 'has no'} enabled stream"
        )
    if setting["StreamEnabled"]:
        now, known = datetime.now(UTC), {each["StreamLabel"] for each in _streams(sql)}
        while (label := now.isoformat(timespec="milliseconds").removesuffix("+00:00")) in known:
            now += timedelta(milliseconds=1)
        arn, view = (
            f"{table['TableArn']}/stream/{label}",
            choice(setting, "StreamViewType", *get_args(StreamView)),
        )
        table["StreamSpecification"] = {"StreamEnabled": True, "StreamViewType": view}
        table |= {"LatestStreamArn": arn, "LatestStreamLabel": label}
        numbers = {"StartingSequenceNumber": _sequence_number(_last(sql) + 1)}
        stream = {
            "StreamArn": arn,
            "StreamLabel": label,
            "StreamStatus": "ENABLED",
            "StreamViewType": view,
            "CreationRequestDateTime": now.timestamp(),
            "TableName": table["TableName"],
            "KeySchema": table["KeySchema"],
            "Shards": [{"ShardId": SHARD, "SequenceNumberRange": numbers}],
        }
    else:
        del table["StreamSpecification"]
        stream = _stream(sql, table["LatestStreamArn"]) | {"StreamStatus": "DISABLED"}
        stream["Shards"][0]["SequenceNumberRange"]["EndingSequenceNumber"] = _sequence_number(
            _last(sql)
        )
    sql.execute("REPLACE INTO streams VALUES (?, ?)", [stream["StreamArn"], json.dumps(stream)])


def _streams(sql: sqlite3.Connection) -> list[Json]:
    """The newest first."""
    streams = (json.loads(text) for (text,) in sql.execute("SELECT description FROM streams"))
    return sorted(streams, key=lambda stream: stream["StreamLabel"], reverse=True)


def _stream(sql: sqlite3.Connection, arn: str) -> Json:
    if found := sql.execute("SELECT description FROM streams WHERE arn = ?", [arn]).fetchone():
        return dict(json.loads(found[0]))
    raise ErrorReply("ResourceNotFoundException", f"Requested resource not found: Stream: {arn}")


def _list(sql: sqlite3.Connection, parameters: Json) -> Json:
    wanted = (s for s in _streams(sql) if parameters.get("TableName") in (None, s["TableName"]))
    names = "StreamArn", "TableName", "StreamLabel"
    return {"Streams": [{name: stream[name] for name in names} for stream in wanted]}


def _describe(sql: sqlite3.Connection, parameters: Json) -> Json:
    is_past = parameters.get("ExclusiveStartShardId") or parameters.get("ShardFilter")
    return {
        "StreamDescription": _stream(sql, parameters["StreamArn"])
        | ({"Shards": []} if is_past else {})
    }


def _iterator(sql: sqlite3.Connection, parameters: Json) -> Json:
    arn = _stream(sql, parameters["StreamArn"])["StreamArn"]
    if parameters["ShardId"] != SHARD:
        raise ErrorReply("ResourceNotFoundException", "Requested resource not found: Shard")
    kinds = "TRIM_HORIZON", "LATEST", "AT_SEQUENCE_NUMBER", "AFTER_SEQUENCE_NUMBER"
    kind = choice(parameters, "ShardIteratorType", *kinds)
    if kind in kinds[:2]:
        return {"ShardIterator": f"{arn}|{_last(sql) if kind == 'LATEST' else 0}"}
    return {"ShardIterator": f"{arn}|{int(parameters['SequenceNumber']) - kind.startswith('AT')}"}


def _records(sql: sqlite3.Connection, parameters: Json) -> Json:
    arn, _, after = parameters["ShardIterator"].rpartition("|")
    is_open, limit = (
        _stream(sql, arn)["StreamStatus"] == "ENABLED",
        parameters.get("Limit", MOST_RECORDS),
    )
    if not 1 <= limit <= MOST_RECORDS:
        raise ErrorReply(
            "LimitExceededException", f"GetRecords takes a limit of 1 to {MOST_RECORDS}"
        )
    query = (
        "SELECT number, record FROM records WHERE arn = ? AND number > ? ORDER BY number LIMIT ?"
    )
    records, size, source = [], 0, {"eventSource": "aws:dynamodb", "awsRegion": arn.split(":")[3]}
    for number, text in sql.execute(query, [arn, int(after), limit]).fetchall():
        after = number
        record = json.loads(text) | source | {"eventID": f"{after:032x}", "eventVersion": "1.1"}
        record["dynamodb"]["SequenceNumber"] = _sequence_number(after)
        records.append(record)
        if (size := size + record["dynamodb"]["SizeBytes"]) >= PAGE_BYTES:
            break
    return {"Records": records} | (
        {"NextShardIterator": f"{arn}|{after}"} if is_open or records else {}
    )


OPERATIONS: dict[str, Callable[[sqlite3.Connection, Json], Json]] = {
    "ListStreams": _list,
    "DescribeStream": _describe,
    "GetShardIterator": _iterator,
    "GetRecords": _records,
}
