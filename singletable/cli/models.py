"""From a MODEL argument, or the configuration, to the user's module and the tables in it."""

import importlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import typer

from singletable import Database, Table
from singletable.cli.configuration import Configuration, ModelEntry, Outputs, find_configuration
from singletable.cli.connecting import announce, client_in
from singletable.cli.failure import LIBRARIES, located, users_frames
from singletable.cli.files import is_generated
from singletable.codec.encryption import is_keyring
from singletable.compiler.compile import compile_table
from singletable.compiler.design import Design
from singletable.compiler.findings import listed
from singletable.errors import CommandFailed, DesignError
from singletable.formats.lock import default_lock_path
from singletable.schema.arguments import shown

CIRCULAR = (
    "Importing the model also imports its generated client, so the client cannot be rebuilt. "
    "Take that import out of the model and of the __init__.py files above it."
)


def module_name(file: Path) -> tuple[str, Path]:
    """The file's dotted name, and the folder that it is imported from."""
    parts = [] if file.name == "__init__.py" else [file.stem]
    folder = file.parent
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        parts.insert(0, folder.name)
        folder = folder.parent
    return ".".join(parts), folder


def import_file(file: Path, project: Path) -> ModuleType:
    """Code in the `project` folder can be imported too."""
    name, root = module_name(file)
    with _importing(shown(file), root, project):
        _forget_namesakes(root)
        top = name.partition(".")[0]
        if root != file.parent and "." not in file.stem and top not in sys.stdlib_module_names:
            if top not in sys.modules:
                # By its place, since PYTHONPATH may lead to another package of that name.
                _execute(root / top / "__init__.py", top)
            return importlib.import_module(name)
        return _execute(file, name)


def import_name(name: str, project: Path) -> ModuleType:
    with _importing(name, project, project / "src"):
        return importlib.import_module(name)


def _forget_namesakes(root: Path) -> None:
    """Two services in one repository may each have a module called `model` or `app`."""
    own = {entry.removesuffix(".py") for entry in os.listdir(root)} - {"__main__"}
    for top in own & sys.modules.keys():
        file = getattr(sys.modules[top], "__file__", None)
        sources = [
            path for path in (root / f"{top}.py", root / top / "__init__.py") if path.exists()
        ]
        if file and sources and not file.startswith(LIBRARIES) and Path(file) not in sources:
            for name in [name for name in sys.modules if name.partition(".")[0] == top]:
                del sys.modules[name]


def _execute(file: Path, name: str) -> ModuleType:
    # A file called types.py must not replace the module that the process runs on.
    while name in sys.modules or name in sys.stdlib_module_names:
        if getattr(sys.modules.get(name), "__file__", None) == str(file):
            return sys.modules[name]
        name += "_"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextmanager
def _importing(subject: str, *folders: Path) -> Iterator[None]:
    # Behind the standard library, so that a queue.py beside the model does not break boto3.
    entries = list(dict.fromkeys(map(str, folders)))
    others = [entry for entry in sys.path if entry not in entries]
    stdlib = sysconfig.get_path("stdlib")
    place = others.index(stdlib) + 1 if stdlib in others else 0
    sys.path[:] = [*others[:place], *entries, *others[place:]]
    # Bytecode is trusted by the second and the size, which a quick edit can leave as they were.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with redirect_stdout(sys.stderr):
            yield
    except DesignError:
        raise
    except (Exception, SystemExit) as error:
        circular = any(is_generated(Path(frame.filename)) for frame in users_frames(error))
        lines = [f"cannot import {subject}", located(error), *([CIRCULAR] if circular else [])]
        raise CommandFailed("\n  ".join(lines)) from error
    finally:
        sys.dont_write_bytecode = before


class Model(NamedTuple):
    label: str  # what to pass as MODEL to get this one
    table: Table
    module: str  # the dotted name that the user's code imports it by
    variable: str
    file: Path
    outputs: Outputs  # those configured
    # Imported only when needed, since making a keyring may call KMS.
    keyring: Callable[[], Any] = lambda: None
    configuration: Configuration = Configuration(Path(), ())

    @property
    def design(self) -> Design:
        """Raises DesignError."""
        return compile_table(self.table)

    def open(self, env: str | None, table_name: str | None, *, writes: bool = False) -> Database:
        """The table in that environment. If the command `writes`, it says so first."""
        environment = self.configuration.environment(env)
        client = self.clients(lambda region: client_in(environment, region)) if env else None
        name = table_name or environment.table_name
        database = Database(self.table, client, name, keyring=self.keyring())
        if writes:
            announce(database.context)
        return database

    def clients(self, client_for: Callable[[str | None], Any]) -> Any:
        """One, or one for each region that a sharding names."""
        sharding = self.design.sharding
        regions = sharding.table_regions if sharding else []
        return {region: client_for(region) for region in regions} or client_for(None)


def load_models(model: str | None) -> list[Model]:
    """The model named or, without one, all that are configured."""
    return list(each_model(model))


def each_model(model: str | None) -> Iterator[Model]:
    """As `load_models`. Until the next is taken, a model's modules are those in `sys.modules`."""
    if model is not None:
        yield _load_named(model)
        return
    folder, entries, _ = configuration = find_configuration(Path.cwd())
    if not entries:
        raise typer.BadParameter(
            "name a .py file or module:name, or list your models under [tool.singletable] in "
            "pyproject.toml. `singletable init` makes a first one.",
            param_hint="MODEL",
        )
    for entry in entries:
        yield _configured(_load(*_split(entry.model), folder, folder), entry, configuration)


def load_model(model: str | None) -> Model:
    """The model named, or the only one that is configured."""
    models = load_models(model)
    if len(models) > 1:
        labels = listed(each.label for each in models)
        raise typer.BadParameter(f"name one of those configured: {labels}.", param_hint="MODEL")
    return models[0]


def _load_named(model: str) -> Model:
    """One that is configured loads as configured, so its outputs are the same by any name."""
    here = Path.cwd()
    source, variable = _split(model)
    folder, entries, _ = configuration = find_configuration(
        _absolute(source, here).parent if _is_file(source) else here
    )
    project = folder if entries else here
    identities = _identities(source, here if _is_file(source) else project)
    matches = [
        (other, variable or name, entry)
        for entry in entries
        for other, name in [_split(entry.model)]
        if identities & _identities(other, folder) and (variable == name or not (variable and name))
    ]
    if len(matches) != 1:
        return _load(source, variable, here, project)._replace(configuration=configuration)
    source, variable, entry = matches[0]
    return _configured(_load(source, variable, folder, project), entry, configuration)


def _configured(model: Model, entry: ModelEntry, configuration: Configuration) -> Model:
    keyring = partial(_keyring, entry.keyring, configuration.folder)
    return model._replace(outputs=entry.outputs, keyring=keyring, configuration=configuration)


def _keyring(setting: str | None, folder: Path) -> Any:
    if setting is None:
        return None
    source, variable = _split(setting)
    if variable is None:
        raise CommandFailed(f'the setting keyring is "module:name", not "{setting}"')
    if not is_keyring(keyring := imported_value(setting, folder, folder)):
        raise CommandFailed(f'{source} has no AWS Encryption SDK keyring called "{variable}"')
    return keyring


def imported_value(name: str, folder: Path, project: Path) -> Any:
    """What `module:name` or `file.py:name` names. None if it has no such name."""
    source, variable = _split(name)
    if not _is_file(source):
        return getattr(import_name(source, project), variable or "", None)
    if not (file := _absolute(source, folder)).is_file() or file.suffix != ".py":
        raise CommandFailed(f"there is no Python file {shown(file)}")
    return getattr(import_file(file, project), variable or "", None)


def _identities(source: str, folder: Path) -> set[Path]:
    """The files that a path or a module's name can stand for."""
    if _is_file(source):
        return {(folder / source).resolve()}
    stems = (root.joinpath(*source.split(".")) for root in (folder, folder / "src"))
    return {file.resolve() for s in stems for file in (s.with_suffix(".py"), s / "__init__.py")}


def _load(source: str, variable: str | None, folder: Path, project: Path) -> Model:
    if _is_file(source):
        file = _absolute(source, folder)
        if not file.is_file() or file.suffix != ".py":
            problem = "is not a .py file" if file.exists() else "does not exist"
            raise CommandFailed(f"the model {shown(file)} {problem}")
        module, name, label = import_file(file, project), module_name(file)[0], shown(file)
    else:
        module, name, label = import_name(source, project), source, source
        file = Path(getattr(module, "__file__", None) or source)
    found = _table_variable(module, label, variable)
    label += f":{variable}" if variable else ""
    table: Table = getattr(module, found)
    # Now, while forward references still resolve against this model's modules.
    with suppress(DesignError):
        compile_table(table)
    return Model(label, table, name, found, file, Outputs())


def _table_variable(module: ModuleType, label: str, asked: str | None) -> str:
    tables = {name: value for name, value in vars(module).items() if isinstance(value, Table)}
    if asked in tables:
        return asked
    if not tables:
        raise CommandFailed(f'{label} has no table. Declare one: table = Table("name")')
    choices = listed(f"{label}:{name}" for name in tables)
    if asked is not None:
        raise CommandFailed(f'{label} has no table called "{asked}". It has {choices}.')
    if len(set(tables.values())) > 1:
        raise CommandFailed(f"{label} has several tables. Name one of {choices}.")
    return next(iter(tables))


def _split(model: str) -> tuple[str, str | None]:
    source, _, variable = model.rpartition(":")
    return (source, variable) if source and variable.isidentifier() else (model, None)


def _is_file(source: str) -> bool:
    return source.endswith(".py") or not all(part.isidentifier() for part in source.split("."))


def _absolute(source: str, folder: Path) -> Path:
    # Links are not followed: a module is named by where it appears.
    return Path(os.path.abspath(folder / source))


def lock_path(model: Model, given: Path | None) -> str:
    """The `given` one, or the one that build writes."""
    return shown(given or model.outputs.lock or default_lock_path(model.file))
