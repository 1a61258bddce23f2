"""The way to an environment's table."""

from urllib.parse import urlsplit

from singletable.admin.sync import declared_tables
from singletable.cli.configuration import Environment
from singletable.cli.output import note, printable
from singletable.compiler.findings import listed
from singletable.runtime import Context
from singletable.transport.boto import Boto3Transport
from singletable.transport.protocol import LOCAL_REGION, LOOPBACK


def client_in(environment: Environment, region: str | None = None) -> Boto3Transport:
    """`region` is that of a shard table, which no environment changes."""
    profile, url = environment.profile, environment.endpoint_url
    region = region or environment.region
    if url and not profile and urlsplit(url).hostname in LOOPBACK:
        # A server on this machine needs no account.
        keys = {"aws_access_key_id": "local", "aws_secret_access_key": "local"}
        return Boto3Transport(None, region or LOCAL_REGION, endpoint_url=url, **keys)
    return Boto3Transport(None, region, profile, endpoint_url=url)


def is_local(context: Context) -> bool:
    tables = declared_tables(context, mapped=False)
    return all(urlsplit(target.transport.endpoint).hostname in LOOPBACK for target, _ in tables)


def announce(context: Context) -> None:
    places: dict[str, list[str]] = {}
    for target, _ in declared_tables(context):
        transport = target.transport
        endpoint = urlsplit(transport.endpoint)
        # Without any password.
        place = (
            f"in {transport.region}, at {endpoint.scheme}://{endpoint.netloc.rpartition('@')[2]}"
        )
        places.setdefault(place, []).append(f'"{target.table_name}"')
    for place, names in places.items():
        note(
            printable(f"Changing the table{'s' if len(names) > 1 else ''} {listed(names)} {place}")
        )
