"""Designs as data, every class of change to one, and the code that a step's limits describe."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field, computed_field, create_model

from singletable import ByHash, Count, Index, Key, Sharding, Stored, Sum, Table
from singletable import each as each_of
from singletable.forms import Compressed, Encrypted, EpochMillis

START = datetime(2030, 1, 1, tzinfo=UTC)
SOON, FAR = START + timedelta(hours=1), START + timedelta(days=365)
REQUIRED, COMPUTED = object(), object()
PLACES = [{"city": "a"}, {"city": "b"}]
ZIPPED = [place | {"zip": zip} for zip in "12" for place in PLACES]
PRICES = [Decimal(12), Decimal("12.5"), Decimal(1200)]
NAMES = [f"{first} {last}" for first in "ab" for last in "xy"]
FORMS = {None: None, "packed": Compressed(), "millis": EpochMillis(), "secret": Encrypted()}
# Each type with all the values that are written to it. A "mail" is a new one each time.
TYPES = {
    "text": (str, ["a", "b", "long"]),
    "short": (Annotated[str, Field(max_length=1)], ["a", "b"]),
    "two": (Literal["a", "b"], ["a", "b"]),
    "three": (Literal["a", "b", "c"], ["a", "b", "c"]),
    "int": (int, [1, 2, 3]),
    "decimal": (Decimal, [1, 2, 3, Decimal("1.5")]),
    "time": (datetime, [FAR, SOON]),
    "tags": (list[str], [["a"], ["a", "b"], ["b"]]),
    "mail": (str, []),
    "dollars": (Decimal, PRICES),
    "cents": (int, PRICES),
    "whole": (str, NAMES),
    "parts": (str, NAMES),
    "place": (create_model("Place", city=str), PLACES),
    "zipped": (create_model("Place", city=str, zip=str), ZIPPED),
    "lenient": (create_model("Place", city=str, zip=(str | None, None)), ZIPPED),
}


class F(NamedTuple):
    """How a design declares one of the truth's values."""

    type: str
    default: Any = REQUIRED
    nullable: bool = False
    stored: str | None = None
    called: str | None = None  # its name in the class, if not its name here
    form: str | None = None
    fills: bool = False  # the model has a fill that gives `converted` values
    was: "F | None" = None  # the model has a fill from this declaration
    back: bool = True

    def fields(self, name, value=None):
        """The class's fields that hold the value, with what each holds."""
        if self.type == "parts":
            return dict(zip(("first", "last"), (value or "? ?").split(), strict=True))
        return {self.called or name: int(value * 100) if value and self.type == "cents" else value}

    def attributes(self, name, value=None):
        return {self.stored or each: part for each, part in self.fields(name, value).items()}

    def value_in(self, parts):
        """From the values of its fields or attributes."""
        if self.type == "parts":
            return " ".join(parts)
        (value,) = parts
        return Decimal(value) / 100 if self.type == "cents" else value

    @property
    def without_fill(self):
        return self._replace(fills=False, was=None, back=True)

    def takes(self, value):
        if value is None:
            return self.nullable
        return self.type == "mail" or value in TYPES[self.type][1]


class WithInitial(BaseModel):
    @computed_field
    @property
    def initial(self) -> str:
        return self.team[0]


def optional(type):
    return F(type, None, True)


BY_TEAM = ("TEAM#{team}", "{rank}#{id}")
FIELDS = {
    "team": F("short"),
    "rank": F("int"),
    "level": F("int"),
    "tier": F("two"),
    "title": F("text"),
    "body": F("text", ""),
    "nick": optional("short"),
    "mail": F("mail"),
    "until": F("time"),
    "home": F("place"),
    "price": F("dollars"),
    "full": F("whole"),
    "tags": F("tags"),
}


@dataclass(frozen=True)
class Spec:
    fields: dict = field(default_factory=FIELDS.copy)
    primary: str = "USER#{id}"
    keys: dict = field(default_factory=lambda: {"gsi1": BY_TEAM})
    # Each has its field, and its index or, for the members of "tags", its range.
    patterns: dict = field(default_factory=lambda: {"by_team": ("team", "gsi1")})
    indexes: tuple = ("gsi1", "gsi2", "gsi3", "gsi4")
    included: bool = False  # gsi1 names its attributes, and does not project all
    unique: dict = field(default_factory=dict)
    version: str | None = None
    ttl: str | None = None
    name: str = "user"
    notes: bool = False  # whether there is a second entity
    teams: frozenset | None = None  # what a user's relation to its Team keeps, if there are teams
    table: dict = field(default_factory=lambda: {"ttl_attribute": "ttl"})

    def but(self, **changes):
        """Dicts are merged, and None takes a member out."""
        for name, value in changes.items():
            if isinstance(value, dict):
                merged = getattr(self, name) | value
                changes[name] = {key: each for key, each in merged.items() if each is not None}
        return replace(self, **changes)

    @property
    def has_fills(self):
        return any(each != each.without_fill for each in self.fields.values())

    @property
    def without_fills(self):
        return self.but(fields={name: each.without_fill for name, each in self.fields.items()})

    @property
    def is_encrypted(self):
        declared = (f for each in self.fields.values() for f in (each, each.was) if f)
        return any(each.form == "secret" for each in declared)

    def build(self):
        """The table, and its classes User, Note and Team."""
        table = Table("users", indexes=list(map(self._index, self.indexes)), **self.table)
        declared = {
            field: _declared(name, each)
            for name, each in self.fields.items()
            for field in each.fields(name)
        }
        declared |= {self.version: (int, 0)} if self.version else {}
        declared |= {"team_name": (str | None, None)} if self.teams is not None else {}
        base = WithInitial if any("{initial}" in key[0] for key in self.keys.values()) else None
        user = create_model("User", __base__=base, id=str, **declared)
        keys = [Key(*templates, index=index) for index, templates in self.keys.items()]
        options = {name: getattr(self, name) for name in ("name", "unique", "version", "ttl")}
        table.entity(Key(self.primary, "USER"), *keys, **options)(user)
        for name, each in self.fields.items():
            _declare_fill(table, user, name, each)
        for name, (by, index) in self.patterns.items():
            if by == "tags":
                table.pattern(name, user, by=[each_of(by)], range=index)
            else:
                table.pattern(name, user, by=[by], index=index)
        note = create_model("Note", id=str, text=str)
        if self.notes:
            table.entity(Key("NOTE#{id}", "NOTE"))(note)
        return table, user, note, None if self.teams is None else self._team(table, user)

    def _team(self, table, user):
        team = create_model("Team", team=str, name=str, members=(int, 0), ranks=(int, 0))
        table.entity(Key("TEAM#{team}", "TEAM"))(team)
        totals = {"members": Count(), "ranks": Sum("rank")}
        if "link" in self.teams:
            totals = {name: total for name, total in totals.items() if name in self.teams}
            copies = {"team_name": "name"} if "copy" in self.teams else {}
            table.relation("team", user, team, totals=totals, copies=copies)
        return team

    def _index(self, name):
        if name == "gsi1" and self.included:
            return Index(name, projection=["id", "entity_type", "ttl", "v", "team_name", *FIELDS])
        return Index(name, local=name == "lsi")


def converted(declared, value):
    """What the user's fill gives a field that has no valid value."""
    if declared.type == "zipped":
        return {"zip": "1"} | value
    return None if declared.nullable and declared.fills else TYPES[declared.type][1][0]


def _is_same_value(spec):
    return spec.was and spec.back and spec.was.type == spec.type


def _declared(name, spec, *, is_former=False):
    annotation = TYPES[spec.type][0]
    annotation = annotation | None if spec.nullable else annotation
    marker = Stored(None if is_former else spec.stored, FORMS[spec.form])
    if _is_same_value(spec):
        marker = marker._replace(was=Stored(spec.was.stored or name, FORMS[spec.was.form]))
    annotation = annotation if marker == Stored() else Annotated[annotation, marker]
    if spec.default is COMPUTED:
        return annotation, Field(default_factory=lambda: "a")
    return annotation, ... if spec.default is REQUIRED else spec.default


def _declare_fill(table, user, name, spec):
    fields, was = list(spec.fields(name)), spec.was
    if spec.fills:
        table.fill(user, *fields)(lambda old: converted(spec, old.get(name)))
    elif was and not _is_same_value(spec):
        formers = dict.fromkeys(was.attributes(name), _declared(name, was, is_former=True))

        def back(new):
            return was.attributes(name, spec.value_in([getattr(new, each) for each in fields]))

        @table.fill(user, *fields, was=formers, back=back if spec.back else None)
        def read(old):
            values = spec.fields(name, was.value_in([old[each] for each in formers])).values()
            return tuple(values) if fields[1:] else next(iter(values))


class Change(NamedTuple):
    """Two changes go together unless they are `about` one thing."""

    about: str
    before: dict
    after: dict


def of_field(name, before, after, **more):
    return Change(name, {"fields": {name: before}}, {"fields": {name: after}, **more})


def restored(name, before=None, **changes):
    """The same value under a new stored name, with a fill from the former one."""
    before = before or FIELDS[name]
    stored = None if "parts" in (before.type, changes.get("type")) else f"{name}2"
    return of_field(name, before, before._replace(**{"stored": stored, "was": before} | changes))


def both_ways(there, back, change):
    return {there: change, back: Change(change.about, change.after, _undone(change))}


def _undone(change):
    base = Spec().but(**change.before)
    return {
        name: {key: getattr(base, name).get(key) for key in value}
        if isinstance(value, dict)
        else getattr(base, name)
        for name, value in change.after.items()
    }


def keyed(about, index, templates, **more):
    patterns = {f"by_{about}": (about, index)}
    return Change(about, {}, {"keys": {index: templates}, "patterns": patterns, **more})


MAIL = {"unique": {"mail": "{mail}"}}
TAGGED = {"patterns": {"by_tag": ("tags", None)}}
ALL_INDEXES = Spec().indexes
RELATED = frozenset({"link", "members", "ranks", "copy"})


def of_relation(*kept):
    """From a relation that lacks these. Neither side of one may expire."""
    return Change("teams until ends", {"teams": RELATED - {*kept}}, {"teams": RELATED})


CHANGES = {
    **both_ways("field added", "field removed", of_field("mood", None, F("text", "b"))),
    **both_ways("required added", "required removed", of_field("size", None, F("int"))),
    **both_ways("member added", "member removed", of_field("tier", F("two"), F("three"))),
    **both_ways("widened", "narrowed", of_field("level", F("int"), F("decimal"))),
    **both_ways("tightened", "loosened", of_field("title", F("text"), F("short"))),
    **both_ways("made optional", "made required", of_field("title", F("text"), optional("text"))),
    **both_ways("nested added", "nested removed", of_field("home", F("place"), F("zipped"))),
    "default for None": of_field("mood", optional("text"), F("text", "b", True, fills=True)),
    "required filled": of_field("size", None, F("int", fills=True)),
    "default filled": of_field("mood", None, F("text", "b", fills=True)),
    "nested filled": of_field("home", F("place"), F("zipped", fills=True)),
    "narrowed filled": of_field("level", F("decimal"), F("int", fills=True)),
    "tightened filled": of_field("title", F("text"), F("short", fills=True)),
    "cents": restored("price", type="cents"),
    "cents with a default": restored("price", F("dollars", Decimal(0)), type="cents", default=0),
    "cents without back": restored("price", type="cents", back=False),
    "name split": restored("full", type="parts"),
    "names joined": restored("full", F("parts"), type="whole"),
    "compressed": restored("title", form="packed"),
    "decompressed": restored("title", F("text", form="packed"), form=None),
    "form added": restored("until", form="millis"),
    "form removed": restored("until", F("time", form="millis"), form=None),
    "encrypted": restored("title", form="secret"),
    "optional encrypted": restored("nick", form="secret"),
    "model encrypted": restored("home", form="secret"),
    "decrypted": restored("title", F("text", form="secret"), form=None),
    "stored name": restored("body"),
    "key field restored": restored("rank")._replace(about="rank gsi1 tag"),
    "unique field restored": restored("mail"),
    "cents by a function": of_field("price", F("dollars"), F("cents", stored="price2")),
    "default added": of_field("title", F("text"), F("text", "b")),
    "computed added": of_field("mood", None, F("text", COMPUTED)),
    "renamed in code": of_field("body", F("text", ""), F("text", "", stored="body", called="b")),
    "split": Change("body notes", {}, {"fields": {"body": None}, "notes": True}),
    **both_ways("entity added", "entity removed", Change("notes", {}, {"notes": True})),
    "entity renamed": Change("name", {}, {"name": "member"}),
    "type attribute": Change("name gsi1", {}, {"table": {"type_attribute": "kind"}}),
    **both_ways("key added", "key removed", keyed("tier", "gsi2", ("T#{tier}", "{level}#{id}"))),
    **both_ways(
        "sparse key added", "sparse key removed", keyed("nick", "gsi3", ("N#{nick}", "{id}"))
    ),
    "new field in a key": keyed(
        "tag", "gsi4", ("{tag}", "{rank}#{id}"), fields={"tag": optional("short")}
    ),
    **both_ways(
        "each added", "each removed", Change("tags", {"patterns": {"by_tag": None}}, TAGGED)
    ),
    "each changed": Change("tags rank", TAGGED, {"patterns": {"by_tag": ("tags", "rank")}}),
    **both_ways(
        "computed key added",
        "computed key removed",
        keyed("initial", "gsi3", ("I#{initial}", "{id}"))._replace(about="initial nick title home"),
    ),
    "key changed": Change("gsi1", {}, {"keys": {"gsi1": ("T#{team}", "{id}")}}),
    "key moved": Change(
        "gsi1 tag",
        {},
        {"keys": {"gsi1": None, "gsi4": BY_TEAM}, "patterns": {"by_team": ("team", "gsi4")}},
    ),
    **both_ways("unique added", "unique removed", Change("mail", {"unique": {"mail": None}}, MAIL)),
    "unique changed": Change("mail", MAIL, {"unique": {"mail": "{mail:lower}"}}),
    "new unique field": of_field("handle", None, optional("mail"), unique={"handle": "{handle}"}),
    **both_ways(
        "version added", "version removed", Change("v", {"version": None}, {"version": "v"})
    ),
    **both_ways("ttl added", "ttl removed", Change("until", {"ttl": None}, {"ttl": "until"})),
    "ttl turned on": Change(
        "until",
        {"ttl": None, "table": {"ttl_attribute": None}},
        {"ttl": "until", "table": {"ttl_attribute": "ttl"}},
    ),
    "new ttl field": Change(
        "until ends", {"ttl": None}, {"fields": {"ends": optional("time")}, "ttl": "ends"}
    ),
    "primary key": Change("id", {}, {"primary": "U#{id}"}),
    **both_ways(
        "index added", "index removed", Change("indexes", {}, {"indexes": (*ALL_INDEXES, "gsi5")})
    ),
    "index rebuilt": Change(
        "gsi1 mood size body tag handle until name price full title nick home mail",
        {"included": True},
        {"included": False},
    ),
    "local index": Change("indexes notes stream", {}, {"indexes": (*ALL_INDEXES, "lsi")}),
    **both_ways("relation added", "relation removed", of_relation(*RELATED)),
    **both_ways("total added", "total removed", of_relation("ranks")),
    **both_ways("copy added", "copy removed", of_relation("copy")),
    "stream": Change("stream", {}, {"table": {"stream": "NEW_IMAGE"}}),
}
# The gsi2 key holds two fields that other changes are about.
for name in ("key added", "key removed"):
    CHANGES[name] = CHANGES[name]._replace(about="tier level")


SHARD_TABLES = ["users0", "users1"]
SHARDING = Sharding(ByHash("id", 4), SHARD_TABLES)
FEATURES = {
    "version": (0.4, {"version": "v"}),
    "expiry": (0.4, {"ttl": "until"}),
    "unique": (0.4, MAIL),
    "encryption": (0.2, {"fields": {"pin": F("text", form="secret")}}),
    "shared": (0.2, {"table": {"shared": True}}),
    "sharded": (0.2, {"table": {"sharding": SHARDING}}),
    "relation": (0.6, {"teams": RELATED}),
    "each": (0.3, TAGGED),
}
# What a feature cannot stand beside, by a word that the change is `about` or by its name.
APART = {
    "encryption": {"index rebuilt", "initial"},
    # A unique value would have to hold the shard key, and a copy of a table is not simulated.
    "sharded": {"mail", "handle", "local index", "teams"},
    # The other program's items could not be told from those of the former type.
    "shared": {"name", "local index", "teams", "tags"},
    "expiry": {"teams"},
    "each": {"shared"},
    "relation": {"until", "ends", "teams", "expiry", "shared", "sharded"},
}


def draw(rng, names):
    """A design, and the design after each of the changes."""
    words = {*names, *(word for name in names for word in CHANGES[name].about.split())}
    drawn = []
    for name, (odds, _) in FEATURES.items():
        if rng.random() < odds and words.union(drawn).isdisjoint(APART.get(name, ())):
            drawn.append(name)
    spec = Spec()
    for name in drawn:
        if name not in ("unique", "shared") or "sharded" not in drawn:
            spec = spec.but(**FEATURES[name][1])
    for name in names:
        spec = spec.but(**CHANGES[name].before)
    specs = [spec]
    for name in names:
        specs.append(specs[-1].but(**CHANGES[name].after))
    return specs


def go_together(first, second):
    return set(CHANGES[first].about.split()).isdisjoint(CHANGES[second].about.split())


def limited(old, new, limits):
    """The design of a deploy with these limits, as a user would write it from the step's words."""
    spec = new
    for kind, _, name, subject, _ in limits:
        if kind in ("optional", "kept-field"):
            declared = (new if kind == "optional" else old).fields[name]
            nested = subject.count(".") > 1
            spec = spec.but(fields={name: F("lenient") if nested else optional(declared.type)})
        elif kind == "former-field":
            spec = spec.but(fields={name: old.fields[name]})
        elif kind == "kept-version":
            spec = spec.but(version=old.version)
        elif kind == "kept-key":
            used = {n: f for n, f in old.fields.items() if f"{{{n}}}" in "".join(old.keys[name])}
            spec = spec.but(keys={name: old.keys[name]}, fields=used | spec.fields)
        elif kind == "former-pattern":
            spec = spec.but(patterns={name: old.patterns[name]})
    return spec
