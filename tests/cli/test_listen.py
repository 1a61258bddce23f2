"""`listen` and `serve`, as real processes that are killed."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from unittest.mock import patch

import pytest
from opensearchpy import OpenSearch

from examples.daintree.search import TitleIndex, cluster_index
from models.daintree import Category, Product
from models.daintree_client import Daintree, ProductFields
from singletable.cli.configuration import Environment
from singletable.cli.connecting import enter
from tests.search.clusters import opensearch_url
from tests.serving import client_of, in_process

ROOT = Path(__file__).parents[2]
MODEL, STREAM = ROOT / "models/daintree.py", "examples.daintree.indexer:stream"


@contextmanager
def listening(folder, **variables):
    """With no AWS setting but its environment's. It ends by SIGKILL."""
    own = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    own |= {"PYTHONPATH": str(ROOT), "AWS_EC2_METADATA_DISABLED": "true", **variables}
    command = [sys.executable, "-m", "singletable", "listen", STREAM, "--env", "local"]
    with subprocess.Popen(command, cwd=folder, env=own, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().startswith(b'Listening to "daintree"')
            yield
        finally:
            process.kill()


def wait_until(read, wanted):
    deadline = time.monotonic() + 60
    while read() != wanted and time.monotonic() < deadline:
        time.sleep(0.05)
    assert read() == wanted


@pytest.fixture(params=["sqlite", pytest.param("cluster", marks=pytest.mark.search)])
def index(request, tmp_path):
    """The indexer's variables, and a function from a shop to the titles that "book" finds."""
    if request.param == "sqlite":
        with closing(sqlite3.connect(tmp_path / "titles.sqlite3")) as connection:
            titles = TitleIndex(connection)
            yield {}, lambda shop: {hit.title for hit in titles.search("book")}
        return
    with closing(OpenSearch(opensearch_url())) as client:
        yield (
            {"DAINTREE_SEARCH_URL": opensearch_url()},
            lambda shop: {each.title for each in cluster_index(shop, client).search("book").items},
        )
        client.indices.delete(index="daintree-products")


def test_daintrees_index_follows_serve_across_a_kill_of_each(tmp_path, index):
    variables, found = index
    data, book = ["--data", tmp_path / "data"], {"category_id": "c", "price": 1}
    with in_process(MODEL, "--port", 0, *data, cwd=tmp_path) as (url, server):
        settings = f'[tool.singletable.environments.local]\nendpoint_url = "{url}"'
        (tmp_path / "pyproject.toml").write_text(settings)
        shop = Daintree(client_of(url))
        shop.category.create(Category(category_id="c", name="Books"))
        with listening(tmp_path, **variables):
            shop.product.create(Product(**book, product_id="1", title="Red book"))
            wait_until(lambda: found(shop), {"Red book"})
        shop.product.create(Product(**book, product_id="2", title="Blue book"))
        with listening(tmp_path, **variables):
            wait_until(lambda: found(shop), {"Red book", "Blue book"})
            server.kill()
            server.wait()
            with in_process(MODEL, "--port", url.rpartition(":")[2], *data, cwd=tmp_path):
                shop = Daintree(client_of(url))
                shop.product.delete(category_id="c", product_id="1")
                title = ProductFields.title.set("Green book")
                shop.product.update(title, category_id="c", product_id="2")
                wait_until(lambda: found(shop), {"Green book"})
    saved = tmp_path / ".singletable/listen.examples.daintree.indexer.stream.local.json"
    saved = json.loads(saved.read_text())
    (shards,) = saved.pop("streams").values()
    assert saved == {"singletable_listen": 1} and int(*shards.values()) > 2


HANDLERS = """
from singletable import CurlClient
from singletable.streams import Stream
stream, own = Stream(table), Stream(table, client=CurlClient(endpoint_url="http://127.0.0.1:2"))
"""
SETTINGS = """
[tool.singletable.environments]
other = {table_name = "other"}
local = {endpoint_url = "http://127.0.0.1:1"}
"""
SAVED = '{"singletable_listen": 1, "streams": {"arn": {"shard": "%s"}}}'


@pytest.mark.parametrize(
    ("arguments", "view", "saved", "words"),
    [
        ("notes.py:table", "NEW_IMAGE", None, "notes.py:table is no Stream"),
        ("none.py:stream", "NEW_IMAGE", None, "there is no Python file none.py"),
        ("notes.py:stream", None, None, "the model has no stream"),
        ("notes.py:stream --env other", "NEW_IMAGE", None, 'the environment of "other"'),
        ("notes.py:stream", "NEW_IMAGE", "{", "listen.notes.stream.json is damaged"),
        ("notes.py:stream", "NEW_IMAGE", SAVED % "5", "listen.notes.stream.json is damaged"),
        ("notes.py:own --env local", "NEW_IMAGE", None, "own client is of http://127.0.0.1:2"),
    ],
)
def test_a_mistake_is_named(cli, write, arguments, view, saved, words):
    path = write("notes.py", more=HANDLERS)
    path.write_text(path.read_text().replace('Table("notes")', f'Table("notes", stream={view!r})'))
    write("pyproject.toml", SETTINGS)
    if saved:
        write(".singletable/listen.notes.stream.json", saved)
    with patch.dict(os.environ):
        result = cli("listen", *arguments.split())
    assert result.code == 1 and words in result.err


def test_each_file_has_its_own_place_and_an_old_one_is_warned_of(cli, write, monkeypatch):
    monkeypatch.setattr("singletable.cli.listen.Listener.run", lambda self: None)
    write("pyproject.toml", SETTINGS)
    path = write("mail/notes.py", more=HANDLERS)
    path.write_text(path.read_text().replace('"notes")', '"notes", stream="NEW_IMAGE")'))
    os.utime(write(".singletable/listen.mail.notes.stream.local.json", SAVED % "ended"), (0, 0))
    monkeypatch.chdir(path.parent)
    for name in ("notes.py", path):
        with patch.dict(os.environ):
            assert "may have been lost" in cli("listen", f"{name}:stream", "--env", "local").err


def test_a_local_environment_leaves_the_users_profile_to_other_services(write):
    settings = write("config", "[default]\nregion = eu-west-1\n")
    with patch.dict(os.environ, {"AWS_CONFIG_FILE": str(settings)}, clear=True):
        enter(Environment(endpoint_url="http://127.0.0.1:1"))
        assert set(os.environ) == {"AWS_CONFIG_FILE", "AWS_ENDPOINT_URL_DYNAMODB"}


@pytest.mark.parametrize("more", [[], ["--host", "Host.Docker.Internal"]])
def test_only_a_host_that_is_named_reaches_serve_from_another_address(tmp_path, write, more):
    write("notes.py")
    with in_process("notes.py", "--port", 0, *more, cwd=tmp_path) as (url, _):
        port = int(url.rpartition(":")[2])

        def status(**headers):
            with closing(HTTPConnection("127.0.0.1", port)) as connection:
                target = {"X-Amz-Target": "DynamoDB_20120810.ListTables"}
                connection.request("POST", "/", "{}", target | headers)
                return connection.getresponse().status

        with socket.socket() as probe:
            assert (probe.connect_ex(("127.0.0.2", port)) == 0) == bool(more)
        assert status(Host="host.docker.internal:8000") == (200 if more else 403)
        assert status(Host="host.docker.internal", Origin="null") == status(Host="other") == 403


@pytest.mark.parametrize("host", ["0.0.0.0", "http://db:8000", ""])
def test_a_host_is_a_name(cli, host):
    result = cli("serve", "--host", host)
    assert result.code == 2 and "host.docker.internal" in result.err
