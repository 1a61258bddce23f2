"""Patterns with when, each, head and optional, on declared keys, one of them computed."""

from datetime import datetime
from enum import Enum

from pydantic import BaseModel, computed_field

from singletable import Key, Table, each

table = Table("desk", indexes=["gsi1", "gsi2", "gsi3", "gsi4"], ttl_attribute="ttl")


class Status(Enum):
    OPEN = "open"
    DONE = "done"


@table.entity(Key("ORG#{org}", "~ORG"), unique={"domain": "{domain:lower}"})
class Org(BaseModel):
    org: str
    domain: str | None = None


@table.entity(
    Key("ORG#{org}", "TICKET#{number}"),
    Key("ORG#{org}", "{number}", index="gsi1", when={"status": "open"}),
    Key("ORG#{org}#{status}", "{number}", index="gsi2"),
    Key("ORG#{org}#{assignee}", "{number}", index="gsi3"),
    Key("SLUG#{slug}", "{org}#{number}", index="gsi4"),
    ttl="expires",
)
class Ticket(BaseModel):
    org: str
    number: int
    title: str = "A title"
    status: Status = Status.OPEN
    assignee: str | None = None
    tags: set[str] = set()
    watchers: list[int] = []
    expires: datetime | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def slug(self) -> str:
        return self.title.lower().replace(" ", "-")


table.pattern("open", Ticket, by=["org"], range="number", when={"status": "open"}, index="gsi1")
table.pattern("done", Ticket, by=["org"], range="number", when={"status": "done"})
table.pattern("tagged", Ticket, by=["org", each("tags")], range="number")
table.pattern("watched", Ticket, by=[each("watchers")], when={"status": "open"})
table.pattern("latest", Org | Ticket, by=["org"], range="number", head=Org)
table.pattern("tickets", Ticket, by=["org"], range="number", optional=["assignee", "status"])
table.pattern("by_slug", Ticket, by=["slug"])
table.pattern("by_domain", Org, by=["domain"], one=True)
