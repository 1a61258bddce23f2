"""A file that has more than an entity's fields."""

import json
import runpy

import pytest

from tests.cli.conftest import NOTES

OTHERS = [f"other {number}" for number in range(50)]
ROW = {"user": "ada", **dict.fromkeys(OTHERS, "unwanted"), "note_id": "wanted"}
KEYS = {"pk": "USER#ada", "sk": "NOTE#wanted", "entity_type": "note"}
AUTHOR = """

@table.entity(Key("USER#{user}", "AUTHOR"))
class Author(BaseModel):
    user: str
"""


def as_csv(row):
    return f"{','.join(row)}\n{','.join(row.values())}\n"


FILES = {
    "csv": as_csv(ROW),
    "json": json.dumps(ROW),
    "console": as_csv(KEYS | ROW),
}


@pytest.fixture
def load(cli, write, dynamodb):
    """Gives the result, and the table's items."""

    def load_text(text, *options, model=NOTES):
        dynamodb.open(runpy.run_path(str(write("notes.py", model)))["table"])
        result = cli("load", "notes.py", write("rows", text), *options)
        lines = cli("dump", "notes.py").out.splitlines()
        return result, [json.loads(line)["Item"] for line in lines]

    return load_text


@pytest.mark.parametrize("kind", FILES)
def test_one_error_names_every_unknown_column(load, kind):
    result, items = load(FILES[kind], "--ignore", "other 0")
    assert (result.code, items) == (1, [])
    assert [name for name in OTHERS if repr(name) not in result.err] == ["other 0"]
    assert "--ignore-others" in result.err


def test_a_misspelt_column_among_unknown_ones_gets_its_field(load):
    result, _ = load("user,note_id,nots_id,colour\nada,n,n,red\n")
    assert "'nots_id' (note_id?) and 'colour'" in result.err


@pytest.mark.parametrize(
    "text",
    [
        *FILES.values(),
        json.dumps({name: {"S": text} for name, text in (KEYS | ROW).items()}),
        "total,user,note_id,total\n1,ada,wanted,2\n",
    ],
    ids=[*FILES, "typed", "a name twice"],
)
@pytest.mark.parametrize(
    "model", [NOTES, NOTES.replace("(BaseModel)", '(BaseModel, extra="allow")')], ids=["", "extras"]
)
def test_ignore_others_keeps_only_the_fields(load, text, model):
    result, items = load(text, "--ignore-others", model=model)
    expected = KEYS | {"user": "ada", "note_id": "wanted"}
    assert (result.code, items) == (0, [{name: {"S": text} for name, text in expected.items()}])


def test_a_field_that_the_header_has_twice_is_still_refused(load):
    result, _ = load("user,note_id,user\nada,n,bob\n", "--ignore-others")
    assert "the header has 'user' twice" in result.err


def test_ignore_others_does_not_choose_among_entities_that_the_columns_fill(load):
    result, items = load(FILES["csv"], "--ignore-others", model=NOTES + AUTHOR)
    assert (items, "name it with --entity" in result.err) == ([], True)


@pytest.mark.parametrize("command", [("report", "--sample"), ("export", "--data")])
def test_every_command_that_reads_rows_can_ignore_the_others(cli, write, tmp_path, command):
    call = (command[0], write("notes.py"), command[1], write("rows", FILES["csv"]), "--out", "out")
    assert cli(*call, "--ignore-others").code == 0
    text = (tmp_path / "out").read_text("utf-8")
    assert ("NOTE#wanted" in text, "unwanted" in text) == (True, False)
