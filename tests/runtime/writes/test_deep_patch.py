"""A patch changes what the request gave, at any depth, and nothing else."""

from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from singletable import InvalidItem, Key, Stored, Table, attr
from singletable.forms import JsonText


class Quiet(BaseModel):
    start: int = Field(default=22, le=23)
    end: int = 7


class Alerts(BaseModel):
    theme: str = "light"
    email: bool = True
    quiet: Quiet | None = None


class Card(BaseModel):
    kind: Literal["card"] = "card"
    last4: str = ""
    name: str = ""


class Bank(BaseModel):
    kind: Literal["bank"] = "bank"
    iban: str = ""


table = Table("settings")


@table.entity(Key("U#{id}", "SETTINGS"))
class Settings(BaseModel):
    id: str = "u"
    alerts: Alerts = Alerts()
    packed: Annotated[Alerts, Stored(form=JsonText())] = Alerts()
    devices: dict[str, Alerts] = {}
    history: list[Alerts] = []
    payment: Card | Bank | None = Field(default=None, discriminator="kind")
    visits: int = 0


class Request(BaseModel):
    alerts: Alerts | None = None
    packed: Alerts | None = None
    devices: dict[str, Alerts] | None = None
    history: list[Alerts] | None = None
    payment: Card | Bank | None = None


OWN = Alerts(email=False, quiet=Quiet(start=20, end=9))
DARK = Alerts(theme="dark", email=False, quiet=Quiet(start=20, end=9))
STORED = Settings(
    alerts=OWN, packed=OWN, devices={"a": OWN, "b": OWN}, history=[OWN], payment=Card(name="Ada")
)


@pytest.mark.parametrize("parse", [Request.model_validate, dict], ids=["model", "dict"])
@pytest.mark.parametrize(
    ("body", "changes"),
    [
        ({"alerts": {"theme": "dark"}}, {"alerts": DARK}),
        ({"packed": {"theme": "dark"}}, {"packed": DARK}),
        (
            {"alerts": {"quiet": {"end": 8}}},
            {"alerts": Alerts(email=False, quiet=Quiet(start=20, end=8))},
        ),
        ({"alerts": {"quiet": None}}, {"alerts": Alerts(email=False)}),
        ({"devices": {"a": {"theme": "dark"}, "c": {}}}, {"devices": {"a": DARK, "c": Alerts()}}),
        ({"history": [{"theme": "dark"}]}, {"history": [Alerts(theme="dark")]}),
        ({"payment": {"kind": "card", "last4": "1"}}, {"payment": Card(name="Ada", last4="1")}),
        ({"payment": {"kind": "bank", "iban": "x"}}, {"payment": Bank(iban="x")}),
    ],
)
def test_only_what_was_given_changes(dynamodb, parse, body, changes):
    settings = dynamodb.open(table)[Settings]
    settings.put(STORED)
    expected = STORED.model_copy(update=changes)
    assert settings.patch(parse(body), id="u") == settings.get(id="u") == expected


def test_a_model_inside_a_dict_is_a_whole_value(dynamodb):
    settings = dynamodb.open(table)[Settings]
    settings.put(STORED)
    assert settings.patch({"alerts": Alerts(theme="dark")}, id="u").alerts == Alerts(theme="dark")


def test_a_racing_change_of_another_member_stays(open_db, dynamodb, before):
    db, other = open_db(table), dynamodb.open(table)[Settings]
    other.put(Settings())
    before("TransactWriteItems", lambda: other.update(attr("alerts", "email").set(False), id="u"))
    with db.transaction() as tx:
        tx[Settings].patch({"alerts": {"theme": "dark"}}, id="u")
    assert other.get(id="u").alerts == Alerts(theme="dark", email=False)


def test_an_invalid_member_is_named_and_nothing_changes(dynamodb):
    settings = dynamodb.open(table)[Settings]
    settings.put(STORED)
    with pytest.raises(InvalidItem, match="alerts.quiet.start"):
        settings.patch({"alerts": {"quiet": {"start": 24}}}, id="u")
    assert settings.get(id="u") == STORED
