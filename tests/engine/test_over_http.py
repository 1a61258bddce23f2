"""What the switch leaves out: botocore's own connections to the engine, with no mock between."""

import asyncio
import subprocess
import sys
from decimal import Decimal

import boto3
import pytest
from aiobotocore.session import get_session

from models import daintree
from singletable import AsyncDatabase, Database, UniqueViolation
from singletable.testing import MockDynamoDB
from tests.engine.switch import EngineService
from tests.runtime import tracker

pytestmark = pytest.mark.engine

ADA = daintree.Customer(customer_id="c1", email="ada@example.com", name="Zoë")


@pytest.fixture
def client(engine_url, monkeypatch):
    """Points boto3, here and in subprocesses, at an empty account of the engine."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", engine_url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", str(next(EngineService.access_keys)))
    return boto3.Session().client("dynamodb", endpoint_url=engine_url)


@pytest.fixture
def db(client):
    db = Database(daintree.table, client)
    db.create_table()
    return db


def test_the_switch_puts_a_mocks_items_in_the_engine(engine_url, monkeypatch):
    access_key = next(EngineService.access_keys)
    monkeypatch.setattr(EngineService, "access_keys", iter([access_key]))
    with MockDynamoDB() as dynamodb:
        ada = dynamodb.open(daintree.table)[daintree.Customer].create(ADA)
    client = boto3.Session(str(access_key), "testing").client("dynamodb", endpoint_url=engine_url)
    assert Database(daintree.table, client)[daintree.Customer].get(customer_id="c1") == ada


def test_a_new_table_has_its_expiry_turned_on(client):
    Database(tracker.table, client).create_table()
    assert client.describe_time_to_live(TableName="tracker")["TimeToLiveDescription"] == {
        "TimeToLiveStatus": "ENABLED",
        "AttributeName": "ttl",
    }


def test_an_aiobotocore_client_writes_reads_and_meets_a_guard(db, engine_url):
    async def flow():
        async with get_session().create_client("dynamodb", endpoint_url=engine_url) as client:
            customers = AsyncDatabase(daintree.table, client)[daintree.Customer]
            ada = await customers.create(ADA)
            with pytest.raises(UniqueViolation):
                await customers.create(ADA.model_copy(update={"customer_id": "c2"}))
            assert await customers.get(customer_id="c1") == ada

    asyncio.run(flow())


def test_the_command_loads_a_file_and_audits_the_table(db, tmp_path):
    def command(name, *arguments):
        line = [sys.executable, "-m", "singletable", name, daintree.__file__, *arguments]
        finished = subprocess.run(line, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout

    db[daintree.Category].create(daintree.Category(category_id="books", name="Books"))
    products = tmp_path / "products.csv"
    products.write_text("category_id,product_id,title,price\nbooks,p1,Émile,9.50\n", "utf-8")
    assert "1 Product" in command("load", products)
    product = db[daintree.Product].get(category_id="books", product_id="p1")
    assert (product.title, product.price) == ("Émile", Decimal("9.5"))
    assert "Found 0 problems" in command("audit")
