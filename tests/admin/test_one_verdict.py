"""A read, `audit`, `migrate` and `status` agree about what a stored item is."""

from datetime import UTC, datetime

import pytest

from singletable import InvalidStoredItem, Key
from singletable.admin.audit import audit
from singletable.admin.migrate import migrate
from singletable.admin.status import status
from tests.admin.designs import kinds, put, users


def test_an_untyped_item_with_a_time_in_another_zone_in_its_key_fails_everywhere(
    dynamodb, tmp_path
):
    design = users(key=Key("USER#{id}", "AT#{at}"), table={"type_attribute": None}, at=datetime)
    design.table.pattern("visits", design.User, by=["id"])
    db, lock = dynamodb.open(design.table), design.lock(tmp_path)
    put(dynamodb, pk="USER#a", sk="AT#2026-03-01T12:00:00.000000+02:00", id="a")

    with pytest.raises(InvalidStoredItem):
        db.query("visits", id="a").all()
    assert kinds(audit(db)) == ["other-spelling"]
    result = migrate(db, lock, write=True, final=True)
    assert (kinds(result), result.recorded) == (["other-spelling"], None)
    assert not status(db, lock).is_current


def test_an_expired_item_that_lacks_its_ttl_field_is_gone_everywhere(dynamodb, tmp_path):
    design = users(table={"ttl_attribute": "ttl"}, entity={"ttl": "until"}, until=datetime)
    db, lock = dynamodb.open(design.table), design.lock(tmp_path)
    long_ago = {"N": str(int(datetime(2020, 1, 1, tzinfo=UTC).timestamp()))}
    put(dynamodb, pk="USER#a", sk="USER", entity_type="user", id="a", ttl=long_ago)

    assert db[design.User].get(id="a") is None
    report = audit(db)
    assert (report.expired, kinds(report)) == (1, [])
    assert kinds(migrate(db, lock, write=True, final=True)) == []
    assert status(db, lock).is_current
