"""What `table.relation(...)` declares, and the totals that it takes."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from pydantic import BaseModel

from singletable.schema.arguments import Arguments, Location, caller_location, naming_mistakes

OnDelete = Literal["restrict", "cascade", "set_null"]


class Count:
    """A total that counts a parent's children: all, or those whose fields are as `when` says."""

    field: str | None = None

    @naming_mistakes
    def __init__(self, *, when: Mapping[str, object] | None = None) -> None:
        given = Arguments(f"{type(self).__name__}(...)", caller_location())
        self.when = given.mapping(when, object, 'when={"status": "open"}')


class Sum(Count):
    """A total that adds up a `field` of the children: of all, or of those that meet `when`."""

    @naming_mistakes
    def __init__(self, field: str, *, when: Mapping[str, object] | None = None) -> None:
        super().__init__(when=when)
        Arguments("Sum(...)", caller_location()).one(field, str, 'Sum("hours")')
        self.field = field


class RelationDeclaration(NamedTuple):
    """The arguments of one `table.relation(...)`."""

    name: str
    child: type[BaseModel]
    parent: type[BaseModel]
    via: Mapping[str, str]
    on_delete: OnDelete
    totals: Mapping[str, Count]
    copies: Mapping[str, str]
    enforced: bool
    location: Location
