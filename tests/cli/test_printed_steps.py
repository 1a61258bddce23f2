"""What `diff` and `status` print is pasted and run as it stands, while old code goes on writing."""

import re
import runpy
import shlex
import textwrap
from decimal import Decimal

import pytest

from singletable import attr
from tests.keyrings import raw_keyring

MODEL = """
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel

from singletable import Key, Stored, Table
from singletable.forms import Encrypted

shop = Table("shop", indexes=["gsi1"])


@shop.entity(Key("USER#{id}", "USER"), Key("ALL", "{id}", index="gsi1"))
class User(BaseModel):
    id: str
    name: str
    price: Decimal
    ssn: str
"""
SETTINGS = """
[[tool.singletable.models]]
model = "model.py"
keyring = "keys:keyring"

[tool.singletable.environments.prod]
table_name = "shop-prod"
"""
LOCK = ("--lock", "the lock.json")
ADA = {"name": "Ada King", "price": Decimal("12.50"), "ssn": "secret"}


@pytest.fixture
def opened(cli, write, dynamodb):
    """Gives the model as it now is. Before the first call, old code has stored one user."""
    write("keys.py", "from tests.keyrings import raw_keyring\n\nkeyring = raw_keyring()\n")
    write("pyproject.toml", SETTINGS)

    def open_model():
        names = runpy.run_path("model.py")
        db = dynamodb.open(names["shop"], table_name="shop-prod", keyring=raw_keyring())
        return db[names["User"]], names["User"]

    write("model.py", MODEL)
    assert cli("build", *LOCK).code == 0
    users, user = open_model()
    users.create(user(id="1", **ADA))
    return open_model


def printed(out, start, end):
    return textwrap.dedent(out.partition(start)[2].partition(end)[0])


def follow(cli, out, *, at_deploy=lambda: None, options=()):
    """Runs the commands of each step. `options` are those that choose the environment."""
    steps = re.split(r"\n  \d+\. ", out.partition("\nSteps:")[2].partition("\n\n")[0])[1:]
    assert steps
    for step in steps:
        if step.startswith("Deploy"):
            at_deploy()
        for command in re.findall("`singletable (.*?)`", step):
            words = shlex.split(command)
            result = cli(*words, *(options if words[0] != "build" else ()))
            assert result.code == 0, (command, result)


@pytest.mark.parametrize(
    ("before", "after", "completions", "field", "values"),
    [
        ("ssn: str", "ssn: str\n    team: str", ['"sales"'], "team", ["sales", "sales"]),
        (
            "name: str",
            "first: str\n    last: str",
            ['f"{new.first} {new.last}"', 'old["name"].split()'],
            "last",
            ["Byron", "King"],
        ),
        (
            "price: Decimal",
            'price: Annotated[int, Stored("cents")]',
            ["Decimal(new.price) / 100", 'int(old["price"] * 100)'],
            "price",
            [1350, 1250],
        ),
        ("ssn: str", "ssn: Annotated[str, Stored(form=Encrypted())]", [], "ssn", ["new", "secret"]),
    ],
    ids=["required", "split", "cents", "encrypted"],
)
def test_a_change_goes_out_beside_old_code(
    cli, write, dynamodb, opened, before, after, completions, field, values
):
    old, old_user = opened()
    write("model.py", text := MODEL.replace(before, after))
    out = cli("diff", *LOCK).out
    assert out.endswith("and run `singletable diff --lock 'the lock.json'`.\n")
    if completions:
        fill = printed(out, "and complete:\n", "\nSteps:")
        for completion in completions:
            fill = fill.replace("...", completion, 1)
        write("model.py", text + fill)
    else:
        marker = re.search("this is the fill:  (.*)", out)[1]
        write("model.py", text := text.replace("Stored(form=Encrypted())", marker))

    def old_code_writes():
        old.create(old_user(id="2", **ADA))
        changes = attr("name").set("Ada Byron"), attr("price").add(1), attr("ssn").set("new")
        old.update(*changes, id="1")
        new, _ = opened()
        assert [getattr(new.get(id=id), field) for id in "12"] == values
        new.save(new.get(id="2"))
        assert old.get(id="2") == old_user(id="2", **ADA)

    out = cli("diff", *LOCK).out
    assert "Pause" not in out and "limits" not in out
    assert "To roll back at any of these steps, deploy the old code again." in out
    follow(cli, out, at_deploy=old_code_writes, options=("--env", "prod"))

    write("model.py", re.sub(r', was=Stored\("ssn"\)', "", text))
    follow(cli, cli("diff", *LOCK).out, options=("--env", "prod"))
    assert [getattr(opened()[0].get(id=id), field) for id in "12"] == values
    assert ("secret" in str(dynamodb.items("shop-prod"))) == (field != "ssn")
    assert cli("status", *LOCK, "--env", "prod").code == 0


def test_the_commands_that_status_prints_have_its_options(cli, write, opened):
    write("model.py", MODEL.replace("price: Decimal", 'price: Annotated[int, Stored("cents")] = 0'))
    write(
        "my functions.py",
        "from model import User\nfrom singletable.admin.migrate import fill\n\n"
        'cents = fill(User, "price")(lambda old: int(old["price"] * 100))\n',
    )
    assert cli("migrate", *LOCK, "--env", "prod", "--write", "--final").code == 1
    options = ("--functions", "my functions.py", "--table-name", "shop-prod", "--segments", "2")
    out = cli("status", "model.py", *LOCK, *options, "--read-rate", "500").out
    assert (
        "`singletable migrate model.py --lock 'the lock.json' --functions 'my functions.py' "
        "--table-name shop-prod --segments 2 --read-rate 500 --write --final`"
    ) in out
    follow(cli, out)
    assert opened()[0].get(id="1").price == 1250


def test_the_steps_for_a_shared_table_can_replace_a_key(cli, write, dynamodb, opened):
    shared = MODEL.replace('["gsi1"]', '["gsi1"], shared=True')
    write("model.py", shared.replace('Key("ALL"', 'Key("EVERY"'))
    follow(cli, cli("status", *LOCK, "--env", "prod").out)
    assert dynamodb.items("shop-prod")[0]["gsi1_pk"] == {"S": "EVERY"}


@pytest.mark.parametrize("command", ["check", "diff", "status", "migrate", "audit"])
def test_each_command_ends_by_naming_the_next(cli, opened, command):
    cli("build")
    _, out, err = cli(
        command, *(("--env", "prod") if command in ("status", "migrate", "audit") else ())
    )
    last = (err if command == "check" else out).splitlines()[-1]
    (following,) = re.fullmatch(r"Next.*`singletable (.*?)`.*", last).groups()
    words = shlex.split(following)
    assert cli(*words, *(("--env", "prod") if command == "diff" else ())).code == 0
