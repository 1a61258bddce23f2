"""What an editor shows of the names that users import."""

import ast
import importlib
import inspect
import pkgutil
import re

import pytest

import singletable
from singletable import errors
from singletable.client.repository import AsyncRepository, Repository
from tests.client.cases import CLIENTS, ROOT

LISTED = re.findall(r"\(\.\./(singletable/\S+)\.py\)", (ROOT / "docs/api.md").read_text("utf-8"))
MODULES = [path.removesuffix("/__init__").replace("/", ".") for path in LISTED]


def public_definitions(module):
    """Its classes and functions, and the classes' methods, inherited ones too."""
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    for name in getattr(module, "__all__", own):
        value = getattr(module, name)
        if name[0] != "_" and (inspect.isclass(value) or inspect.isfunction(value)):
            # Without a docstring, a NamedTuple or dataclass has its signature for one.
            yield name, (value.__doc__ or "").partition(f"{name}(")[0]
            for member, method in inspect.getmembers(value) if inspect.isclass(value) else ():
                if member[0] != "_" and inspect.isroutine(method) | isinstance(method, property):
                    yield f"{name}.{member}", inspect.getdoc(method)


@pytest.mark.parametrize("name", MODULES)
def test_each_public_name_has_a_docstring(name):
    definitions = dict(public_definitions(importlib.import_module(name)))
    assert definitions
    assert [name for name, text in definitions.items() if not text] == []


def test_the_manual_imports_only_from_the_modules_of_the_api_reference():
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    assert {*re.findall(r"from (singletable\S*) import", manual)} - {*MODULES} == set()


@pytest.mark.parametrize("client", CLIENTS.values(), ids=str)
def test_each_generated_class_and_method_has_a_docstring(client):
    module = ast.parse((ROOT / client).read_text(encoding="utf-8"))
    classes = [node for node in module.body if isinstance(node, ast.ClassDef)]
    kinds = ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef
    nodes = [node for each in classes for node in ast.walk(each) if isinstance(node, kinds)]
    assert nodes
    assert [node.name for node in nodes if not ast.get_docstring(node)] == []


def test_a_generated_method_names_only_the_errors_that_its_entity_can_meet():
    from models.daintree_client import CategoryRepository, CustomerRepository

    assert "UniqueViolation" in CustomerRepository.update.__doc__
    assert "UniqueViolation" not in CategoryRepository.update.__doc__


def test_every_error_is_in_one_module_and_exported():
    for module in pkgutil.walk_packages(singletable.__path__, "singletable."):
        if module.name != "singletable.__main__":
            importlib.import_module(module.name)
    found = [errors.SingleTableError]
    for error in found:
        found += error.__subclasses__()
    public = [error for error in found if error.__name__[0] != "_"]
    assert {error.__module__ for error in public} == {"singletable.errors"}
    assert [e.__name__ for e in public if e.__name__ not in singletable.__all__] == []


ANY_WRITE = "InvalidItem InvalidKey InvalidRequest RequestFailed ShardMapError OutcomeUnknown"
CHANGE = "ConditionFailed VersionConflict UniqueViolation OutOfBounds MissingParent BeingDeleted"
RAISES = {
    "create": f"{ANY_WRITE} AlreadyExists UniqueViolation OutOfBounds MissingParent BeingDeleted",
    "save": f"{ANY_WRITE} {CHANGE} WrongCount NotFound",
    "put": f"{ANY_WRITE} {CHANGE} WrongCount AlreadyExists",
    "update": f"{ANY_WRITE} {CHANGE} WrongCount InvalidStoredItem NotFound",
    "patch": f"{ANY_WRITE} {CHANGE} WrongCount InvalidStoredItem NotFound",
    "upsert": f"{ANY_WRITE} {CHANGE} WrongCount InvalidStoredItem AlreadyExists",
    "delete": f"{ANY_WRITE} ConditionFailed VersionConflict HasChildren WrongCount OutOfBounds",
    "move": f"{ANY_WRITE} NotFound AlreadyExists VersionConflict UniqueViolation HasChildren",
    "put_many": "BatchIncomplete InvalidItem InvalidKey InvalidRequest",
    "delete_many": "BatchIncomplete InvalidKey InvalidRequest",
}


@pytest.mark.parametrize("write", RAISES)
@pytest.mark.parametrize("repository", [Repository, AsyncRepository])
def test_each_write_lists_what_it_raises(repository, write):
    named = re.findall(r"\w+", inspect.getdoc(getattr(repository, write)))
    assert set(RAISES[write].split()) - set(named) == set()
