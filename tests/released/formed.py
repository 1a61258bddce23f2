"""A model with each way of storing that the second release added, and an item of it."""

from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel

from singletable import Key, Stored, Table, Unique, forms

AT = datetime(2026, 3, 1, 9, 30, tzinfo=UTC)
CENTS = forms.Form("cents", encode=lambda d: int(d * 100), decode=lambda n: Decimal(n) / 100)
table = Table("formed", indexes=["gsi1", "gsi2"])


class Home(BaseModel):
    city: str


@table.entity(
    Key("ORG#{org:upper}#{team}", "AT#{millis}"),
    Key("CITY#{home.city}", "DUE#{due:optional}", index="gsi1"),
    Key("{code:raw3}", "{iso_millis:raw}", index="gsi2"),
    unique={
        "email": Unique("{email}", key=Key("EMAIL#{email}", "EMAIL")),
        "code": Unique("{code}", key=Key("CODE#{code}", "CODE"), attributes={"is": "unique"}),
        "org": Unique("{org}", when={"active": True}),
    },
    created="made",
)
class Member(BaseModel):
    org: str = "acme"
    team: Annotated[str, Stored(key_only=True)] = "red #1"
    email: str = "ada@example.com"
    code: str = "a#b"
    active: bool = True
    home: Home = Home(city="Cairns")
    due: date | None = None
    made: datetime | None = AT
    seconds: Annotated[datetime, Stored(form=forms.EpochSeconds())]
    millis: Annotated[datetime, Stored(form=forms.EpochMillis())]
    iso_millis: Annotated[datetime, Stored(form=forms.IsoMillis())]
    iso: Annotated[datetime, Stored(form=forms.IsoText())]
    day: Annotated[date, Stored(form=forms.TimeText("%d/%m/%Y"))]
    price: Annotated[Decimal, Stored(form=CENTS)]
    scores: Annotated[dict[str, int], Stored(form=forms.JsonText())]
    story: Annotated[str, Stored(form=forms.Compressed())]
    ssn: Annotated[str, Stored(form=forms.Encrypted())]
    retreat: Annotated[Home, Stored(form=forms.Encrypted())]


MEMBER = Member(
    **dict.fromkeys(["seconds", "millis", "iso_millis", "iso"], AT),
    day=AT.date(),
    price=Decimal("12.5"),
    scores={"a": 1},
    story="long ago",
    ssn="123",
    retreat=Home(city="Bodø"),
)
