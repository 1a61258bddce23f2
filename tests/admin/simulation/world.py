"""An operator who carries out the steps that `diff` prints, while the application runs."""

import re
from contextlib import suppress

from singletable import InvalidRequest, UniqueViolation, UnknownItem
from singletable.admin.audit import audit
from singletable.admin.diff import built_history, diff
from singletable.admin.diff.changes import Halt
from singletable.admin.diff.steps import Step
from singletable.admin.dump import dump
from singletable.admin.load import load
from singletable.admin.migrate import drop, fill, migrate, transform
from singletable.admin.status import status
from singletable.compiler.compile import compile_table
from singletable.compiler.definition import definition_of
from singletable.formats.dynamodb_json import item_line
from singletable.formats.lock import render_history
from singletable.formats.rows import Reading
from singletable.sharding import Shards
from tests.admin.designs import Killed
from tests.admin.simulation.application import Application, Code, seen
from tests.admin.simulation.designs import FAR, SHARD_TABLES, SOON, START, converted, limited

FOREIGN = {name: {"S": "theirs"} for name in ("pk", "sk", "entity_type", "title")}


class World(Application):
    def __init__(self, dynamodb, folder, rng, spec, about):
        super().__init__(dynamodb, rng, about)
        self.folder, self.lock = folder, folder / "lock.json"
        self.overlap = 12  # operations while two codes run
        self.failures, self.streams = [], False
        self.tables = SHARD_TABLES if "sharding" in spec.table else ["users"]
        self.running = [code := Code(self, spec)]
        self.build(spec)
        code.db.create_table()
        for team in "ab" if code.Team else ():
            code.db[code.Team].create(code.Team(team=team, name=team))
        for number in range(3):
            self.create(code, f"u{number}")
            if spec.notes:
                self.notes[f"u{number}"] = "a"
                code.db[code.Note].create(code.Note(id=f"u{number}", text="a"))
        if "shared" in spec.table:
            dynamodb.client.put_item(TableName="users", Item=FOREIGN)
        elif rng.random() < 0.5:
            assert migrate(code.db, self.lock, write=True, final=True, segments=1).recorded == 1

    def build(self, spec, *, accepting=None, **options):
        """`accepting` is the code of the refusals that the operator answers with --accept."""
        table = spec.build()[0]
        if accepting:
            refused = (c for c in diff(table, self.lock).changes if c.kind == "refused")
            options["accept"] = [f"User.{c.field}" for c in refused if c.code == accepting]
        history = built_history(compile_table(table), self.lock, **options)
        self.lock.write_text(render_history(history), encoding="utf-8")
        if spec.ttl and not self.may_expire:
            self.may_expire = True
            # Time may have passed under an earlier design, to which it meant nothing.
            if self.now > START:
                self.age()

    def apply(self, code, name, *, removing):
        client, wanted = self.dynamodb.client, definition_of(code.db.context.design)
        table = client.describe_table(TableName=name)["Table"]
        live = {each["IndexName"]: each for each in table["GlobalSecondaryIndexes"]}
        attributes = wanted.parameters()["AttributeDefinitions"]
        for index in sorted({*live, *wanted.indexes} - {"lsi"}):
            declared, updates = wanted.indexes.get(index), []
            projection = index in live and live[index]["Projection"]["ProjectionType"]
            if projection and (projection != declared.projection if declared else removing):
                updates.append({"Delete": {"IndexName": index}})
            if declared and projection != declared.projection:
                updates.append({"Create": declared.parameters()})
            for update in updates:
                client.update_table(
                    TableName=name,
                    AttributeDefinitions=attributes,
                    GlobalSecondaryIndexUpdates=[update],
                )
        if bool(wanted.stream) != table.get("StreamSpecification", {}).get("StreamEnabled", False):
            stream = wanted.parameters().get("StreamSpecification", {"StreamEnabled": False})
            client.update_table(TableName=name, StreamSpecification=stream)
        expiry = {"Enabled": bool(wanted.ttl_attribute), "AttributeName": "ttl"}
        state = client.describe_time_to_live(TableName=name)["TimeToLiveDescription"]
        if expiry["Enabled"] != (state["TimeToLiveStatus"] == "ENABLED"):
            client.update_time_to_live(TableName=name, TimeToLiveSpecification=expiry)

    def functions(self, code, old, stubs, splits):
        """A functions file for the stubs that `diff` prints, and the attributes that it drops."""
        made, dropped, expired = {}, set(), None
        for stub in stubs:
            if stub.call == "transform" and stub.result:
                names = {"inf": float("inf"), "time": self.clock}
                expired = eval(f"lambda old: {stub.result}", names)
            elif stub.call == "transform":
                made[stub.entity] = transform(stub.entity)(lambda old: [])
            elif stub.call != "drop":
                made[stub.names] = fill(code.User, *stub.names)(filler(old, code.spec, *stub.names))
            elif stub.names[0] in old.fields and self.rng.random() < 0.5:
                dropped.add(stub.names[0])

        def replace(old):
            if expired and expired(old) == []:
                return []
            if splits and "body" in old:
                return [code.User(**old), code.Note(id=old["id"], text=old["body"])]
            return None

        made |= {"User": transform(code.User)(replace)} if splits or expired else {}
        drops = [drop(code.User, name) for name in sorted(dropped)]
        # A value that lives on in other attributes stays in the truth.
        return [*made.values(), *drops], dropped - code.spec.fields.keys()

    def migrate(self, code, functions, text, *, give_up):
        """Runs the printed command. False if it gives up after a kill."""

        def interfere(_):
            if self.rng.random() < 0.04:
                raise Killed
            try:
                self.work(self.rng.random() < 0.3)
            except Exception as error:
                self.failures.append(error)
                raise Killed from None

        flags = re.findall(r"--([a-z-]+)", re.search("`.*?`", text)[0])
        options = {flag.replace("-", "_"): True for flag in flags if flag != "functions"}
        checkpoint = self.folder / "checkpoint.json"
        options |= {"segments": 1, "page_size": 3, "checkpoint": checkpoint}
        for attempt in range(5):
            self.dynamodb.before_request(interfere if attempt < 3 else None)
            try:
                result = migrate(code.db, self.lock, functions, **options)
            except Killed:
                seen["kills"] += 1
                self.dynamodb.before_request(None)
                if self.failures:
                    raise self.failures[0] from None
                if give_up:
                    checkpoint.unlink(missing_ok=True)
                    return False
                self.move_a_shard(code)
            except InvalidRequest as error:
                assert "delete it to start again" in str(error) and self.tables[1:], error
                checkpoint.unlink()
            else:
                seen["resumed"] += result.resumed
                # Nobody can tell a key that old code left stale from one of the other program's.
                details = [each.detail for each in result.problems.listed]
                if result.failed and all(re.search("gsi[23]", each) for each in details):
                    assert "--replace-existing" in details[0]
                    result = migrate(
                        code.db, self.lock, functions, **options, replace_existing=True
                    )
                assert not result.failed, result.problems.listed
                return True
            finally:
                self.dynamodb.before_request(None)
        raise AssertionError("the last run is never killed")

    def move_a_shard(self, code):
        if self.tables[1:] and self.rng.random() < 0.5:
            shards = Shards(code.db, sleep=lambda seconds: None)
            with suppress(InvalidRequest, UnknownItem):
                shards.move(self.rng.choice("0123"), to=self.rng.choice(self.tables))
            # In place of the wait for their leases to end.
            for each in (code, *self.running):
                each.start(has_keyring=each.has_keyring)
            seen["shard moves"] += 1

    def plan(self, code, old):
        """The steps, the stubs, and whether a transform splits the users."""
        new = code.spec
        splits = new.notes and not old.notes and "body" in old.fields and "body" not in new.fields
        transformed = ["User"] * splits + ["Note"] * (old.notes and not new.notes)
        result = diff(code.table, self.lock, transformed)
        seen.update(f"{change.kind} {change.code}" for change in result.changes)
        plan = result.plan
        if old.table.get("stream") != new.table.get("stream"):
            # A setting makes no revision, so once it is built only `status` tells of it.
            actions = [step.action for step in status(code.db, self.lock).plan]
            assert "apply" in actions or self.streams
            plan, self.streams = [Step("apply", ""), *(plan or [Step("deploy", "")])], True
        return plan, [change.stub for change in result.changes if change.stub], splits

    def roll_out(self, old, new, *, stop=None, advice=None):
        """With `stop`, it gives up at a point of that kind, if there is one, and gives False."""
        code = Code(self, new)
        plan, stubs, splits = self.plan(code, old)
        plan = advice or plan
        functions, dropped = self.functions(code, old, stubs, splits)
        last = self.rng.randrange(len(plan)) if stop == "early" else None
        for at, step in enumerate(plan):
            is_last = at == last and step.reversible
            if step.action == "create":
                self.table_name = re.search('"(.*)"', step.text)[1]
                code = Code(self, new)
                functions, dropped = self.functions(code, old, stubs, splits)
                code.db.create_table()
            elif step.action == "deploy":
                self.running.append(
                    Code(self, limited(old, new, step.limits), step.limits, old, new)
                )
                self.work(self.overlap)
                if is_last:
                    return False
                self.running = self.running[-1:]
                if self.table_name:
                    self.finish_rows(new, dropped, splits)
            elif step.action == "migrate":
                gone = dropped if "--final" in step.text else set()
                if not self.migrate_rows(code, functions, step, gone, splits, stop):
                    return False
            else:
                self.take(step, code, old, functions)
            self.work(2)
            if is_last:
                return False
        return True

    def take(self, step, code, old, functions):
        if step.action in ("apply", "remove") and not self.table_name:
            for name in self.tables:
                self.apply(code, name, removing=step.action == "remove")
        elif step.action == "copy":
            lines = "".join(f"{item_line(item)}\n" for item in dump(self.running[0].db))
            (file := self.folder / "dump.jsonl").write_text(lines, encoding="utf-8")
            if lines:
                load(Code(self, old).db, [file], Reading(as_is=True))
        elif step.action == "keyring":
            self.has_keyring = True
            for each in self.running:
                each.start(has_keyring=True)
        elif step.action == "plan":
            result = migrate(code.db, self.lock, functions, segments=1)
            assert set(result.problems.found) <= {"shared"}, result.problems.listed
        elif step.action == "pause":
            self.halts |= set(step.halts)
        elif step.action == "resume":
            self.halts -= set(step.halts)

    def migrate_rows(self, code, functions, step, dropped, splits, stop):
        if self.rng.random() < 0.5:
            self.age()
        self.moved = set()
        for id, rows in self.rows.items():
            self.rows[id] = rows + [self.migrated(row, code.spec, dropped) for row in rows]
        give_up = stop == "midway" and any(halt.what == "use" for halt in self.halts)
        if not self.migrate(
            code, functions, re.sub(r" --table-name \S+", "", step.text), give_up=give_up
        ):
            return False
        # Old code goes on reading a replaced table, until the deploy.
        if not self.table_name:
            self.finish_rows(code.spec, dropped, splits)
        return True

    def finish_rows(self, new, dropped, splits):
        for id, rows in self.rows.items():
            if splits and "body" in rows[0]:
                self.notes[id] = rows[0]["body"]
            gone = dropped | ({"body"} if splits else set())
            self.rows[id] = [self.migrated(row, new, gone) for row in rows]
            if id in self.moved:
                # It may have slipped behind the scan, with what was to be erased.
                self.rows[id] += [self.migrated(row, new, set()) for row in rows]
        if not new.notes:
            self.notes = {}

    def deploy_beside(self, spec):
        """Starts a deploy that needs nothing else, if this is one, and leaves it half done."""
        code = Code(self, spec)
        plan = diff(code.table, self.lock).plan
        is_plain = all(s.action in ("build", "plan", "deploy", "migrate", "finish") for s in plan)
        if is_plain and not any(step.limits for step in plan):
            self.running.append(code)
            self.work(4)
            seen["three revisions"] += 1

    def catch_up(self, old, new):
        """For a table that has slept through a fill, and its deletion. Nothing may be misread."""
        code, self.halts = Code(self, new.without_fills), {Halt("use", "User")}
        for name in self.tables:
            self.apply(code, name, removing=True)
        functions = [
            fill(code.User, field)(filler(old, new, name, field))
            for name, declared in new.fields.items()
            for field in declared.fields(name)
            if declared != declared.without_fill
        ]
        options = {"write": True, "final": True, "replace_existing": True, "segments": 1}
        if migrate(code.db, self.lock, **options).failed:
            seen["lagging tables"] += 1
            assert not status(code.db, self.lock, segments=1).is_current
            assert not migrate(code.db, self.lock, functions, **options).problems.listed
        self.running, self.halts = [code], set()
        self.finish_rows(new, set(), False)

    def roll_back_by_deploy(self, old):
        self.running.append(Code(self, old))
        self.work(8)
        self.running, self.halts = self.running[-1:], set()
        self.work(4)

    def roll_back(self, new, old, *, deployed):
        """By the steps for the reverted model. Its pauses take over from any that still hold."""
        if deployed:
            # The old code runs again already, and what is left is to tidy the table.
            steps = diff(self.running[0].table, self.lock).plan
            tidying = [s for s in steps if s.action != "deploy"]
            self.roll_out(new, old, advice=tidying or [Step("finish", "")])
            return
        stale, self.halts = self.halts, {halt for halt in self.halts if halt.what == "use"}
        self.roll_out(new, old)
        self.halts -= stale

    def verify(self, *, recorded=True):
        (code,) = self.running
        assert not self.halts
        self.work(4)
        self.age()
        for id in self.ids:
            self.get(code, id)
        for name in code.spec.patterns:
            self.query(code, name)
        assert {m.id for m in code.users.scan()} - self.expired == self.rows.keys()
        if code.spec.notes:
            notes = {note.id: note.text for note in code.db[code.Note].scan()}
            assert {id: text for id, text in notes.items() if id not in self.expired} == {
                id: text for id, text in self.notes.items() if id not in self.expired
            }
        self.verify_teams(code)
        self.verify_guards(code)
        is_shared = "shared" in code.spec.table
        assert not is_shared or FOREIGN in self.dynamodb.items("users")
        # The truth has had its say. The tools must now agree with it.
        found = audit(code.db, segments=1).problems
        moved = {f"USER#{id}" for id in self.moved}  # they may have slipped behind the scan
        slipped = [p for p in found.listed if p.key["pk"]["S"] in moved and "stray" in p.kind]
        kinds = [each.kind for each in found.listed if each not in slipped]
        assert kinds == (["unmatched"] if is_shared else []), found.listed
        if recorded and (result := status(code.db, self.lock, segments=1)).steps:
            assert self.moved and set(result.items.problems.found) <= {"shared"}, result

    def verify_teams(self, code):
        kept = code.spec.teams or ()
        for team in code.db[code.Team].scan() if kept else ():
            rows = {id: rows[0] for id, rows in self.rows.items() if rows[0]["team"] == team.team}
            assert team.members == len(rows)
            assert "ranks" not in kept or team.ranks == sum(row["rank"] for row in rows.values())
            names = {code.users.get(id=id).team_name for id in rows}
            assert "copy" not in kept or names <= {team.name}

    def verify_guards(self, code):
        for name in code.spec.unique:
            for rows in (rows for rows in self.rows.values() if rows[0].get(name)):
                twin = {each: self.value(code, each) for each in code.spec.fields}
                twin = {n: FAR if v == SOON else v for n, v in twin.items()} | {name: rows[0][name]}
                with suppress(UniqueViolation):
                    code.users.create(self.model(code, "twin", twin))
                    raise AssertionError(f"two items have one {name}")

    def verify_erased(self, spec):
        """Once the `spec`'s fills have been deleted."""
        fills = {name: each.was for name, each in spec.fields.items() if each.was}
        formers = {each for name, was in fills.items() for each in was.attributes(name)}
        for table in [self.table_name] if self.table_name else self.tables:
            for item in self.dynamodb.items(table):
                if item.get("id", {}).get("S") in self.rows.keys() - self.moved:
                    assert not [n for n in item if n in formers or n.startswith("$was")], item


def filler(old_spec, new_spec, name, field=None):
    """The function that a user would write for migrate."""
    declared, was = new_spec.fields[name], old_spec.fields.get(name)
    if not was or was.attributes(name).keys() == declared.attributes(name).keys():
        return lambda old: converted(declared, old.get(name))

    def convert(old):
        value = was.value_in([old[each] for each in was.attributes(name)])
        return declared.fields(name, value)[field or name]

    return convert
