"""Relations in `diff`, `migrate`, `audit` and `load`."""

import json
from decimal import Decimal
from types import SimpleNamespace

import pytest
from pydantic import BaseModel, Field, create_model, model_validator

from singletable import Count, InvalidItem, Key, Table, WrongCount, attr
from singletable.admin.audit import audit
from singletable.admin.diff import diff
from singletable.admin.dump import dump
from singletable.admin.load import load
from singletable.admin.migrate import migrate, transform
from singletable.admin.status import status
from singletable.errors import InvalidFile, LoadIncomplete
from singletable.formats.dynamodb_json import item_line
from singletable.formats.rows import Reading
from tests.admin.designs import before, kinds, locked, writes
from tests.runtime.relations.desk import desk, opened, stocked, totals

FINAL = {"write": True, "final": True}
T0 = {"org_id": "o", "ticket_id": "t0"}


def edit(dynamodb, sk, expression, value, pk="ORG#o"):
    """As in the console."""
    dynamodb.client.update_item(
        TableName="desk",
        Key={"pk": {"S": pk}, "sk": {"S": sk}},
        UpdateExpression=expression,
        ExpressionAttributeValues={":v": value},
    )


def hidden(dynamodb):
    names = {name for item in dynamodb.items("desk") for name in item}
    return {name for name in names if name.startswith(("$children", "$parent"))}


def test_a_relation_is_added_to_a_live_table_and_removed_again(dynamodb, tmp_path):
    old, new = desk(related=False), desk()
    stocked(dynamodb, old)
    d, lock = opened(dynamodb, new), locked(tmp_path, old)
    steps = diff(new.table, lock).steps
    assert 'do not count on the relation "org" of Ticket, and delete or move no Org' in steps[2]
    with pytest.raises(WrongCount, match="has not yet counted"):
        d.orgs.delete(org_id="o")
    assert migrate(d.db, locked(tmp_path, new)).totals["recounted"] == 5
    assert migrate(d.db, lock, **FINAL).recorded == 2
    assert (totals(d), d.tickets.get(**T0).org_name) == ((2, 3), "Acme")
    assert status(d.db, lock).is_current and audit(d.db).is_clean

    assert {each.code for each in diff(old.table, lock).changes} >= {"relation-removed"}
    assert migrate(dynamodb.open(old.table), locked(tmp_path, old), **FINAL).recorded == 3
    assert hidden(dynamodb) == set()


def test_an_orphan_is_listed_and_keeps_the_revision_from_being_recorded(dynamodb, tmp_path):
    old = stocked(dynamodb, desk(related=False))
    old.members.delete(org_id="o", user_id="m")
    d = opened(dynamodb)
    result = migrate(d.db, locked(tmp_path, old, d), **FINAL)
    assert (kinds(result), result.recorded) == (["orphan", "orphan"], None)
    assert kinds(audit(d.db, fix=True)) == ["orphan", "orphan"]
    for ticket in d.tickets.of_org(org_id="o").all():
        d.tickets.save(ticket.model_copy(update={"assignee_id": None}))
    assert audit(d.db).is_clean


def test_a_resumed_migration_counts_the_items_that_it_had_passed(dynamodb, tmp_path):
    old, d = stocked(dynamodb, desk(related=False)), opened(dynamodb)
    options = FINAL | {"segments": 1, "page_size": 2, "checkpoint": tmp_path / "position.json"}
    dynamodb.faults.error("AccessDeniedException", operation="Scan", after=2)
    with pytest.raises(Exception, match="AccessDenied"):
        migrate(d.db, lock := locked(tmp_path, old, d), **options)
    result = migrate(d.db, lock, **options)
    assert (result.resumed, result.recorded, totals(d)) == (True, 2, (2, 3))


@pytest.mark.parametrize("page", range(7))
def test_a_write_during_the_scan_hides_no_wrong_total_from_a_migration(dynamodb, tmp_path, page):
    d, scans = stocked(dynamodb), iter(range(999))
    old = opened(dynamodb, desk(related=False))
    old.tickets.update(attr("hours").add(1), **T0)

    def interfere(request):
        if request.operation == "Scan" and next(scans) == page:
            d.tickets.update(attr("hours").add(-1), **T0)

    dynamodb.before_request(interfere)
    assert migrate(d.db, locked(tmp_path, old, d), segments=1, page_size=1, **FINAL).recorded == 2
    assert totals(d) == (2, 3)


@pytest.mark.parametrize(
    ("sk", "expression", "value", "kind"),
    [
        ("ORG", "SET hours = :v", {"N": "9"}, "wrong-count"),
        ("TICKET#t0", "SET hours = :v", {"N": "1.5"}, None),
        ("TICKET#t0", "SET org_name = :v", {"S": "Old"}, "stale-copy"),
    ],
)
def test_audit_finds_an_edit_and_mends_it(dynamodb, sk, expression, value, kind):
    d = stocked(dynamodb)
    edit(dynamodb, sk, expression, value)
    dynamodb.requests.clear()
    assert set(kinds(audit(d.db))) - {"stale-index-key"} == ({kind} if kind else set())
    assert writes(dynamodb) == []
    assert audit(d.db, fix=True).is_clean and audit(d.db).problems.listed == []
    assert (totals(d), d.db.query("named", org_name="Acme", org_id="o").count()) == ((2, 3), 2)


def test_audit_takes_no_write_during_its_scan_for_a_fault(dynamodb):
    d = stocked(dynamodb)
    for at in range(8):
        scans = iter(range(99))

        def interfere(request, at=at, scans=scans):
            if request.operation == "Scan" and next(scans) == at:
                d.comments.create(d.Comment(**T0, comment_id=str(at)))

        dynamodb.before_request(interfere)
        assert audit(d.db, segments=8).problems.listed == []


def test_a_transform_keeps_totals_and_leaves_no_orphan(dynamodb, tmp_path):
    d = stocked(dynamodb)
    lock = locked(tmp_path, d)
    capped = transform(d.Ticket)(lambda old: d.Ticket(**old | {"hours": min(old["hours"], 1)}))
    before(dynamodb, "Query", pytest.fail)
    assert migrate(d.db, lock, [capped], write=True, entities=["Ticket"]).transformed == {
        "Ticket": 2
    }
    dynamodb.before_request(None)
    assert totals(d) == (2, 2)
    result = migrate(d.db, lock, [transform(d.Ticket)(lambda old: [])], write=True)
    assert result.failed == 2 and "still has a Comment" in result.problems.listed[0].detail
    assert audit(d.db).is_clean


def dumped(db, folder, change=lambda items: items):
    file = folder / "items.jsonl"
    file.write_text("".join(f"{item_line(item)}\n" for item in change([*dump(db)])), "utf-8")
    return [file]


@pytest.mark.parametrize("backwards", [False, True])
def test_load_takes_rows_in_any_order_and_works_their_totals_out(dynamodb, tmp_path, backwards):
    d = stocked(dynamodb)
    edit(dynamodb, "ORG", "SET hours = :v", {"N": "9"})
    files = dumped(d.db, tmp_path, lambda items: sorted(items, key=str, reverse=backwards))
    copy = opened(dynamodb, table_name="copy")
    assert load(copy.db, files).total == 6
    assert totals(copy) == (2, 3) and audit(copy.db).is_clean
    copy.tickets.update(attr("hours").set(7), **T0)
    load(copy.db, files, overwrite=True)
    assert totals(copy) == (2, 3) and audit(copy.db).is_clean


def test_load_as_is_keeps_every_attribute_and_refuses_nothing(dynamodb, tmp_path):
    d = stocked(dynamodb)
    files = dumped(d.db, tmp_path, lambda items: [i for i in items if i["sk"] != {"S": "ORG"}])
    load(opened(dynamodb, table_name="copy").db, files, Reading(as_is=True))
    assert dynamodb.items("copy") == [i for i in dynamodb.items("desk") if i["sk"] != {"S": "ORG"}]


def tickets_file(folder, count, org_id="o"):
    rows = (json.dumps({"org_id": org_id, "ticket_id": f"n{n}"}) for n in range(count))
    (file := folder / "tickets.jsonl").write_text("\n".join(rows), "utf-8")
    return [file], Reading(entity="Ticket")


@pytest.mark.parametrize(
    ("count", "org_id", "message"),
    [
        (1, "x", "line 1, column 'org_id': its \"org\" is the Org at .* in neither the table nor"),
        (199, "o", "invalid with its totals: open_tickets"),
    ],
)
def test_load_refuses_an_orphan_or_a_broken_quota_before_it_writes(
    dynamodb, tmp_path, count, org_id, message
):
    d = stocked(dynamodb)
    with pytest.raises(InvalidFile, match=message):
        load(d.db, *tickets_file(tmp_path, count, org_id))
    assert writes(dynamodb) == []


def test_a_load_that_was_stopped_counts_each_row_once(dynamodb, tmp_path):
    d = stocked(dynamodb)
    dynamodb.faults.lost_reply(after=1, times=None)
    with pytest.raises(LoadIncomplete):
        load(d.db, *tickets_file(tmp_path, 150))
    dynamodb.faults.clear()
    assert load(d.db, *tickets_file(tmp_path, 150)).contested == []
    assert totals(d) == (152, Decimal(3))


def test_load_writes_rows_that_point_at_each_other(dynamodb, tmp_path):
    table = Table("firms", indexes=["gsi1"])
    firm = create_model("Firm", firm=str, owner=(str | None, None))
    person = create_model("Person", firm=str, person=str)
    table.entity(Key("F#{firm}", "F"), Key("O#{firm}#{owner}", "F", index="gsi1"))(firm)
    table.entity(Key("F#{firm}", "P#{person}"))(person)
    table.relation("firm", person, firm, on_delete="cascade")
    table.relation("owner", firm, person, via={"owner": "person"}, on_delete="set_null")
    db, copy = dynamodb.open(table), dynamodb.open(table, table_name="copy")
    db[firm].create(firm(firm="f"))
    db[person].put_many(person(firm="f", person=each) for each in "ab")
    db[firm].update(attr("owner").set("b"), firm="f")
    assert load(copy, dumped(db, tmp_path)).total == 3
    assert audit(copy).is_clean
    copy[firm].delete(firm="f")
    assert dynamodb.items("copy") == []


def seats(*, counted, most=None):
    table = Table("seats")

    @table.entity(Key("P#{id}", "P"))
    class Plan(BaseModel):
        id: str
        seats: int = 1
        used: int = Field(0, le=most)

        @model_validator(mode="after")
        def _has_room(self):
            assert self.used <= self.seats, "it is full"
            return self

    user = table.entity(Key("P#{id}", "U#{n}"))(create_model("User", id=str, n=int))
    table.relation("plan", user, Plan, totals={"used": Count()} if counted else {})
    return SimpleNamespace(table=table, Plan=Plan, User=user)


@pytest.mark.parametrize("rows", [[{"n": 2}, {"n": 3}], [{"seats": 0}]])
def test_a_load_keeps_to_a_parents_validator(dynamodb, tmp_path, rows):
    design = seats(counted=True)
    db = dynamodb.open(design.table)
    db[design.Plan].create(design.Plan(id="p", seats=2))
    db[design.User].create(design.User(id="p", n=1))
    (file := tmp_path / "rows.json").write_text(json.dumps([{"id": "p", **r} for r in rows]))
    with pytest.raises(InvalidFile, match="it is full"):
        load(db, [file], overwrite=True)


def test_a_parent_that_its_first_count_makes_invalid_is_listed_and_can_only_shrink(
    dynamodb, tmp_path
):
    old, new = seats(counted=False), seats(counted=True)
    db = dynamodb.open(old.table)
    db[old.Plan].create(old.Plan(id="p"))
    db[old.User].put_many(old.User(id="p", n=n) for n in range(3))
    db = dynamodb.open(new.table)
    result = migrate(db, locked(tmp_path, old), **FINAL)
    assert result.recorded is None and "it is full" in result.problems.listed[0].detail
    with pytest.raises(InvalidItem, match="it is full"):
        db[new.User].create(new.User(id="p", n=9))
    db[new.User].delete(id="p", n=0)
    db[new.User].delete(id="p", n=1)
    assert db[new.Plan].get(id="p").used == 1


@pytest.mark.parametrize(("most", "kind"), [(None, "safe"), (5, "backfill")])
def test_a_total_that_becomes_a_field_may_be_past_its_bound(tmp_path, most, kind):
    old, new = (seats(counted=counted, most=most) for counted in (True, False))
    assert [each.kind for each in diff(new.table, locked(tmp_path, old)).changes] == [kind]
