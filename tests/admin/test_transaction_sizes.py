"""Jobs size their transactions by write units, and halve them while they are throttled."""

import pytest

from singletable import Key
from singletable.admin.audit import audit
from singletable.admin.load import load
from singletable.sharding import Shards
from tests.admin.designs import users
from tests.sharding.shop import Clock, User, shop

COUNT = 60
UNIQUE = users(
    Key("NAME#{name}", "USER", index="gsi1"), entity={"unique": {"name": "{name}"}}, name=str
)


def load_rows(dynamodb, folder):
    (file := folder / "rows.csv").write_text(
        "\n".join(["id,name", *(f"{n},n{n}" for n in range(COUNT))])
    )
    db = dynamodb.open(UNIQUE.table)
    return lambda: load(db, [file]).total == COUNT == len(list(db[UNIQUE.User].scan()))


def put_many(dynamodb, folder):
    repository = dynamodb.open(UNIQUE.table)[UNIQUE.User]
    models = [UNIQUE.User(id=str(n), name=f"n{n}") for n in range(COUNT)]
    return lambda: repository.put_many(models) == COUNT == len(list(repository.scan()))


def add_guards(dynamodb, folder):
    old = users(name=str)
    dynamodb.open(old.table)[old.User].put_many(
        old.User(id=str(n), name=f"n{n}") for n in range(COUNT)
    )
    db = dynamodb.open(UNIQUE.table)
    return lambda: audit(db, fix=True).problems.fixed["missing-guard"] == COUNT


def move_shard(dynamodb, folder, padding=""):
    clock = Clock()
    db = dynamodb.open(shop(), clock=clock)
    db[User].put_many(
        User(tenant="acme", user_id=str(n), email=f"{n}@example.com") for n in range(COUNT)
    )
    for item in dynamodb.items("shop0") if padding else ():
        dynamodb.client.put_item(TableName="shop0", Item=item | {"padding": {"S": padding}})

    def move():
        Shards(db, sleep=clock.sleep).move("acme", to="shop1")
        return (len(dynamodb.items("shop0")), len(dynamodb.items("shop1"))) == (0, 2 * COUNT)

    return move


def sizes(dynamodb):
    sent = (each for each in dynamodb.requests if each.operation == "TransactWriteItems")
    return [len(each.parameters["TransactItems"]) for each in sent]


@pytest.mark.parametrize("job", [load_rows, put_many, add_guards, move_shard])
def test_a_table_that_takes_no_large_transaction_gets_small_ones(dynamodb, tmp_path, job):
    def throttle(request):
        if len(request.parameters.get("TransactItems", ())) > 6:
            dynamodb.faults.throttle(operation="TransactWriteItems")

    run = job(dynamodb, tmp_path)
    dynamodb.requests.clear()
    dynamodb.before_request(throttle)
    assert run()
    assert max(sizes(dynamodb)) > 6
    assert sum(size > 6 for size in sizes(dynamodb)) < len(sizes(dynamodb)) / 2


def test_no_transaction_takes_all_of_a_partitions_write_units(dynamodb, tmp_path):
    move = move_shard(dynamodb, tmp_path, padding="x" * 9_500)
    dynamodb.requests.clear()
    assert move()
    # Each item takes 10 units, twice over in a transaction, and one action is the fence.
    assert max(sizes(dynamodb)) - 1 == 800 // 20
