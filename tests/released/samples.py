"""What each release stores, for today's code to read. Use only what the first release has."""

from datetime import UTC, date, datetime
from ipaddress import IPv4Address
from pathlib import Path
from uuid import UUID

from singletable import Key
from tests.admin.designs import users
from tests.formats.every_type import Box, Country, Node, Point, Thing
from tests.runtime.tracker import Address, Task, user

LATER = datetime(2100, 1, 1, tzinfo=UTC)
TASKS = [Task(task_id=name, tags={name}, address=Address(city=name)) for name in "#ab"]
USER = user(handle="h", expires_at=LATER)
COUNTRY = Country(code="au")
THINGS = [
    Thing(
        id=UUID(int=number),
        day=date(2026, 3, 1),
        at=LATER,
        name="Zoë #1",
        rank=-number,
        counts={"a": 1},
        anything={"list": [1, 2.5, None, b"\x00"]},
        token=UUID(int=7),
        address=IPv4Address("192.0.2.1"),
        path=Path("a/b"),
        tree=Node(children=[Node()]),
        boxes=(Box[int](content=1), Box[str | None](content=None)),
        point=Point(1.5),
        options={"colour": "red"},
        words=["a"],
        undeclared="kept",
    )
    for number in range(4)
]
# The revisions of one table, and the names of its users.
WITH_NICK = users(name=str, nick=(str, "n"))
PLAIN = users(name=str)
INDEXED = users(Key("NAME#{name}", "USER", index="gsi1"), name=str)
NAMES = "abcdefgh"
PAGED = {"write": True, "segments": 1, "page_size": 2}
