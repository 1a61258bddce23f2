"""The way to an environment's table."""

import os
from urllib.parse import urlsplit

import botocore.session

from singletable.admin.sync import declared_tables
from singletable.cli.configuration import Environment
from singletable.cli.output import note, printable
from singletable.compiler.findings import listed
from singletable.runtime import Context
from singletable.transport.boto import Boto3Transport
from singletable.transport.protocol import LOCAL_REGION, LOOPBACK

DUMMY = "local"


def _needs_no_account(environment: Environment) -> bool:
    url = environment.endpoint_url
    return bool(url and not environment.profile and urlsplit(url).hostname in LOOPBACK)


def client_in(
    environment: Environment, region: str | None = None, service: str = "dynamodb"
) -> Boto3Transport:
    """`region` is that of a shard table, which no environment changes."""
    region = region or environment.region
    options = {"service_name": service, "endpoint_url": environment.endpoint_url}
    if _needs_no_account(environment):
        options |= {"aws_access_key_id": DUMMY, "aws_secret_access_key": DUMMY}
        region = region or LOCAL_REGION
    return Boto3Transport(None, region, environment.profile, **options)


def enter(environment: Environment) -> None:
    """Makes every client that this process creates from now on reach the environment."""
    variables = {
        "AWS_ENDPOINT_URL_DYNAMODB": environment.endpoint_url,
        "AWS_DEFAULT_REGION": environment.region,
        "AWS_PROFILE": environment.profile,
    }
    if _needs_no_account(environment):
        # Only what the user has not set up, since clients of other services take these too.
        session = botocore.session.Session()
        if not (environment.region or session.get_config_variable("region")):
            variables["AWS_DEFAULT_REGION"] = LOCAL_REGION
        has_profile = (session.profile or "default") in session.available_profiles
        if not (has_profile or "AWS_ACCESS_KEY_ID" in os.environ):
            variables |= {"AWS_ACCESS_KEY_ID": DUMMY, "AWS_SECRET_ACCESS_KEY": DUMMY}
    for name in ("AWS_ACCESS_KEY_ID", "AWS_DEFAULT_PROFILE") if environment.profile else ():
        os.environ.pop(name, None)  # it would outrank the profile
    os.environ.update({name: value for name, value in variables.items() if value})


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
