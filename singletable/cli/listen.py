"""`singletable listen`."""

import json
import os
import re
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer
from pydantic import BaseModel, Field, ValidationError

from singletable.admin.sync import declared_tables, is_aws
from singletable.cli.arguments import EnvOption
from singletable.cli.configuration import DATA, Environment, find_configuration
from singletable.cli.connecting import client_in, enter
from singletable.cli.models import imported_value
from singletable.cli.output import note, printable, show
from singletable.compiler.findings import listed
from singletable.errors import CommandFailed, RequestFailed
from singletable.formats.files import make_private_folder, replacing
from singletable.limits import STREAM_SECONDS
from singletable.runtime import Context, Target
from singletable.schema.arguments import shown
from singletable.streams import Stream
from singletable.streams.listener import ENDED, Listener, Positions, Source, loss_of
from singletable.streams.moves import deployed_as
from singletable.transport.sync_driver import run


class _Saved(BaseModel):
    singletable_listen: Literal[1]
    streams: dict[str, dict[str, Annotated[str, Field(pattern=rf"^(\d{{21,40}}|{ENDED})$")]]]


def command(
    name: Annotated[
        str, typer.Argument(metavar="MODULE:NAME", help="The Stream, as in handlers.py:stream.")
    ],
    env: EnvOption = None,
) -> None:
    """Run a Stream's handlers on the table's stream, from where they last stopped."""
    configuration = find_configuration(Path.cwd())
    environment = configuration.environment(env)
    # Before the import, so that the handlers' own clients reach this environment too.
    enter(environment)
    stream = imported_value(name, Path.cwd(), configuration.folder)
    if not isinstance(stream, Stream):
        raise CommandFailed(f"{name} is no Stream. Name one, as in handlers.py:stream")
    sources = _sources(stream._context, environment)
    file = _place_of(name, env, configuration.folder)
    positions = _read(file)

    def save(now: Positions) -> None:
        make_private_folder(file.parent)
        with replacing(file) as out:
            out.write(json.dumps(dict(_Saved(singletable_listen=1, streams=now))).encode())

    tables = listed(f'"{source.table_name}"' for source in sources)
    show(f"Listening to {tables}, with its place in {shown(file)}. Ctrl-C stops it.")
    if positions and time.time() - file.stat().st_mtime > STREAM_SECONDS:
        note(f"It last ran over a day ago. {loss_of(tables)}")
    with suppress(KeyboardInterrupt):
        Listener(stream, sources, positions, save, _tell).run()


def _place_of(name: str, env: str | None, project: Path) -> Path:
    """One file for each Stream and environment, from whichever folder they were named."""
    source, _, variable = name.rpartition(":")
    if source.endswith(".py"):
        source = os.path.relpath(Path(source).resolve().with_suffix(""), project.resolve())
    words = re.findall(r"[\w-]+", f"{source} {variable} {env or ''}")
    return project / DATA / f"listen.{'.'.join(words)}.json"


def _sources(context: Context, environment: Environment) -> list[Source]:
    if not context.design.settings.stream:
        raise CommandFailed('the model has no stream. Give Table stream="NEW_AND_OLD_IMAGES"')
    if environment.table_name not in (None, own := run(deployed_as(context))):
        raise CommandFailed(
            f'the Stream is of "{own}", and the environment of "{environment.table_name}". '
            "Give the Stream, and its handlers' clients, that table_name"
        )
    tables = (each for each, kind in declared_tables(context) if kind.stream)
    return [_source(target, environment) for target in tables]


def _source(target: Target, environment: Environment) -> Source:
    """AWS has its streams at another host than its tables, and an emulator at the same."""
    url = None if is_aws(target) else target.transport.endpoint
    if environment.endpoint_url and environment.endpoint_url.rstrip("/") != str(url).rstrip("/"):
        raise CommandFailed(
            f"the Stream's own client is of {target.transport.endpoint}, and the environment of "
            f"{environment.endpoint_url}. Leave out client=, or --env"
        )
    where = environment._replace(endpoint_url=url)
    client = client_in(where, target.transport.region, service="dynamodbstreams")
    return Source(target.bare_name, client)


def _read(file: Path) -> Positions:
    try:
        return _Saved.model_validate_json(file.read_bytes()).streams if file.exists() else {}
    except ValidationError:
        raise CommandFailed(
            f"{shown(file)} is damaged, or from a later singletable. Delete it to read the stream "
            "from its oldest record"
        ) from None


def _tell(text: str, cause: Exception | None) -> None:
    if cause is None or isinstance(cause, RequestFailed):
        note(printable(f"{text} {cause or ''}".strip()))
    else:
        note(
            "\n".join(
                [text, *map(printable, "".join(traceback.format_exception(cause)).splitlines())]
            )
        )
