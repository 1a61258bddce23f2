"""A use of each extra. `python uses.py NAME` runs one, where nothing else is installed.

AWS_ENDPOINT_URL names an empty DynamoDB, and CLUSTER_URL an empty search cluster.
"""

import asyncio
import os
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import boto3
from pydantic import BaseModel

from singletable import AsyncDatabase, CurlClient, Database, Key, Stored, Table
from singletable.forms import Encrypted
from singletable.search import SearchIndex

table = Table("notes")


@table.entity(Key("NOTE#{name}", "NOTE"))
class Note(BaseModel):
    name: str
    text: str


WALDEN = Note(name="walden", text="a pond")


def filled(**options):
    db = Database(table, **options)
    db.create_table()
    db[Note].put(WALDEN)
    assert db[Note].get(name="walden") == WALDEN
    return db


def command(name, *arguments):
    program = Path(sys.executable).with_name(name)
    return subprocess.run([program, *arguments], check=True, stdout=subprocess.PIPE).stdout


def use_none():
    filled()
    command("singletable", "init")
    command("singletable", "build")
    command("singletable", "sync")
    command("singletable", "report", "--out", "report.html")
    assert b"The table needs nothing" in command("singletable", "status")


def use_testing():
    command("singletable", "init")
    command("singletable", "build")
    assert b" passed" in command("pytest")
    with runpy.run_path(Path(__file__).parents[1] / "serving.py")["in_thread"](Path("data")) as url:
        filled(client=boto3.client("dynamodb", endpoint_url=url))


def use_async():
    from aiobotocore.session import get_session

    async def read():
        async with get_session().create_client("dynamodb") as client:
            return await AsyncDatabase(table, client)[Note].get(name="walden")

    filled()
    assert asyncio.run(read()) == WALDEN


def use_curl():
    filled(client=CurlClient())


def use_tracing():
    from opentelemetry import trace

    from singletable.tracing import SpanObserver

    names = []

    class Tracer(trace.NoOpTracer):
        def start_span(self, name, **options):
            names.append(name)
            return super().start_span(name, **options)

    class Provider(trace.TracerProvider):
        def get_tracer(self, *arguments, **options):
            return Tracer()

    filled(observer=SpanObserver(Provider()))
    assert names[-1] == "GetItem Note"


def use_encryption():
    staff = Table("staff")

    @staff.entity(Key("PERSON#{name}", "PERSON"))
    class Person(BaseModel):
        name: str
        ssn: Annotated[str, Stored(form=Encrypted())]

    keyring = runpy.run_path(Path(__file__).parents[1] / "keyrings.py")["raw_keyring"]()
    db = Database(staff, keyring=keyring)
    db.create_table()
    db[Person].put(Person(name="ada", ssn="078-05-1120"))
    assert db[Person].get(name="ada").ssn == "078-05-1120"
    assert "078-05-1120" not in str(boto3.client("dynamodb").scan(TableName="staff")["Items"])


def search_with(client):
    index = SearchIndex(filled(), Note, ["text"], client=client, index="notes")
    index.backfill()
    assert index.search("pond").items == [WALDEN]


def use_opensearch():
    from opensearchpy import OpenSearch

    search_with(OpenSearch(os.environ["CLUSTER_URL"]))


def use_elasticsearch():
    from elasticsearch import Elasticsearch

    search_with(Elasticsearch(os.environ["CLUSTER_URL"]))


if __name__ == "__main__":
    use = globals().get(f"use_{sys.argv[1]}")
    assert use, f"add use_{sys.argv[1]}() to {__file__}"
    use()
