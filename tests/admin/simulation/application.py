"""The code that runs during a rollout, and the truth that its reads must agree with.

The truth is a dict of rows. While a migration is under way a row has several readings.
"""

from collections import Counter
from contextlib import suppress
from datetime import timedelta
from itertools import count

from pydantic import BaseModel

from singletable import CurlClient, Database, InvalidRequest, RetryPolicy, VersionConflict, attr
from tests.admin.simulation.designs import COMPUTED, REQUIRED, SOON, START, TYPES, converted
from tests.runtime.machine.cipher import Keyring

IDS = 4
CLIENT = CurlClient("us-east-1")  # it takes less CPU than boto3
seen = Counter()


def plain(value):
    """As the truth holds it."""
    return value.model_dump(exclude_none=True) if isinstance(value, BaseModel) else value


def with_values(row, spec, names):
    """The row, once fills have given these fields the values that they lack."""
    row = dict(row)
    for name in names:
        declared = spec.fields[name]
        if name not in row or not (row[name] == "" or declared.takes(row[name])):
            row[name] = converted(declared, row.get(name))
    return row


class Code:
    """One deployed version of the application: the real runtime, on that version's model."""

    def __init__(self, world, spec, limits=(), old=None, new=None):
        self.world, self.spec, self.old, self.new = world, spec, old, new
        self.table, self.User, self.Note, self.Team = spec.build()
        self.limits = {(limit.kind, limit.name) for limit in limits}
        world.has_keyring |= spec.is_encrypted and not world.running
        self.table_name = world.table_name
        self.start(has_keyring=spec.is_encrypted or world.has_keyring)

    def start(self, *, has_keyring):
        options = {"retry": RetryPolicy(base_delay=0), "concurrency": 1, "clock": self.world.clock}
        options["keyring"] = Keyring() if has_keyring else None
        self.has_keyring = has_keyring
        self.db = Database(self.table, CLIENT, self.table_name, **options)
        self.users = self.db[self.User]

    def may_write(self, name, value):
        kinds = {kind for kind, each in self.limits if each == name}
        if "unset" in kinds:
            return value is None
        if value is None and kinds & {"set", "optional", "kept-field", "former-field"}:
            return False
        others = [self.old] * ("former-values" in kinds) + [self.new] * ("former-field" in kinds)
        return value == "" or all(each.fields[name].takes(value) for each in (self.spec, *others))

    @property
    def counts_on_version(self):
        return self.spec.version and all("version" not in kind for kind, _ in self.limits)

    @property
    def may_rename_teams(self):
        return self.Team and ("uncounted", "relation") not in self.limits

    def filled(self, row):
        """As this code reads it, and as any write of its own leaves it."""
        return with_values(
            row, self.spec, [n for n, each in self.spec.fields.items() if each.fills]
        )

    def fields(self, row):
        parts = (self.spec.fields[name].fields(name, value) for name, value in row.items())
        return {field: value for each in parts for field, value in each.items()}

    def row_of(self, model):
        return {
            name: declared.value_in([plain(getattr(model, each)) for each in declared.fields(name)])
            for name, declared in self.spec.fields.items()
        }

    def shows(self, model, row):
        row = self.filled(row)
        for name, value in self.row_of(model).items():
            declared = self.spec.fields[name]
            wanted = row.get(name, "a" if declared.default is COMPUTED else declared.default)
            if value != ({"city": wanted["city"]} if declared.type == "place" else wanted):
                return False
        return True


class Application:
    """Each of the `running` codes reads and writes what its limits and the pauses allow."""

    def __init__(self, dynamodb, rng, about):
        self.dynamodb, self.rng, self.now = dynamodb, rng, START
        self.table_name, self.has_keyring, self.may_expire = None, False, False
        self.about = about  # the fields that writes favour
        self.running, self.halts, self.mails = [], set(), count()
        self.rows, self.notes, self.expired, self.moved = {}, {}, set(), set()

    def clock(self):
        return self.now.timestamp()

    @property
    def ids(self):
        return [f"u{n}" for n in range(IDS + len(self.expired)) if f"u{n}" not in self.expired]

    def value(self, code, name, *, clears=True):
        declared = code.spec.fields[name]
        values = [f"M{next(self.mails)}"] if declared.type == "mail" else TYPES[declared.type][1]
        values = [each for each in values if each != SOON or self.now == START]
        halted = any(halt.what == "clearing" and halt.name == name for halt in self.halts)
        values += [None] * (clears or not halted)
        return self.rng.choice([each for each in values if code.may_write(name, each)])

    def model(self, code, id, row, read=None):
        version = {"v": read.v} if read and code.spec.version else {}
        return code.User(id=id, **code.fields(row), **version)

    def create(self, code, id, *, upserts=False):
        row = {name: self.value(code, name) for name in code.spec.fields}
        if upserts:
            code.users.upsert(*self.settings(code, row), id=id)
        else:
            code.users.create(self.model(code, id, row))
        self.rows[id] = [row]
        self.moved.discard(id)

    def settings(self, code, changes):
        return [attr(field).set(value) for field, value in code.fields(changes).items()]

    def get(self, code, id):
        model = code.users.get(id=id)
        assert (model is None) == (id not in self.rows), f"{id} reads as {model}"
        assert not model or any(code.shows(model, row) for row in self.rows[id]), (
            f"{model!r} is none of {self.rows[id]}"
        )
        return model

    def changes(self, code):
        favoured = [name for name in self.about if name in code.spec.fields]
        names = self.rng.choice([favoured or ["rank"], list(code.spec.fields), ["rank"]])
        name = self.rng.choice(names)
        return {name: self.value(code, name, clears=False)}

    def wrote(self, code, id, changes):
        self.rows[id] = [code.filled(row | changes) for row in self.rows[id]]

    def update(self, code, id):
        changes = self.changes(code)
        settings = self.settings(code, changes)
        if len(settings) > 1:
            # One part alone, so that the other must come from the fill.
            at, parts = self.rng.randrange(2), self.rows[id][0]["full"].split()
            parts[at] = changes["full"].split()[at]
            settings, changes = [settings[at]], {"full": " ".join(parts)}
        self.rng.choice([code.users.update, code.users.upsert])(*settings, id=id)
        self.wrote(code, id, changes)

    def within_limits(self, code, row):
        """What a write of the whole item must change."""
        names = (name for name, value in row.items() if not code.may_write(name, value))
        return {name: self.value(code, name, clears=False) for name in names}

    def rewrite(self, code, id, operation):
        read = self.get(code, id)
        row = code.row_of(read)
        row |= self.within_limits(code, row) | self.changes(code)
        getattr(code.users, operation)(self.model(code, id, row, read))
        if operation == "put":
            self.rows[id] = [row]
            return
        # A save keeps the members of a nested value that it does not know, unless it changes it.
        if code.spec.fields["home"].type == "place" and row["home"] == plain(read.home):
            del row["home"]
        self.wrote(code, id, row)

    def move(self, code, id):
        free = [each for each in self.ids if each not in self.rows]
        # Notes go by their users' ids.
        if not free or "notes" in self.about or any(h.what == "moves" for h in self.halts):
            return
        read, to = self.get(code, id), self.rng.choice(free)
        changes = self.within_limits(code, row := code.row_of(read))
        try:
            code.users.move(read, id=to, **code.fields(changes))
        except InvalidRequest as error:
            assert "shard" in str(error), error
            return
        # It stores each field that its model has, so a default too.
        self.rows[to] = [
            {n: v for n, v in row.items() if n not in old} | old for old in self.rows[id]
        ]
        del self.rows[id]
        self.wrote(code, to, changes)
        self.moved.add(to)
        seen["moves"] += 1

    def race(self, code, id):
        stale = self.get(code, id)
        self.update(self.rng.choice(self.running), id)
        with suppress(VersionConflict):
            code.users.save(stale)
            raise AssertionError(f"a stale save of {id} undid an update")

    def query(self, code, name):
        by = code.spec.patterns[name][0]
        source = "team" if by == "initial" else by
        for value in "ab" if by == "tags" else TYPES[code.spec.fields[source].type][1]:
            found = [m for m in code.db.query(name, **{by: value}) if m.id not in self.expired]
            matches = {
                id: [value in row[by] if by == "tags" else row.get(source) == value for row in rows]
                for id, rows in self.rows.items()
            }
            self.check_found(code, found, matches, f"{name} for {value}")

    def filter(self, code):
        """A condition sees what a read does."""
        names = [n for n in self.about if (f := code.spec.fields.get(n)) and (f.fills or f.was)]
        names = [n for n in names if not code.spec.fields[n].form and n not in ("home", "mail")]
        if names and code.spec.fields[names[0]].type != "parts":
            value = self.rng.choice(TYPES[code.spec.fields[name := names[0]].type][1])
            ((field, stored),) = code.fields({name: value}).items()
            found = code.users.scan(where=attr(field) == stored)
            matches = {
                id: [code.filled(row).get(name) == value for row in rows]
                for id, rows in self.rows.items()
            }
            found = [model for model in found if model.id not in self.expired]
            self.check_found(code, found, matches, f"a filter on {name}")

    def check_found(self, code, found, matches, subject):
        ids = {model.id for model in found}
        assert {id for id in matches if all(matches[id])} <= ids, f"{subject} misses an item"
        for model in found:
            assert any(matches.get(model.id, ())), f"{subject} gives {model!r}"
            assert any(code.shows(model, row) for row in self.rows[model.id]), repr(model)

    def act(self):
        rng, halted = self.rng, {(h.what, h.name) for h in self.halts if h.entity == "User"}
        if ("use", "") in halted:
            return
        code, id = rng.choice(self.running), rng.choice(self.ids)
        action = rng.choice(
            ["update"] * 4 + ["query", "filter", "get", "save", "put", "delete", "race", "move"]
        )
        patterns = [name for name in code.spec.patterns if ("pattern", name) not in halted]
        patterns = [name for name in patterns if ("unused-pattern", name) not in code.limits]
        if action == "query" and patterns:
            self.query(code, rng.choice(patterns))
        elif action == "get" and code.may_rename_teams and not self.halts and rng.random() < 0.5:
            code.db[code.Team].update(
                attr("name").set(f"T{next(self.mails)}"), team=rng.choice("ab")
            )
            # Giving a user the new name is a write of this code's, which may store its fills.
            for rows in self.rows.values():
                rows += [each for each in map(code.filled, rows) if each not in rows]
        elif action == "filter":
            self.filter(code)
        elif action in ("get", "query") or ("writes", "") in halted:
            self.get(code, id)
        elif id not in self.rows:
            self.create(code, id, upserts=action == "update")
        elif action in ("save", "put"):
            self.rewrite(code, id, action)
        elif action == "delete":
            code.users.delete(id=id)
            del self.rows[id]
        elif action == "move":
            self.move(code, id)
        elif action == "race" and code.counts_on_version:
            self.race(code, id)
        else:
            self.update(code, id)
        seen["operations"] += 1

    def work(self, operations):
        for _ in range(operations):
            self.act()

    def age(self):
        """What was due is left out from here on, since it may be there or not."""
        self.now = START + timedelta(hours=2)
        for id, rows in list(self.rows.items()) if self.may_expire else ():
            if any(SOON in row.values() for row in rows):
                self.expired.add(id)
                del self.rows[id]
        # DynamoDB may take days to delete them.
        if self.rng.random() < 0.5:
            self.reap()

    def reap(self):
        client = self.dynamodb.client
        for name in client.list_tables()["TableNames"]:
            state = client.describe_time_to_live(TableName=name)["TimeToLiveDescription"]
            for item in self.dynamodb.items(name) if state["TimeToLiveStatus"] == "ENABLED" else ():
                if "ttl" in item and int(item["ttl"]["N"]) < self.clock():
                    client.delete_item(TableName=name, Key={n: item[n] for n in ("pk", "sk")})

    def migrated(self, row, new, dropped):
        """The row once `migrate` has run, with the functions that `diff` asks for."""
        names = [
            name
            for name, declared in new.fields.items()
            if declared.type != "place"
            and (name in row or declared.default is REQUIRED or declared.fills)
        ]
        return {n: value for n, value in with_values(row, new, names).items() if n not in dropped}
