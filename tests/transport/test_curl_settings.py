"""CurlClient finds the region, endpoint, proxy, bundle and credentials that boto3 finds.

Only the tests with `server` send anything.
"""

import asyncio
import json
import os
import sys
import threading
from datetime import UTC, datetime, timedelta

import boto3
import botocore.session
import pytest
from botocore.credentials import DeferredRefreshableCredentials
from botocore.exceptions import BotoCoreError
from botocore.httpsession import URLLib3Session
from botocore.loaders import create_loader
from botocore.utils import get_environ_proxies
from urllib3.util import parse_url

from singletable import AsyncDatabase, CurlClient, Database, RequestFailed
from singletable.errors import Refusal
from singletable.transport.settings import Settings
from tests.transport.scripted import FOUND, KEY, NOTE, Note, reply, table
from tests.transport.test_start_up import output_of

LOADER = create_loader()
KEYS = {"AWS_ACCESS_KEY_ID": "from-environment", "AWS_SECRET_ACCESS_KEY": "secret"}
USUAL = {**KEYS, "AWS_DEFAULT_REGION": "eu-west-1"}
PROFILES = """
[default]
region = eu-north-1
aws_access_key_id = of-default
aws_secret_access_key = secret
[profile other]
region = ap-south-1
endpoint_url = http://127.0.0.1:1
aws_access_key_id = of-other
aws_secret_access_key = secret
[profile served]
region = us-west-2
services = local
endpoint_url = http://127.0.0.1:1
[profile fips]
region = us-east-2
use_fips_endpoint = true
[services local]
dynamodb =
  endpoint_url = http://127.0.0.1:2
"""
CASES = {
    "the environment": USUAL,
    "the default profile": {},
    "AWS_REGION, which boto3 does not read": {"AWS_REGION": "sa-east-1"},
    "a profile": {"AWS_PROFILE": "other"},
    "both profile variables": {"AWS_PROFILE": "other", "AWS_DEFAULT_PROFILE": "default"},
    "the environment over a profile": {**USUAL, "AWS_PROFILE": "other"},
    "a services section": {**KEYS, "AWS_PROFILE": "served"},
    "a URL over a section": {**KEYS, "AWS_PROFILE": "served", "AWS_ENDPOINT_URL": "http://[::1]:3"},
    "a service's URL": {
        **USUAL,
        "AWS_ENDPOINT_URL": "http://127.0.0.1:3",
        "AWS_ENDPOINT_URL_DYNAMODB": "http://127.0.0.1:4/",
    },
    "URLs ignored": {"AWS_PROFILE": "other", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"},
    "FIPS": {**KEYS, "AWS_PROFILE": "fips"},
    "a URL over FIPS": {**KEYS, "AWS_PROFILE": "fips", "AWS_ENDPOINT_URL": "http://[::1]"},
    "dual stack": {**USUAL, "AWS_USE_DUALSTACK_ENDPOINT": "true"},
    "China": {**KEYS, "AWS_DEFAULT_REGION": "cn-north-1"},
    "GovCloud": {**KEYS, "AWS_DEFAULT_REGION": "us-gov-west-1"},
    "an account": {**USUAL, "AWS_ACCOUNT_ID": "111122223333"},
    "an empty account": {**USUAL, "AWS_ACCOUNT_ID": ""},
    "an empty account in China": {**KEYS, "AWS_DEFAULT_REGION": "cn-north-1", "AWS_ACCOUNT_ID": ""},
    "FIPS, emptied": {**KEYS, "AWS_PROFILE": "fips", "AWS_USE_FIPS_ENDPOINT": ""},
    "an account, not used": {
        **USUAL,
        "AWS_ACCOUNT_ID": "111122223333",
        "AWS_ACCOUNT_ID_ENDPOINT_MODE": "disabled",
    },
}
WRONG = {
    "could not be found": {"AWS_PROFILE": "missing"},
    "must specify a region": {**KEYS, "AWS_CONFIG_FILE": os.devnull},
    "Unable to locate credentials": {"AWS_PROFILE": "fips"},
    "AWS_SECRET_ACCESS_KEY": {"AWS_ACCESS_KEY_ID": "alone"},
    "no AccountID was provided": {
        **USUAL,
        "AWS_ACCOUNT_ID_ENDPOINT_MODE": "required",
        "AWS_ACCOUNT_ID": "",
    },
    "AccountID": {**USUAL, "AWS_ACCOUNT_ID_ENDPOINT_MODE": "required"},
}


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def configure(variables, profiles=PROFILES):
        (tmp_path / "config").write_text(profiles)
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith(("_proxy", "_ca_bundle")):
                monkeypatch.delenv(name)
        base = {
            "AWS_CONFIG_FILE": str(tmp_path / "config"),
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        for name, value in (base | variables).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(boto3, "DEFAULT_SESSION", None)

    return configure


class Stopped(Exception):
    pass


def botocores():
    """The URL, key and region of the request that botocore is about to send."""

    def stop(request, **_):
        key, _, region, *_ = request.headers["Authorization"].decode().split("=")[1].split("/")
        raise Stopped(request.url.rstrip("/"), key, region)

    session = botocore.session.Session()
    session.register_component("data_loader", LOADER)
    client = session.create_client("dynamodb")
    client.meta.events.register("before-send", stop)
    try:
        client.list_tables()
    except Stopped as stopped:
        return stopped.args


def ours():
    settings = Settings(None, None)
    route = settings.route
    return route.url.rstrip("/"), settings.credentials().access_key, route.signing_region


@pytest.mark.parametrize("case", CASES)
def test_it_goes_where_botocore_goes(configure, case):
    configure(CASES[case])
    assert ours() == botocores()


@pytest.mark.parametrize("message", WRONG)
def test_it_refuses_what_botocore_refuses(configure, message):
    configure(WRONG[message])
    with pytest.raises(BotoCoreError):
        botocores()
    with pytest.raises(Refusal, match=message):
        ours()


def test_every_region_has_botocores_endpoint(configure):
    configure(USUAL)
    for partition in LOADER.load_data("partitions")["partitions"]:
        for region in (name for name in partition["regions"] if not name.endswith("global")):
            suffix = partition["outputs"]["dnsSuffix"]
            assert CurlClient(region).endpoint == f"https://dynamodb.{region}.{suffix}"


@pytest.mark.parametrize("name", ["AWS_ENDPOINT_DISCOVERY_ENABLED", "AWS_CSM_ENABLED"])
def test_a_setting_that_it_cannot_honour_is_an_error(configure, server, name):
    configure({**USUAL, name: "true", "AWS_ENDPOINT_URL": server.url})
    with pytest.raises(RequestFailed, match=f"cannot honour {name[4:].lower()}"):
        Database(table, CurlClient())[Note].get(**KEY)
    assert server.connections == 0


def test_boto3s_default_session_holds(configure):
    configure(USUAL)
    boto3.setup_default_session(profile_name="other", region_name="ca-central-1")
    assert ours() == ("http://127.0.0.1:1", "of-other", "ca-central-1")


@pytest.mark.parametrize(
    ("variables", "proxy"),
    [
        ({"HTTPS_PROXY": "http://127.0.0.1:5"}, "http://127.0.0.1:5"),
        ({"HTTP_PROXY": "http://127.0.0.1:5"}, ""),
        ({"ALL_PROXY": "http://127.0.0.1:5"}, ""),
        ({"https_proxy": "http://127.0.0.1:5", "NO_PROXY": ".amazonaws.com"}, ""),
    ],
)
def test_the_proxy_follows_the_environment(configure, variables, proxy):
    configure(USUAL | variables)
    assert Settings(None, None).route.proxy == proxy


@pytest.mark.parametrize(
    ("given", "scheme", "host", "port"),
    [
        ("http://127.0.0.1", "http", "127.0.0.1", 80),
        ("http://user:12@localhost/", "http", "localhost", 80),
        ("https://localhost", "https", "localhost", 443),
        ("http://[::1]", "http", "[::1]", 80),
        ("localhost", "http", "localhost", 80),
        ("localhost:5", "http", "localhost", 5),
        ("//localhost:5", "http", "localhost", 5),
    ],
)
def test_a_proxy_has_botocores_scheme_and_port(configure, given, scheme, host, port):
    configure(USUAL | {"HTTPS_PROXY": given})
    route = Settings(None, None).route
    http = URLLib3Session(proxies=get_environ_proxies(route.url))
    theirs = http._get_proxy_manager(http._proxy_config.proxy_url_for(route.url)).proxy
    for proxy in (theirs, parse_url(route.proxy)):
        assert (proxy.scheme, proxy.host, proxy.port) == (scheme, host, port)
    assert parse_url(route.proxy).auth == theirs.auth


ROLE = """
[profile role]
role_arn = arn:aws-us-gov:iam::111122223333:role/application
source_profile = default
"""


@pytest.mark.parametrize("default_session", [False, True])
@pytest.mark.parametrize("profiles_region", ["", "region = eu-west-1"])
def test_a_role_is_assumed_in_the_clients_region(
    configure, monkeypatch, default_session, profiles_region
):
    def stop(_session, request):
        raise Stopped(request.url)

    def asked_by(find_credentials):
        configure({"AWS_PROFILE": "role"}, PROFILES + ROLE + profiles_region)
        if default_session:
            boto3.setup_default_session()
        with pytest.raises(Stopped) as stopped:
            find_credentials()
        return stopped.value.args[0]

    monkeypatch.setattr(URLLib3Session, "send", stop)
    assert (
        asked_by(lambda: Settings("us-gov-west-1", None).credentials())
        == asked_by(lambda: boto3.client("dynamodb", "us-gov-west-1").list_tables())
        == "https://sts.us-gov-west-1.amazonaws.com/"
    )


@pytest.mark.parametrize("minutes", [8, 12])
def test_credentials_near_their_end_are_not_refreshed_on_the_event_loop(configure, server, minutes):
    threads = []

    def refresh():
        threads.append(threading.current_thread())
        expiry = (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()
        return {"access_key": "a", "secret_key": "s", "token": "t", "expiry_time": expiry}

    configure({"AWS_ENDPOINT_URL": server.url})
    session = botocore.session.Session()
    session._credentials = DeferredRefreshableCredentials(refresh, "test")
    boto3.setup_default_session(botocore_session=session)
    notes = AsyncDatabase(table, CurlClient())[Note]

    async def read():
        return [await notes.get(**KEY) for _ in range(3)]

    assert asyncio.run(read()) == [NOTE] * 3
    assert len(threads) == 3 and threading.current_thread() not in threads


def test_the_bundle_follows_the_profile_and_must_exist(configure):
    configure(USUAL, "[default]\nca_bundle = missing.pem")
    with pytest.raises(Refusal, match=r"the CA bundle missing\.pem does not exist"):
        ours()


def test_credentials_are_refreshed_before_they_expire(configure, server, tmp_path):
    def issue(key, minutes):
        expiry = (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()
        found = {"Version": 1, "AccessKeyId": key, "SecretAccessKey": "s", "Expiration": expiry}
        (tmp_path / "issued").write_text(json.dumps(found))

    (tmp_path / "issue.py").write_text(f"print(open({str(tmp_path / 'issued')!r}).read())")
    process = f"credential_process = {sys.executable} -S {tmp_path / 'issue.py'}"
    configure({"AWS_ENDPOINT_URL": server.url}, f"[default]\nregion = eu-west-1\n{process}")
    keys = []

    def note_key(handler):
        keys.append(handler.headers["Authorization"].split("=")[1].split("/")[0])
        FOUND(handler)

    server.usual, notes = note_key, Database(table, CurlClient())[Note]
    for key, minutes in (("short", 2), ("long", 60), ("unneeded", 60)):
        issue(key, minutes)
        notes.get(**KEY)
    assert keys == ["short", "long", "long"]


def test_with_a_lambdas_environment_nothing_of_botocore_is_loaded(configure, server):
    configure({**USUAL, "AWS_SESSION_TOKEN": "token", "AWS_CONFIG_FILE": "missing"})
    os.environ["AWS_SHARED_CREDENTIALS_FILE"], server.usual = "missing", reply({})
    program = """
import sys
from models.daintree_client import Daintree
from singletable import CurlClient
print(Daintree(CurlClient()).order.get(customer_id="c", order_id="o"))
print([m for m in ("botocore", "urllib3", "asyncio") if m in sys.modules])
"""
    assert output_of(program, server) == "None\n[]\n"
