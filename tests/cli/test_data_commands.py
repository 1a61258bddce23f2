import gzip
import json
import os
import signal
from contextlib import nullcontext

import pytest

from models import daintree

MODEL = daintree.__file__
CHANGING = (
    'Changing the table "daintree" in us-east-1, at https://dynamodb.us-east-1.amazonaws.com\n'
)
PRODUCTS = "Category ID;Product ID;Title;Price\nbooks;p1;Dune;9,50\nbooks;p2;Émile;1.234\n"
KEYS = {"PartitionKey": {"AttributeName": "id", "AttributeType": "S"}}


@pytest.fixture
def db(dynamodb):
    return dynamodb.open(daintree.table)


@pytest.fixture
def books(db):
    db[daintree.Category].create(daintree.Category(category_id="books", name="Books"))


def test_load_names_what_is_ambiguous_and_takes_the_answer(cli, write, db, books):
    write("p.csv", PRODUCTS)
    refused = cli("load", MODEL, "p.csv")
    assert (refused.code, refused.out) == (1, "")
    assert refused.err.startswith(
        f"{CHANGING}error: p.csv, line 3, column 'Price': '1.234' is ambiguous"
    )
    assert refused.err.endswith("Nothing was written.\n")
    loaded = cli("load", MODEL, "p.csv", "--decimal-mark", ",")
    assert loaded == (0, "Loaded 2 items: 2 Product.\n", CHANGING)
    assert db[daintree.Product].get(category_id="books", product_id="p2").price == 1234
    again = cli("load", MODEL, "p.csv", "--decimal-mark", ",", "--overwrite", "--json")
    assert json.loads(again.out) == {
        "written": True,
        "total": 2,
        "entities": {"Product": 2},
        "guards": 0,
        "others": 0,
        "replaced": 2,
    }


@pytest.mark.parametrize("option", ["--decimal-mark", "--date-order", "--timezone"])
def test_a_wrong_spelling_option_is_a_wrong_call(cli, option):
    assert cli("load", MODEL, "p.csv", option, "../x").code == 2


def test_a_dump_loads_into_another_table(cli, tmp_path, dynamodb, db):
    db[daintree.Customer].create(daintree.Customer(customer_id="c", email="e", name="Zoë"))
    dynamodb.open(daintree.table, table_name="copy")
    printed = cli("dump", MODEL)
    assert printed.err == "Dumped 2 items.\n"
    assert cli("dump", MODEL, "--out", "d.json.gz").code == 0
    assert gzip.decompress((tmp_path / "d.json.gz").read_bytes()).decode() == printed.out
    loaded = cli("load", MODEL, "d.json.gz", "--table-name", "copy")
    assert loaded.out == "Loaded 2 items: 1 Customer, 1 guard.\n"
    (guard, copy), (its_guard, original) = dynamodb.items("copy"), dynamodb.items("daintree")
    assert copy.pop("version") != original.pop("version")
    assert (guard, copy.keys()) == (its_guard, original.keys())
    assert all(copy[name] == original[name] for name in copy if not name.startswith("$children"))


def test_a_cascade_shows_its_progress_and_waits_when_it_is_throttled(
    cli, dynamodb, db, monkeypatch
):
    db[daintree.Customer].create(daintree.Customer(customer_id="c", email="e", name="n"))
    baskets = (daintree.Basket(customer_id="c", basket_id=str(n)) for n in range(60))
    db[daintree.Basket].put_many(baskets)
    steps = []
    monkeypatch.setattr("singletable.cli.items.item_progress", lambda _: nullcontext(steps.append))
    monkeypatch.setattr("time.sleep", lambda _: None)
    dynamodb.faults.throttle(operation="TransactWriteItems", after=1, times=30)
    assert cli("delete", MODEL, "Customer", "customer_id=c").code == 0
    assert (sum(steps), dynamodb.items("daintree"), dynamodb.faults.pending) == (60, [], [])
    assert len(steps) > 2


def test_a_failed_dump_leaves_the_earlier_one(cli, write, snapshot, db):
    write("d.jsonl", "earlier")
    before = snapshot()
    assert "--force replaces it" in cli("dump", MODEL, "--out", "d.jsonl").err
    assert cli("dump", MODEL, "--out", "d.jsonl", "--force", "--table-name", "absent").code == 1
    assert snapshot() == before


def test_a_dump_is_for_its_owner_alone_from_its_first_byte(cli, write, tmp_path, dynamodb, db):
    write("d.jsonl", "earlier").chmod(0o644)
    modes = []
    dynamodb.before_request(lambda _: modes.extend(p.stat().st_mode for p in tmp_path.glob(".d*")))
    assert cli("dump", MODEL, "--out", "d.jsonl", "--force").code == 0
    modes.append((tmp_path / "d.jsonl").stat().st_mode)
    assert [mode & 0o777 for mode in modes] == [0o600, 0o600]


def test_a_terminated_dump_leaves_nothing(cli, snapshot, dynamodb, db, request):
    before = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    request.addfinalizer(lambda: signal.signal(signal.SIGTERM, before))

    def terminate(_):
        # Without a handler, the signal would end the test run itself.
        if signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
            os.kill(os.getpid(), signal.SIGTERM)

    dynamodb.before_request(terminate)
    assert cli("dump", MODEL, "--out", "d.jsonl").code == 143
    assert snapshot() == {}
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_the_next_dump_removes_what_a_killed_one_left(cli, write, snapshot, db):
    write(".d[1].json.4321.tmp", "items")
    write(".d[1].json.mine.tmp", "not a draft")
    assert cli("dump", MODEL, "--out", "d[1].json").code == 0
    assert sorted(snapshot()) == [".d[1].json.mine.tmp", "d[1].json"]


def test_a_load_that_stopped_says_how_far_it_came_and_is_finished(cli, write, dynamodb, books):
    write("p.csv", PRODUCTS.replace("1.234", "2"))
    dynamodb.faults.error("ValidationException", operation="TransactWriteItems")
    dynamodb.faults.error("AccessDeniedException", operation="TransactWriteItems", after=2)
    assert "stopped after writing 1 of 2 items." in cli("load", MODEL, "p.csv").err
    assert cli("load", MODEL, "p.csv") == (
        0,
        "Loaded 2 items: 2 Product.\n",
        f"{CHANGING}An earlier run wrote 1 of them, which are left as they are now.\n",
    )


def test_export_then_import_gives_a_model_that_builds(cli, write):
    write("p.csv", PRODUCTS)
    exported = cli("export", MODEL, "--out", "w.json", "--data", "p.csv", "--decimal-mark", ",")
    assert exported.out == "Wrote w.json: 10 facets, 2 sample items.\n"
    imported = cli("import", "w.json", "--out", "shop.py")
    assert imported.out == "Wrote shop.py: 10 entities, 16 patterns, from 2 items.\n"
    assert cli("build", "shop.py", "--client", "shop_client.py", "--terraform", "tf").code == 0


def test_import_writes_a_model_for_each_table_and_replaces_none(cli, write, snapshot):
    tables = [{"TableName": name, "KeyAttributes": KEYS} for name in ("Order-Log", "users")]
    write("w.json", json.dumps({"DataModel": tables}))
    write("m_users.py", "mine")
    refused = cli("import", "w.json", "--out", "m.py")
    assert refused == (1, "", "error: m_users.py exists; --force replaces it\n")
    assert sorted(snapshot()) == ["m_users.py", "w.json"]
    assert cli("import", "w.json", "--out", "m.py", "--force").code == 0
    assert cli("check", "m_order_log.py").code == cli("check", "m_users.py").code == 0


def test_import_samples_a_live_table(cli, db):
    db[daintree.Category].create(daintree.Category(category_id="books", name="Books"))
    result = cli("import", "--table-name", "daintree", "--out", "m.py")
    assert result.out == "Wrote m.py: 1 entity, 1 pattern, from 1 item.\n"
    assert cli("audit", "m.py").code == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is not a NoSQL Workbench model"),
        ('{"DataModel": [\n{', "line 2: this is not valid JSON"),
        ('{"DataModel": [{"TableName": "t"}]}', "DataModel[0].KeyAttributes: Field required"),
        ('{"ModelMetadata": {"AWSService": "Keyspaces"}, "DataModel": []}', "not DynamoDB"),
    ],
)
def test_import_says_why_a_file_is_no_model(cli, write, text, cause):
    write("w.json", text)
    result = cli("import", "w.json", "--out", "m.py")
    assert (result.code, cause in result.err) == (1, True)
