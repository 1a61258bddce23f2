"""`singletable serve`."""

import json
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import typer

from singletable import Database
from singletable.cli.arguments import EnvOption, ModelArgument, TableNameOption
from singletable.cli.configuration import DATA, LOCAL_ENDPOINT, LOCAL_PORT
from singletable.cli.models import load_models
from singletable.cli.output import show
from singletable.cli.sync import show_sync
from singletable.codec.wire_json import request_body
from singletable.compiler.findings import listed
from singletable.errors import CommandFailed
from singletable.limits import API
from singletable.schema.arguments import shown
from singletable.transport.protocol import LOCAL_REGION, outcome_of

if TYPE_CHECKING:
    from singletable.testing.server.http import Server

HOST_NAME = re.compile(r"(?!0\.0\.0\.0$)[\w.-]+", re.ASCII)


def command(
    model: ModelArgument = None,
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, metavar="N", help=f"Default: that of --env, or {LOCAL_PORT}."
        ),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help=f"Where it keeps its data. Default: {DATA}.")
    ] = None,
    host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Let containers reach it by this name. Repeatable."),
    ] = None,
    env: EnvOption = None,
    table_name: TableNameOption = None,
) -> None:
    """Run a DynamoDB for development on 127.0.0.1, with the model's tables. It keeps its data."""
    if find_spec("moto") is None:
        raise CommandFailed(
            "serve needs the test kit: install singletable with its [testing] extra"
        )
    from singletable.testing.server.http import Server, is_own_host
    from singletable.testing.server.tables import LocalBackend

    hosts = host or []
    if not all(map(HOST_NAME.fullmatch, hosts)):
        advice = "give the name in the container's URL, such as host.docker.internal."
        raise typer.BadParameter(advice, param_hint="--host")
    models = load_models(model)
    configuration = models[0].configuration
    environment = configuration.environment(env)
    table_name, url = table_name or environment.table_name, urlsplit(environment.endpoint_url or "")
    if env and not (url.scheme == "http" and is_own_host(url.netloc, hosts)):
        raise CommandFailed(f'to be served, "{env}" needs an endpoint_url like "{LOCAL_ENDPOINT}"')
    if table_name and len(models) > 1:
        raise typer.BadParameter("a table's name is for one model; name it.", param_hint="MODEL")
    port = (url.port or LOCAL_PORT) if port is None else port
    data = data or configuration.folder / DATA
    with (
        closing(LocalBackend(data)) as backend,
        Server(backend, port, environment.region or LOCAL_REGION, hosts) as server,
    ):
        for each in models:
            clients = each.clients(lambda region: _Direct(server, region or server.region))
            show_sync(Database(each.table, clients, table_name))
        server.listen()
        show(f"Listening on {server.url}, with the data in {shown(data)}.")
        if hosts:
            show(
                f"It answers as {listed(hosts)} too, so whoever can reach this machine can use it."
            )
        show("This is for development: it checks no credentials. Ctrl-C stops it.")
        with suppress(KeyboardInterrupt):
            server.serve_forever()


class _Direct:
    """The Transport to a server that does not listen yet."""

    is_async, pool_size = False, 1

    def __init__(self, server: "Server", region: str) -> None:
        self._backend, self.region, self.endpoint = server.backend, region, server.url

    def send(self, operation: str, parameters: Mapping[str, Any], *, once: bool = False) -> Any:
        from singletable.testing.server.http import answer

        target, body = f"{API}.{operation}", request_body(parameters)
        status, reply = answer(self._backend, self.region, target, body)
        return outcome_of(operation, parameters, status, json.dumps(reply).encode(), {})
