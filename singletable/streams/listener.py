"""Reads a table's stream and hands it to a Stream, as Lambda's event source mapping does.

An item's records are in one shard until that closes, and then in one of its children. So a shard
is read only once its parent has been read to the end, and a failed record holds up only its own.
"""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from singletable.errors import InvalidRequest, Refusal, RequestFailed
from singletable.streams.stream import Stream
from singletable.transport.protocol import Transport

Json = dict[str, Any]
# By a stream's ARN and then by shard: the last sequence number that was handled, or ENDED.
Positions = dict[str, dict[str, str]]
ENDED = "ended"
BATCH = 100
POLL_SECONDS, DESCRIBE_SECONDS, LONGEST_WAIT = 0.25, 5, 30
GONE = ("TrimmedDataAccessException", "ResourceNotFoundException")


class Source(NamedTuple):
    """One table, with a client of DynamoDB Streams where it is."""

    table_name: str
    transport: Transport


@dataclass
class _Wait:
    """The pause before the next try, which doubles with each failure."""

    failures: int = 0
    until: float = 0

    def begin(self, now: float) -> float:
        seconds: float = min(POLL_SECONDS * 2 ** min(self.failures, 10), LONGEST_WAIT)
        self.failures, self.until = self.failures + 1, now + seconds
        return seconds


class Listener:
    """`save` is given the positions after each batch, and `tell` each trouble and its cause."""

    def __init__(
        self,
        stream: Stream,
        sources: Sequence[Source],
        positions: Positions,
        save: Callable[[Positions], object],
        tell: Callable[[str, Exception | None], object],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.positions, self.save, self.tell, self.clock = positions, save, tell, clock
        self._stream, self._runner = stream, asyncio.Runner()
        self._tables = [_TableReader(self, source) for source in sources]

    def run(self) -> None:
        """Until it is interrupted. Raises what no later try could mend."""
        with closing(self):
            while True:
                if not self.poll():
                    time.sleep(POLL_SECONDS)

    def close(self) -> None:
        self._runner.close()

    def poll(self) -> bool:
        """One batch of each shard that is due. Whether any came further."""
        return sum(table.poll() for table in self._tables) > 0

    def _await(self, result: object) -> None:
        async def finish(awaitable: Awaitable[object]) -> None:
            await awaitable

        try:
            if inspect.isawaitable(result):
                self._runner.run(finish(result))
        except asyncio.CancelledError as error:  # Ctrl-C comes as itself
            raise RuntimeError("the handler was cancelled") from error

    def handled(self, records: list[Json]) -> tuple[int, Exception | None]:
        """How many of the records are done, and the error of the next."""
        stream, event = self._stream, {"Records": records}
        try:
            if stream._has_async_index:
                failure = self._runner.run(stream._handle_async(event))
            else:
                failure = stream._handle(event, self._await)
        except RequestFailed as error:
            return 0, error
        if failure is None:
            return len(records), None
        return next(at for at, r in enumerate(records) if r is failure.record.raw), failure.error


class _TableReader:
    """Reads one table's streams in turn. It has a new one after each change of its view type."""

    def __init__(self, listener: Listener, source: Source) -> None:
        self._listener, self._source = listener, source
        self._arn = ""
        self._shards: list[str] = []  # those whose turn it is
        self._described_at: float | None = None
        self._iterators: dict[str, str] = {}
        self._waits: dict[str, _Wait] = {}  # by shard
        self._outage = _Wait()

    def poll(self) -> bool:
        now = self._listener.clock()
        if now < self._outage.until:
            return False
        try:
            if self._described_at is None or now >= self._described_at + DESCRIBE_SECONDS:
                self._describe()
                self._described_at = now
                # Even with no record: that notes the stream, and that it was still being read.
                self._listener.save(self._listener.positions)
            due = (each for each in self._shards if now >= self._waits.get(each, _Wait()).until)
            came_further = sum(map(self._read, due)) > 0
        except Refusal as refusal:
            if refusal.kind == "final" and refusal.code not in (*GONE, "LimitExceededException"):
                raise
            seconds, name = self._outage.begin(now), self._source.table_name
            self._listener.tell(f'Cannot read "{name}"; next try in {seconds:g} s.', refusal)
            self._described_at = None
            return False
        self._outage = _Wait()
        return came_further

    def _ask(self, operation: str, **parameters: Any) -> Json:
        return dict(self._source.transport.send(operation, parameters))

    def _describe(self) -> None:
        """Goes on with the stream that it last read, or starts with the table's latest."""
        positions = self._listener.positions
        arns = [
            each["StreamArn"] for each in sorted(self._streams(), key=lambda s: s["StreamLabel"])
        ]
        if not arns:
            raise InvalidRequest(
                f'the table "{self._source.table_name}" does not exist, or has no stream. Deploy '
                "the model; if the table is local, run `singletable sync`"
            )
        first = max((at for at, arn in enumerate(arns) if arn in positions), default=len(arns) - 1)
        for arn in arns[first:]:
            if arn != self._arn:
                self._arn, self._iterators, self._waits = arn, {}, {}
            self._shards = self._next_shards({s["ShardId"]: s for s in self._listed_shards()})
            if self._shards:
                break

    def _next_shards(self, listed: Mapping[str, Json]) -> list[str]:
        done = self._listener.positions.setdefault(self._arn, {})
        for shard in done.keys() - listed.keys():
            if done.pop(shard) != ENDED:
                self._tell_of_loss()
        unread = [shard for shard in listed if done.get(shard) != ENDED]
        return [shard for shard in unread if listed[shard].get("ParentShardId") not in unread]

    def _streams(self) -> Iterator[Json]:
        after: Json | None = {}
        while after is not None:
            reply = self._ask("ListStreams", TableName=self._source.table_name, **after)
            yield from reply["Streams"]
            last = reply.get("LastEvaluatedStreamArn")
            after = {"ExclusiveStartStreamArn": last} if last else None

    def _listed_shards(self) -> Iterator[Json]:
        after: Json | None = {}
        while after is not None:
            reply = self._ask("DescribeStream", StreamArn=self._arn, **after)["StreamDescription"]
            yield from reply["Shards"]
            last = reply.get("LastEvaluatedShardId")
            after = {"ExclusiveStartShardId": last} if last else None

    def _read(self, shard: str) -> bool:
        listener, done = self._listener, self._listener.positions[self._arn]
        reply = self._records(shard, done.get(shard))
        records = [each | {"eventSourceARN": self._arn} for each in reply["Records"]]
        count, error = listener.handled(records) if records else (0, None)
        if count:
            done[shard] = records[count - 1]["dynamodb"]["SequenceNumber"]
            self._waits.pop(shard, None)
        if error:
            seconds = self._waits.setdefault(shard, _Wait()).begin(listener.clock())
            number = records[count]["dynamodb"]["SequenceNumber"]
            listener.tell(f"Record {number} failed; next try in {seconds:g} s.", error)
        elif following := reply.get("NextShardIterator"):
            self._iterators[shard] = following
        else:
            done[shard], self._described_at = ENDED, None
        if came_further := bool(count) or done.get(shard) == ENDED:
            listener.save(listener.positions)
        return came_further

    def _records(self, shard: str, after: str | None) -> Json:
        try:
            iterator = self._iterators.pop(shard, None) or self._iterator(shard, after)
            return self._ask("GetRecords", ShardIterator=iterator, Limit=BATCH)
        except Refusal as refusal:
            if refusal.code == GONE[0]:
                self._tell_of_loss()
                self._listener.positions[self._arn].pop(shard, None)
                after = None
            elif refusal.code != "ExpiredIteratorException":
                raise
        return self._ask("GetRecords", ShardIterator=self._iterator(shard, after), Limit=BATCH)

    def _iterator(self, shard: str, after: str | None) -> str:
        start = {"ShardIteratorType": "TRIM_HORIZON"}
        if after:
            start = {"ShardIteratorType": "AFTER_SEQUENCE_NUMBER", "SequenceNumber": after}
        reply = self._ask("GetShardIterator", StreamArn=self._arn, ShardId=shard, **start)
        return str(reply["ShardIterator"])

    def _tell_of_loss(self) -> None:
        self._listener.tell(loss_of(f'"{self._source.table_name}"'), None)


def loss_of(tables: str) -> str:
    """What to tell a user whose records may have aged out."""
    lost = f"Records of {tables} may have been lost: a stream keeps 24 hours."
    return f"{lost} Backfill whatever the handlers keep."
