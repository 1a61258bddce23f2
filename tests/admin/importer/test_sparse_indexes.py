"""Index keys that only some items have, and those that another program works out."""

from datetime import UTC, datetime

import pytest

from singletable import attr
from singletable.admin.audit import audit

GSI1 = {"GSI1": ("GSI1PK", "GSI1SK")}
NULL = {"NULL": True}


def post(n, listed, **more):
    keys = {"GSI1PK": f"BLOG#b{n % 3}", "GSI1SK": f"POST#p{n}"} if listed else {}
    return {"PK": f"POST#p{n}", "SK": "POST", "blog": f"b{n % 3}", **keys, **more}


def posts(numbers, listed, **more):
    return [post(n, listed, **more) for n in numbers]


def deleted(numbers, listed=False, **more):
    return [post(n, listed, deleted_at=f"2026-03-01T09:{n:02}:00.000Z", **more) for n in numbers]


def condition(model):
    return model.draft.entities[0].keys[1].when


def opened(dynamodb, model):
    db = dynamodb.open(model.table)
    for item in model.items:
        dynamodb.client.put_item(TableName="things", Item=item)
    return db


def test_deleted_posts_stay_out_of_the_feed_and_ours_leave_it(imported, dynamodb):
    model = imported(*posts(range(16), True), *deleted(range(16, 20)), indexes=GSI1)
    assert 'when={"deleted_at": None}' in model.source
    db = opened(dynamodb, model)
    assert audit(db).is_clean
    repository = db[model.module.Post]
    repository.save(repository.get(post_id="p18"))
    repository.update(attr("deleted_at").set(datetime.now(UTC)), post_id="p3")
    feed = db.query("posts_by_blog", blog="b0")
    assert [each.post_id for each in feed] == ["p0", "p12", "p15", "p6", "p9"]


@pytest.mark.parametrize(
    ("inside", "outside", "when"),
    [
        ([{"gone_at": NULL}, {}], [{"gone_at": 1772357400}], {"gone_at": (None,)}),
        ([{}], [{"archived": {"BOOL": True}}], {"archived": (None,)}),
        (
            [{}, {"hidden": {"BOOL": False}}],
            [{"hidden": {"BOOL": True}}],
            {"hidden": (False, None)},
        ),
        ([{"pinned": {"BOOL": True}}], [{}], {"pinned": (True,)}),
        ([{"status": "open"}], [{"status": "shut"}, {}], {"status": ("open",)}),
        ([{"deleted": 0}], [{"deleted": 1}], {"deleted": (0,)}),
        ([{"stage": 1}, {"stage": 2}], [{"stage": 3}], {"stage": (1, 2)}),
        (
            [{"status": "live"}],
            [{"status": "draft"}, {"status": "live", "deleted_at": 1772357400}],
            {"status": ("live",), "deleted_at": (None,)},
        ),
    ],
)
def test_the_condition_is_what_tells_the_items_in_an_index_from_the_rest(
    imported, inside, outside, when
):
    items = [post(n, True, **inside[n % len(inside)]) for n in range(12)]
    items += [post(n, False, **outside[n % len(outside)]) for n in range(12, 16)]
    model = imported(*items, indexes=GSI1)
    assert condition(model) == when
    model.assert_keeps_every_sample()


def test_of_two_fields_that_explain_an_index_the_other_is_named(imported):
    model = imported(*posts(range(6), True), *deleted((6, 7), by="al"), indexes=GSI1)
    assert condition(model) == {"deleted_at": (None,)}
    assert "The samples fit a condition on by just as well." in model.warnings[0]


def test_an_item_that_the_condition_does_not_explain_is_still_a_fault(imported):
    model = imported(*posts(range(9), True), *deleted((10, 11, 12)), post(9, False), indexes=GSI1)
    assert condition(model) == {"deleted_at": (None,)}
    assert model.warnings[1].startswith("1 of 13 Post samples lacks the keys of GSI1")


@pytest.mark.parametrize(
    ("items", "said"),
    [
        (
            [post(n, True, published_at=1772357400 + n) for n in range(9)] + posts((9, 10), False),
            "They have no published_at, and those in the index do.",
        ),
        (
            posts(range(15), True) + deleted([15], listed=True) + deleted(range(16, 20)),
            "They have deleted_at, and most in the index do not.",
        ),
    ],
    ids=["while a field is set", "with an exception"],
)
def test_a_rule_that_when_cannot_state_is_named_and_its_items_stay_out(imported, items, said):
    model = imported(*items, indexes=GSI1)
    assert said in model.warnings[0]
    model.assert_keeps_every_sample()


def loan(n, due, **more):
    state = {"returnedAt": f"2026-04-0{n}T10:00:00.000Z"} if n > 5 else {"openDue": due}
    return {"PK": f"LOAN#l{n}", "SK": "LOAN", "branch": "north", "dueAt": due, **state, **more}


@pytest.mark.parametrize("indexed", [False, True], ids=["plain", "a key itself"])
@pytest.mark.parametrize(
    ("kind", "due", "may"),
    [
        ("N", lambda n: 1772357400 + n, "1777593600"),
        ("S", lambda n: f"2026-03-0{n}T09:30:00.000Z", "2026-05-01T00:00:00.000Z"),
    ],
    ids=["number", "text"],
)
def test_a_key_that_copies_a_field_while_another_is_absent_follows_both(
    imported, dynamodb, kind, due, may, indexed
):
    indexes = {"open": ("branch", f"openDue/{kind}")}
    indexes |= {"due": ("branch", f"dueAt/{kind}")} if indexed else {}
    model = imported(*(loan(n, due(n)) for n in range(1, 9)), indexes=indexes)
    assert "open_due" not in model.module.Loan.model_fields
    loans, day = opened(dynamodb, model)[model.module.Loan], datetime(2026, 5, 1, tzinfo=UTC)
    loans.update(attr("due_at").set(day), loan_id="l1")
    loans.update(attr("returned_at").set(day), loan_id="l2")
    first, second, *_ = dynamodb.items("things")
    assert (first["openDue"], second.get("openDue")) == ({kind: may}, None)


AUTHORS = {"Ursula Le Guin": "ursula-le-guin", "Émile Zola": "emile-zola", "Bo Li": "bo-li"}


def books(attribute, value):
    for n, (author, slug) in enumerate(AUTHORS.items()):
        known = {"PK": f"BOOK#b{n}", "SK": "BOOK", "author": author, "added": 1772357400 + n}
        yield known | {attribute: value(n, author, slug)}


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("GSI1PK", lambda n, author, slug: f"AUTHOR#{slug}", "made from author"),
        ("shelf", lambda n, author, slug: slug, "made from author"),
        ("listed/N", lambda n, author, slug: 1772357400 + n, "made from added"),
        ("GSI1PK", lambda n, author, slug: f"X#{n * 7919}", "matches no attribute"),
        ("GSI1PK/N", lambda n, author, slug: n * 7919, "matches no attribute"),
        ("lookupKey", lambda n, author, slug: f"x{n * 7919}", "matches no attribute"),
    ],
)
def test_a_key_that_no_template_explains_is_a_warning(imported, key, value, named):
    attribute = key.partition("/")[0]
    (warning,) = imported(*books(attribute, value), indexes={"by_key": (key,)}).warnings
    assert warning.startswith(f"{attribute} of Book")
    assert named in warning


def test_the_id_of_another_entity_in_a_key_is_no_warning(imported):
    shelves = ({"PK": f"SHELF#s{n}", "SK": "SHELF", "floor": n} for n in range(3))
    items = books("GSI1PK", lambda n, author, slug: f"SHELF#s{n}")
    model = imported(*items, *shelves, indexes={"by_shelf": ("GSI1PK",)})
    assert (model.keys["Book"][2], model.warnings) == ("SHELF#{shelf_id:raw}", [])


def test_an_ordinary_attribute_that_is_an_index_key_is_no_warning(imported):
    items = books("isbn", lambda n, author, slug: f"97{n}-3")
    assert imported(*items, indexes={"by_isbn": ("isbn",)}).warnings == []


@pytest.mark.parametrize(
    ("key", "value", "template"),
    [
        ("authorLower", lambda n, author, slug: author.lower(), "{author:lower:raw}"),
        ("GSI1PK/N", lambda n, author, slug: 1772357400 + n, "{added}"),
    ],
)
def test_a_key_whose_name_says_that_it_is_a_copy_is_made_from_its_field(
    imported, key, value, template
):
    model = imported(*books(key.partition("/")[0], value), indexes={"by_key": (key,)})
    assert model.keys["Book"][2:] == [template]
    model.assert_keeps_every_sample()


@pytest.mark.parametrize("key", ["flag", "GSI1PK"])
def test_a_key_of_its_own_that_goes_when_a_field_comes_is_a_warning(imported, key):
    items = [post(n, False, **{key: f"x{n % 2}"}) for n in range(6)] + deleted((6, 7))
    model = imported(*items, indexes={"flagged": (key,)})
    assert any("in flagged only while deleted_at is None" in each for each in model.warnings)
    model.assert_keeps_every_sample()
