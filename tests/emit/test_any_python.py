"""Generated files are the same on every Python. `make test-newest` runs these on the newest."""

import sys
from typing import Generic, Literal, Optional, TypeVar

import pytest
from pydantic import BaseModel, create_model

from singletable import ByHash, Key, Sharding, ShardKey, Table, check
from singletable.compiler.compile import compile_table
from singletable.emit import hcl
from singletable.emit.client import render_client
from singletable.emit.markdown import render_markdown
from singletable.emit.python import Brackets, laid_out, quoted
from singletable.formats.lock.contents import lock_of

T = TypeVar("T")
PINK_HEART = "\U0001fa77"  # of Unicode 15, which Python 3.11 does not know


class Box(BaseModel, Generic[T]):
    content: T


def table_with(sharding=None, **fields):
    table = Table("things", sharding=sharding)
    table.entity(Key("THING#{id}", "THING"))(create_model("Thing", id=str, **fields))
    return table


@pytest.fixture
def client_of(monkeypatch):
    def client_of(**fields):
        design = compile_table(table_with(**fields))
        thing = design.entities["thing"].model
        monkeypatch.setitem(sys.modules, "things", type(sys)("things"))
        vars(sys.modules["things"]).update(Thing=thing, Box=Box)
        return render_client(design, "things", "table")

    return client_of


def test_a_union_has_one_order_since_typing_may_give_back_an_equal_one_from_its_cache(client_of):
    fields = {"size": None | str | int, "colour": Literal["red", "blue"]}
    client = client_of(**fields)
    assert "    size: int | str | None\n" in client
    assert '    colour: Literal["blue", "red"]\n' in client
    assert r"`int \| str \| None`" in render_markdown(compile_table(table_with(**fields)))


def test_two_spellings_of_a_generic_models_argument_are_one_model(client_of):
    fields = {"first": Box[Optional[int]], "second": Box[int | None]}  # noqa: UP045
    assert list(lock_of(compile_table(table_with(**fields))).records) == ["Box"]
    assert client_of(**fields).count("class _Box") == 1


def test_a_character_that_is_newer_than_this_python_is_written_as_it_is():
    assert quoted(PINK_HEART) == hcl.literal(PINK_HEART) == f'"{PINK_HEART}"'


@pytest.mark.parametrize(
    ("character", "lines"), [(PINK_HEART, 3), ("漢", 3), ("\u2630", 1), ("\u0378", 1), ("é", 1)]
)
def test_only_wide_characters_take_two_columns(character, lines):
    assert len(laid_out(Brackets("f(", [character * 50]))) == lines


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are deferred from 3.14")
def test_a_shard_keys_function_may_name_a_type_that_only_a_checker_imports():
    def is_early(id: Unimported) -> bool:  # noqa: F821
        return id < "m"

    sharding = Sharding(ByHash(ShardKey("id", function=is_early)), ["one", "two"])
    assert [warning.code for warning in check(table_with(sharding))] == ["few-shard-values"]
