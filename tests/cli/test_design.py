import json
from pathlib import Path

import pytest

HUB = (Path(__file__).parents[2] / "examples/hub.py").read_text("utf-8")
BEFORE = '''\
"""Café."""

from pydantic import BaseModel

from singletable import Table  # the toolkit

table = Table("shop")


@table.entity(id=["org", "user"])  # é
class User(BaseModel):
    org: str
    user: str


@table.entity(
    # Never changes.
    id=["org", "task"],  # by hand
    name  =  'todo',
)
class Task(BaseModel):
    org: str
    task: str
    due: int | None = None


table.pattern("everything", User | Task, by=["org"])
table.pattern(
    "due",
    Task,
    by=["org"],
    range="due"  # soonest first
)
'''
AFTER = (
    BEFORE.replace("import Table", "import Key, Table")
    .replace('Table("shop")\n', 'Table("shop", indexes=["gsi1"])\n\nORG = "ORG#{org}"\n')
    .replace('id=["org", "user"]', 'Key(ORG, "USER#{user}")')
    .replace(
        'id=["org", "task"],',
        'Key(ORG, "TASK#{task}"),\n    Key(ORG, "TASK#{due}#{task}", index="gsi1"),',
    )
    .replace('range="due"  # soonest first', 'range="due",  # soonest first\n    index="gsi1",')
)


def test_it_prints_keys_conditions_and_the_reason_and_changes_nothing(cli, write, snapshot):
    write("hub.py", HUB)
    before, result = snapshot(), cli("design", "hub.py")
    assert (result.code, snapshot()) == (0, before)
    assert (
        'Key("AUTHOR#{author}", "COMMENT#{repo}#{number}#{comment_id}", index="gsi1")' in result.out
    )
    assert "issue_page     table  1         pk = REPO#{repo}#ISSUE#{number}\n" in result.out
    assert "Issue    1 item + 1 index entry\n" in result.out
    assert 'that design tries, no fewer indexes will do: "assigned" cannot use' in result.out
    record = json.loads(cli("design", "hub.py", "--json").out)
    assert (record["new_indexes"], record["proved_least"], len(record["keys"])) == (
        ["gsi1"],
        True,
        5,
    )
    assert [each["requests"] for each in record["patterns"]] == [2, 1, 1, 1]
    assert record["writes"]["User"]["guards"] == 1


LISTS = """\
from enum import Enum

from pydantic import BaseModel, ConfigDict

from singletable import Table

table = Table("desk")


class State(Enum):
    OPEN = 'op"en'
    HELD = "held"
    DONE = "done"


@table.entity(id=["org", "id"])
class Ticket(BaseModel):
    org: str
    id: str
    state: State
    title: str
    body: str


class Card(BaseModel):
    title: str


table.pattern("live", Ticket, by=["org"], when={"state": {State.OPEN, State.HELD}}, returns=Card)
"""


@pytest.mark.parametrize("config", ["", "    model_config = ConfigDict(strict=True)\n"])
def test_write_declares_sparse_keys_and_projections(cli, write, config):
    path = write("desk.py", LISTS.replace("    body: str\n", f"    body: str\n{config}"))
    assert cli("design", "desk.py", "--write").code == 0
    text = path.read_text()
    assert "import Index, Key, Table" in text and '[Index("gsi1", projection=["title"])]' in text
    assert """index="gsi1", when={"state": {"held", 'op"en'}})""" in text
    assert cli("check", "desk.py").out.endswith("0 errors, 0 warnings\n")


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (
            "[items]\nUser = 1\n[keys]\nlogin = 1",
            "LOGIN#{login} is hot, at 1000% of its limit, and no",
        ),
        ("", "Whether a key is hot is not known"),
    ],
)
def test_it_says_why_a_key_stays_hot(cli, write, more, words):
    write("hub.py", HUB)
    write("t.toml", '[writes]\nw = { update = "User", set = "email", per_second = 5000 }\n' + more)
    result = cli("design", "hub.py", "--traffic", "t.toml")
    assert result.code == 0 and words in " ".join(result.err.split())


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_write_changes_only_the_declarations(cli, write, mark, newline):
    path = write("shop.py", mark + BEFORE.replace("\n", newline))
    assert cli("design", "shop.py", "--write").code == 0
    assert path.read_bytes().decode() == mark + AFTER.replace("\n", newline)
    assert cli("check", "shop.py").out.endswith("0 errors, 0 warnings\n")
    again = cli("design", "shop.py", "--write")
    assert "serve every pattern" in again.out and "Wrote" not in again.err


def test_a_live_model_gains_a_key_after_its_own_and_reuses_its_constants(cli, write):
    path = write("shop.py", AFTER + 'table.pattern("latest", User, by=["org"], range="at")\n')
    write(
        "shop.py",
        path.read_text("utf-8").replace("    user: str\n", "    user: str\n    at: int\n"),
    )
    printed = 'Key("ORG#{org}", "USER#{at}#{user}", index="gsi1")'
    assert f"Add to User:  {printed}" in cli("check", "shop.py").out
    assert cli("design", "shop.py", "--write").code == 0
    assert (
        """(Key(ORG, "USER#{user}"), Key(ORG, "USER#{at}#{user}", index="gsi1"))  # é"""
        in path.read_text("utf-8")
    )


@pytest.mark.parametrize(
    ("old", "new", "written"),
    [
        (
            "from singletable import Table",
            "import singletable as st\nTable = st.Table",
            "st.Key(ORG",
        ),
        ("User", "Key", "import Key as Key_, Table"),
        ("import Table ", "import (\n    Table,\n) ", "(\n    Key,\n    Table,\n)"),
        ('"shop")', '"shop", indexes=())', 'indexes=("gsi1",))'),
        (
            'table = Table("shop")',
            'NONE = []\ntable = Table("shop", indexes=NONE)',
            '[*NONE, "gsi1"]',
        ),
        ('"shop")', '"shop",\n    shared=False)', 'shared=False, indexes=["gsi1"])'),
        ('["org", "task"]', '["org",  # tenant\n "task"]', "# tenant\n    Key(ORG"),
        ('"shop")', '"shop")\nHELP = "ORG#{org}"', "Key(ORG,"),
        ('"shop")', '"shop")\nORG = 1', 'ORG_ = "ORG#{org}"'),
        (
            '(id=["org", "user"])',
            '(\n    name="u",\n    id=["org", "user"],\n)',
            '"),\n    name="u",\n)',
        ),
        ('(id=["org", "user"])', '(name="u",\n  id=["org", "user"])', '#{user}"), name="u",'),
    ],
)
def test_write_fits_other_ways_to_write_a_model(cli, write, old, new, written):
    path = write("shop.py", BEFORE.replace(old, new))
    assert cli("design", "shop.py", "--write").code == 0
    assert written in path.read_text("utf-8")
    assert cli("check", "shop.py").code == 0


def test_write_follows_a_model_into_its_other_files(cli, write):
    top, rest = BEFORE.split("\n\n\n", 1)
    write("app/__init__.py", "")
    write("app/base.py", top + "\n")
    write(
        "app/model.py", f"from pydantic import BaseModel\n\nfrom app.base import table\n\n\n{rest}"
    )
    assert "Wrote app/model.py and app/base.py" in cli("design", "app/model.py", "--write").err
    assert cli("check", "app/model.py").code == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('@table.entity(id=["org", "user"])', '@table.entity(**{"id": ["org", "user"]})'),
        (
            '@table.entity(id=["org", "user"])',
            'declare = table.entity\n@declare(id=["org", "user"])',
        ),
        ("# é\nclass User", "if not globals().update(Key=None) else None\nclass User"),
    ],
)
def test_where_it_cannot_edit_safely_it_prints_the_keys_and_changes_nothing(
    cli, write, snapshot, old, new
):
    write("shop.py", BEFORE.replace(old, new))
    before, result = snapshot(), cli("design", "shop.py", "--write")
    assert (result.code, snapshot()) == (1, before)
    assert 'Key("ORG#{org}", "USER#{user}")' in result.out and "was not changed" in result.err


def test_the_manual_shows_what_the_command_prints(cli, write):
    page = (Path(__file__).parents[2] / "docs/designing.md").read_text("utf-8")
    write("hub.py", page.split("```python\n")[1].split("```")[0])
    assert f"hub.py\n{cli('design', 'hub.py').out}```" in page


def test_a_pattern_is_not_given_a_key_that_bypasses_a_sparse_one_meant_for_it(cli, write):
    model = """
from pydantic import BaseModel
from singletable import Key, Table
table = Table("loans", indexes=["gsi1"])
@table.entity(Key("M#{member}", "{due}", index="gsi1", when={"returned": None}), id=["loan_id"])
class Loan(BaseModel):
    loan_id: str
    member: str
    due: int
    returned: int | None = None
table.pattern("first", Loan, by=["member"], range="due")
"""
    write("loans.py", model)
    code, _, err = cli("design", "loans.py")
    assert code == 1 and "[sparse-index]" in err and 'index="gsi1"' in err
    write("loans.py", model + 'table.pattern("open", Loan, by=["member"], index="gsi1")')
    assert 'index="gsi2"' in cli("design", "loans.py").out
