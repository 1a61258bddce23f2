"""The listener, on a stream whose shards split, expire and fail as DynamoDB's do."""

import asyncio
import json
import random

import pytest

from singletable.errors import InvalidRequest, Refusal
from singletable.streams import Stream
from singletable.streams.listener import Listener, Source
from tests.admin.designs import users

USERS = users(table={"stream": "NEW_IMAGE"}, n=int)


class Streams:
    """DynamoDB Streams for one table. It lists children first, and one thing to a page."""

    def __init__(self):
        self.streams, self.number, self.refusals = {}, 0, []
        self.renew()

    def renew(self):
        for shard in self.streams.get(getattr(self, "arn", None), {}).values():
            shard["open"] = False
        self.arn = f"arn:aws:dynamodb:us-east-1:1:table/users/stream/{len(self.streams)}"
        self.streams[self.arn] = self.shards = {"s": {"ids": "abcd", "records": [], "open": True}}

    def split(self, name):
        shard, half = self.shards[name], len(self.shards[name]["ids"]) // 2
        shard["open"] = False
        for end, ids in zip("01", (shard["ids"][:half], shard["ids"][half:]), strict=True):
            self.shards[name + end] = {"ids": ids, "records": [], "open": True}

    def write(self, id):
        self.number += 1
        keys = {"pk": {"S": f"USER#{id}"}, "sk": {"S": "USER"}}
        image = {"id": {"S": id}, "n": {"N": str(self.number)}}
        body = {"Keys": keys, "NewImage": image, "SequenceNumber": str(self.number)}
        (shard,) = (each for each in self.shards.values() if each["open"] and id in each["ids"])
        shard["records"].append({"eventName": "INSERT", "dynamodb": body})
        return id, self.number

    def send(self, operation, parameters):
        if self.refusals:
            code, kind = self.refusals.pop()
            if operation == "GetRecords" or kind != "final":
                raise Refusal(code, code, kind)
            self.refusals.append((code, kind))
        return getattr(self, operation)(**parameters)

    def ListStreams(self, TableName, ExclusiveStartStreamArn=""):
        later = [arn for arn in self.streams if arn > ExclusiveStartStreamArn]
        page = [{"StreamArn": arn, "StreamLabel": arn[-1]} for arn in later[:1]]
        return {"Streams": page, "LastEvaluatedStreamArn": later[0] if later[1:] else None}

    def DescribeStream(self, StreamArn, ExclusiveStartShardId="z"):
        first, *rest = sorted(
            (s for s in self.streams[StreamArn] if s < ExclusiveStartShardId), reverse=True
        )
        shards = [{"ShardId": first, "ParentShardId": first[:-1]}]
        return {"StreamDescription": {"Shards": shards, "LastEvaluatedShardId": rest and first}}

    def GetShardIterator(self, StreamArn, ShardId, ShardIteratorType, SequenceNumber=0):
        return {"ShardIterator": json.dumps([StreamArn, ShardId, int(SequenceNumber)])}

    def GetRecords(self, ShardIterator, Limit):
        arn, name, after = json.loads(ShardIterator)
        shard = self.streams[arn][name]
        records = [r for r in shard["records"] if int(r["dynamodb"]["SequenceNumber"]) > after][:2]
        last = int(records[-1]["dynamodb"]["SequenceNumber"]) if records else after
        following = json.dumps([arn, name, last]) if records or shard["open"] else None
        return {"Records": records, "NextShardIterator": following}


class Process:
    def __init__(self, streams, handler):
        self.streams, self.saved, self.told, self.now = streams, "{}", [], 0
        self.stream = Stream(USERS.table)
        self.stream.on(USERS.User)(handler)
        self.restart()

    def restart(self):
        sources, positions = [Source("users", self.streams)], json.loads(self.saved)
        self.listener = Listener(
            self.stream, sources, positions, self._save, self._tell, lambda: self.now
        )

    def _save(self, positions):
        self.saved = json.dumps(positions)

    def _tell(self, text, cause):
        self.told.append(text)

    def poll(self, times, seconds=60):
        for _ in range(times):
            self.now += seconds
            self.listener.poll()


def noting(seen):
    return lambda change: seen.append((change.new.id, change.new.n))


@pytest.mark.parametrize("seed", range(20))
def test_each_item_keeps_its_order_through_splits_failures_and_restarts(seed):
    rng, streams, seen = random.Random(seed), Streams(), []

    def handler(change):
        if rng.random() < 0.2:
            raise ValueError("not now")
        noting(seen)(change)

    process, written = Process(streams, handler), []
    process.poll(1)
    for _ in range(150):
        written.append(streams.write(rng.choice("abcd")))
        chance, open_ = rng.random(), [n for n, each in streams.shards.items() if each["open"]]
        if chance < 0.08:
            streams.split(rng.choice(open_))
        elif chance < 0.1 and len(streams.streams) < 9:
            streams.renew()
        elif chance < 0.15:
            process.restart()
        elif chance < 0.2:
            faults = [
                ("ExpiredIteratorException", "final"),
                ("EndpointConnectionError", "transient"),
            ]
            streams.refusals[:] = [rng.choice(faults)]
        elif chance < 0.5:
            process.poll(1)
    process.poll(200)
    assert sorted(seen, key=lambda each: each[0]) == sorted(written)


def test_a_failed_record_holds_up_only_its_shard_and_waits_ever_longer():
    streams, seen = Streams(), []
    streams.split("s")
    process = Process(streams, lambda change: noting(seen)(change) or 1 / (change.new.id != "a"))
    for id in "abd":
        streams.write(id)
    process.poll(40, seconds=0.1)
    assert set(seen) == {("a", 1), ("d", 3)}
    assert process.told[:3] == [f"Record 1 failed; next try in {s} s." for s in (0.25, 0.5, 1)]


def test_whatever_a_handler_gives_to_await_is_awaited_and_a_cancelled_one_retried():
    streams, seen = Streams(), []

    async def handler(change):
        noting(seen)(change)
        if len(seen) == 1:
            raise asyncio.CancelledError

    process, written = Process(streams, lambda change: handler(change)), streams.write("a")
    process.poll(3)
    process.listener.close()
    assert seen == [written] * 2


def test_a_stream_that_was_empty_is_read_after_its_view_type_has_changed():
    streams, seen = Streams(), []
    process = Process(streams, noting(seen))
    process.poll(1)
    written = [streams.write("a"), streams.renew(), streams.write("a")]
    process.restart()
    process.poll(5)
    assert seen == written[::2]


def test_it_says_so_if_records_were_trimmed_and_goes_on():
    streams, seen = Streams(), []
    process, _ = Process(streams, noting(seen)), streams.write("a")
    process.poll(1)
    streams.shards["s"]["records"].clear()
    streams.refusals.append(("TrimmedDataAccessException", "final"))
    streams.write("b")
    process.poll(1)
    assert seen == [("a", 1), ("b", 2)] and "may have been lost" in process.told[0]


def test_what_no_retry_mends_ends_it():
    streams = Streams()
    streams.refusals.append(("AccessDeniedException", "final"))
    with pytest.raises(Refusal, match="AccessDenied"):
        Process(streams, print).poll(1)
    streams.streams.clear()
    with pytest.raises(InvalidRequest, match="has no stream"):
        Process(streams, print).poll(1)
