"""What `[tool.singletable]` in pyproject.toml lists: models, their outputs, and environments."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from singletable.compiler.findings import nearest
from singletable.errors import CommandFailed
from singletable.schema.arguments import shown

PYPROJECT = "pyproject.toml"
SETTINGS = {
    "model": str,
    "client": str,
    "terraform": str,
    "cloudformation": str,
    "lock": str,
    "legacy_index_keys": bool,
    "keyring": str,
}
DATA = ".singletable"  # beside it: what the local server and `listen` keep
LOCAL_PORT = 8000
LOCAL_ENDPOINT = f"http://127.0.0.1:{LOCAL_PORT}"
EXAMPLE = '[[tool.singletable.models]]\n  model = "shop.py"'


class Outputs(NamedTuple):
    client: Path | None = None
    terraform: Path | None = None
    lock: Path | None = None
    legacy_index_keys: bool = False
    cloudformation: Path | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.client or self.terraform or self.cloudformation or self.lock)


class ModelEntry(NamedTuple):
    model: str
    outputs: Outputs
    keyring: str | None = None


class Environment(NamedTuple):
    """Where a table is. What it leaves out is as the model, or boto3's configuration, says."""

    table_name: str | None = None
    region: str | None = None
    profile: str | None = None
    endpoint_url: str | None = None


class Configuration(NamedTuple):
    folder: Path  # what the entries' paths are relative to
    entries: tuple[ModelEntry, ...]
    environments: Mapping[str, Environment] = {}

    def environment(self, name: str | None) -> Environment:
        if name is None:
            return Environment()
        if name not in self.environments:
            add = f"Add [tool.singletable.environments.{name}] to {PYPROJECT}."
            hint = nearest(name, self.environments) if self.environments else add
            raise CommandFailed(f'there is no environment "{name}". {hint}')
        return self.environments[name]


def find_configuration(start: Path) -> Configuration:
    """From the nearest pyproject.toml, at or above `start`; without one, no entries."""
    for folder in (start, *start.parents):
        if (folder / PYPROJECT).is_file():
            return read_configuration(folder / PYPROJECT)
    return Configuration(start, ())


def read_configuration(file: Path) -> Configuration:
    try:
        tool = tomllib.loads(file.read_bytes().decode("utf-8-sig")).get("tool", {})
    except UnicodeDecodeError:
        raise CommandFailed(f"{shown(file)} is not UTF-8, as TOML must be") from None
    except tomllib.TOMLDecodeError as error:
        raise CommandFailed(f"{shown(file)} is not valid TOML: {error}") from None
    section = tool.get("singletable", {}) if isinstance(tool, dict) else {}
    place = f"{shown(file)}: [tool.singletable]"
    models = section.get("models", []) if isinstance(section, dict) else None
    if not isinstance(models, list) or not all(isinstance(each, dict) for each in models):
        raise CommandFailed(f"{place} must give each model a table of its own:\n  {EXAMPLE}")
    if strangers := [name for name in section if name not in ("models", "environments")]:
        raise CommandFailed(f'{place} has no setting "{strangers[0]}". It holds:\n  {EXAMPLE}')
    entries = (
        _entry(settings, file.parent, f"{place}, model {number}")
        for number, settings in enumerate(models, 1)
    )
    named = section.get("environments", {})
    if not isinstance(named, dict) or not all(isinstance(each, dict) for each in named.values()):
        example = "[tool.singletable.environments.staging]"
        raise CommandFailed(f"{place} must give each environment a table, such as {example}")
    environments = {
        n: _environment(each, f'{place}, environment "{n}"') for n, each in named.items()
    }
    return Configuration(file.parent, tuple(entries), environments)


def _environment(settings: dict[str, Any], place: str) -> Environment:
    _check(settings, dict.fromkeys(Environment._fields, str), place)
    if url := settings.get("endpoint_url"):
        try:
            parts = urlsplit(url)
            is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_url = False
        if not is_url:
            raise CommandFailed(f'{place}: endpoint_url must be a URL, such as "{LOCAL_ENDPOINT}"')
    return Environment(**settings)


def _check(settings: dict[str, Any], known: Mapping[str, type], place: str) -> None:
    for name, value in settings.items():
        if name not in known:
            raise CommandFailed(f'{place}: there is no setting "{name}". {nearest(name, known)}')
        if not isinstance(value, known[name]) or value == "":
            text = "text in quotes" if name in Environment._fields else "a path in quotes"
            text = '"module:name"' if name == "keyring" else text
            wanted = "true or false" if known[name] is bool else text
            raise CommandFailed(f"{place}: {name} must be {wanted}, not {value!r}")


def _entry(settings: dict[str, Any], folder: Path, place: str) -> ModelEntry:
    _check(settings, SETTINGS, place)
    if "model" not in settings:
        raise CommandFailed(f'{place}: say which model it is, as in model = "shop.py"')
    client, terraform, cloudformation, lock = (
        folder / settings[name] if name in settings else None
        for name in ("client", "terraform", "cloudformation", "lock")
    )
    legacy_index_keys = settings.get("legacy_index_keys", False)
    outputs = Outputs(client, terraform, lock, legacy_index_keys, cloudformation)
    return ModelEntry(settings["model"], outputs, settings.get("keyring"))
