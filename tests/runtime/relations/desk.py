"""A help desk, with a relation of each kind."""

from decimal import Decimal
from types import SimpleNamespace

from pydantic import BaseModel, Field

from singletable import Count, Key, Sum, Table

ORG = "ORG#{org_id}"


def desk(*, related=True, **options):
    """Its table and classes. Without relations, it is the design that came before."""
    table = Table("desk", indexes=["gsi1", "gsi2"], **options)

    @table.entity(Key(ORG, "ORG"), version="version")
    class Org(BaseModel):
        org_id: str
        name: str = "Acme"
        open_tickets: int = Field(0, ge=0, le=200)
        hours: Decimal = Decimal(0)
        version: int = 0

    @table.entity(Key(ORG, "MEMBER#{user_id}"))
    class Member(BaseModel):
        org_id: str
        user_id: str

    @table.entity(
        Key(ORG, "TICKET#{ticket_id}"),
        Key("ASSIGNEE#{org_id}#{assignee_id}", "{ticket_id}", index="gsi1"),
        Key("NAME#{org_name}#{org_id}", "{ticket_id}", index="gsi2"),
    )
    class Ticket(BaseModel):
        org_id: str
        ticket_id: str
        status: str = "open"
        hours: Decimal = Decimal(0)
        assignee_id: str | None = None
        org_name: str | None = None

    @table.entity(Key("TICKET#{org_id}#{ticket_id}", "COMMENT#{comment_id}"))
    class Comment(BaseModel):
        org_id: str
        ticket_id: str
        comment_id: str

    table.pattern("named", Ticket, by=["org_name", "org_id"])
    if related:
        totals = {"open_tickets": Count(when={"status": "open"}), "hours": Sum("hours")}
        table.relation("org", Member, Org, on_delete="cascade")
        table.relation(
            "org", Ticket, Org, on_delete="cascade", totals=totals, copies={"org_name": "name"}
        )
        table.relation("ticket", Comment, Ticket, on_delete="cascade")
        table.relation(
            "assignee", Ticket, Member, via={"assignee_id": "user_id"}, on_delete="set_null"
        )
    return SimpleNamespace(table=table, Org=Org, Member=Member, Ticket=Ticket, Comment=Comment)


def opened(dynamodb, design=None, **options):
    """A repository for each entity, beside the classes."""
    design = design or desk()
    db = dynamodb.open(design.table, **options)
    names = {"orgs": "Org", "members": "Member", "tickets": "Ticket", "comments": "Comment"}
    repositories = {name: db[getattr(design, model)] for name, model in names.items()}
    return SimpleNamespace(db=db, **vars(design), **repositories)


def stocked(dynamodb, design=None, tickets=2, **options):
    """With the org "o", its member "m", and tickets of 1.5 hours that have a comment each."""
    d = opened(dynamodb, design, **options)
    d.orgs.create(d.Org(org_id="o"))
    d.members.create(d.Member(org_id="o", user_id="m"))
    ids = [{"org_id": "o", "ticket_id": f"t{number}"} for number in range(tickets)]
    d.tickets.put_many(d.Ticket(**each, hours=Decimal("1.5"), assignee_id="m") for each in ids)
    d.comments.put_many(d.Comment(**each, comment_id="c") for each in ids)
    dynamodb.requests.clear()
    return d


def totals(d, org_id="o"):
    org = d.orgs.get(org_id=org_id)
    return org.open_tickets, org.hours
