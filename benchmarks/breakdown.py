"""Where the CPU time of a get, a put and a batch write goes."""

from collections.abc import Callable
from typing import Any

from benchmarks import workload
from benchmarks.comparison import ALL_PROCESSED, BATCH, GET, PUT
from benchmarks.measure import Work, interleaved, repeated
from benchmarks.replay import ReplayServer
from benchmarks.results import Result, table
from benchmarks.shop import table as design
from benchmarks.workload import CUSTOMER_ID, PAGE, TABLE, Order, item_of
from singletable import Database, limits

ROUNDS = 21
CALLS = 40
FIXED = "botocore's fixed cost: the same number of near-empty requests"
CONVERTING = "Converting, validating, keys and limits"
REST = "JSON, hooks and bookkeeping"
THREADS = "Keeping requests in flight on threads"


def breakdown(server: ReplayServer) -> Result:
    """Each part is timed alone or is a difference of two timings, so it is only approximate."""
    orders = [workload.order(number) for number in range(PAGE)]
    order, item = orders[0], item_of(orders[0])
    server.answer({**ALL_PROCESSED, "GetItem": {"Item": item}})
    bare, serial = server.client(), Database(design, server.client(), concurrency=1)
    one, parallel = serial[Order], Database(design, server.client())[Order]
    items = serial.context.items_of(Order)
    key: dict[str, Any] = {"customer_id": CUSTOMER_ID, "order_id": order.order_id}

    def least() -> None:
        bare.delete_item(TableName=TABLE, Key={})

    def least_batch() -> None:
        bare.batch_write_item(RequestItems={TABLE: [{}]})

    def encode_all() -> None:
        for each in orders:
            items.serialiser.serialise(each, copied=False)

    def shares(fixed: Work, converting: Work, alone: Work, whole: Work | None = None) -> list[str]:
        works = {"fixed": fixed, "converting": converting, "alone": alone}
        cost = interleaved(works | ({"whole": whole} if whole else {}), ROUNDS)
        total = cost.get("whole", cost["alone"])
        rest = cost["alone"] - cost["fixed"] - cost["converting"]
        parts = cost["fixed"], cost["converting"], rest, total - cost["alone"]
        return [f"{part / total:.0%}" for part in parts]

    def single(converting: Callable[[], Any], call: Callable[[], Any]) -> list[str]:
        return shares(*(repeated(work, CALLS) for work in (least, converting, call)))

    columns = {
        GET: single(
            lambda: (items.key_of(key), items.decoder.decode(item)), lambda: one.get(**key)
        ),
        PUT: single(lambda: items.encode(order), lambda: one.put(order)),
        BATCH: shares(
            repeated(least_batch, PAGE // limits.BATCH_WRITE_ITEMS),
            encode_all,
            lambda: one.put_many(orders),
            lambda: parallel.put_many(orders),
        ),
    }
    rows = zip((FIXED, CONVERTING, REST, THREADS), *columns.values(), strict=True)
    return Result(table(["Share of singletable's CPU", *columns], rows))
