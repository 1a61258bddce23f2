"""A field that lives in a key is stored nowhere else, whichever write makes the item."""

from typing import Annotated

import pytest
from pydantic import BaseModel

from singletable import ConditionFailed, Key, Stored, Table, attr
from singletable.admin.audit import audit
from singletable.admin.migrate import migrate
from tests.admin.designs import Small, kinds, users


def carts(**options):
    table = Table("carts", **options)

    @table.entity(Key("USER#{user}", "CART#{cart}"))
    class Cart(BaseModel):
        user: Annotated[str, Stored(key_only=True)]
        cart: Annotated[str, Stored(key_only=True)]
        count: int = 0

    return table, Cart


def attributes(dynamodb):
    return [sorted(item) for item in dynamodb.items("carts")]


def leave_a_stray(dynamodb):
    """As an upsert of Alice's, and then a move to Bob, did under 0.2.0."""
    texts = {"pk": "USER#bob", "sk": "CART#c", "entity_type": "cart", "$key.user": "alice"}
    item = {name: {"S": text} for name, text in texts.items()} | {"count": {"N": "1"}}
    dynamodb.client.put_item(TableName="carts", Item=item)


CLEAN = [["count", "entity_type", "pk", "sk"]]


def test_an_item_that_was_upserted_and_moved_belongs_to_its_new_owner(open_db, dynamodb):
    table, Cart = carts()
    repository = open_db(table)[Cart]
    cart = repository.upsert(attr("count").add(1), user="alice", cart="c")
    assert attributes(dynamodb) == CLEAN
    repository.move(cart, user="bob")
    assert repository.get(user="bob", cart="c") == Cart(user="bob", cart="c", count=1)


def test_an_item_with_a_stray_attribute_reads_by_its_key_and_loses_it_when_saved(dynamodb):
    table, Cart = carts()
    repository = dynamodb.open(table)[Cart]
    leave_a_stray(dynamodb)
    cart = repository.get(user="bob", cart="c")
    assert cart.user == "bob"
    repository.save(cart)
    assert attributes(dynamodb) == CLEAN


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("job", ["migrate", "audit"])
def test_whole_table_jobs_remove_a_stray_attribute(dynamodb, tmp_path, shared, job):
    design = Small(*carts(shared=shared))
    db = dynamodb.open(design.table)
    leave_a_stray(dynamodb)
    if job == "audit":
        assert kinds(audit(db, fix=True)) == ["stale-attribute"]
    else:
        assert migrate(db, design.lock(tmp_path), write=True).changed == 1
    assert attributes(dynamodb) == CLEAN


def test_a_condition_holds_against_a_racing_write_that_gives_the_field_its_key(dynamodb):
    design = users(
        Key("EMAIL#{email}", "USER", index="gsi1"),
        email=(Annotated[str | None, Stored(key_only=True)], None),
    )
    repository = dynamodb.open(design.table)[design.User]
    repository.put(design.User(id="a"))

    def race(request):
        if len(dynamodb.requests) == 1:
            repository.update(attr("email").set("e"), id="a")

    dynamodb.requests.clear()
    dynamodb.before_request(race)
    with pytest.raises(ConditionFailed):
        repository.delete(id="a", only_if=attr("email") != "e")
