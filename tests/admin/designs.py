"""Small designs of one entity, to be changed in one way at a time."""

from typing import NamedTuple

from pydantic import create_model

from singletable import Key, Table
from singletable.admin.audit import audit
from singletable.admin.diff import built_history
from singletable.admin.migrate import migrate
from singletable.compiler.compile import compile_table
from singletable.formats.lock import render_history, render_lock
from singletable.formats.lock.contents import lock_of
from singletable.formats.lock.history import History

PRIMARY = Key("USER#{id}", "USER")


class Small(NamedTuple):
    table: Table
    User: type

    def lock(self, folder):
        path = folder / "users.lock.json"
        path.write_text(render_lock(compile_table(self.table)), encoding="utf-8")
        return path


def users(*index_keys, key=PRIMARY, table=None, entity=None, model="User", **fields):
    """`fields` are as `create_model` takes them. Every user has an `id`."""
    declared = Table(**{"name": "users", "indexes": ["gsi1", "gsi2"], **(table or {})})
    cls = create_model(model, **{"id": str, **fields})
    declared.entity(key, *index_keys, **(entity or {}))(cls)
    return Small(declared, cls)


def locked(folder, *designs, **options):
    """The lock after a build of each design."""
    path = folder / "history.lock.json"
    for each in designs:
        text = render_history(built_history(compile_table(each.table), path, **options))
        path.write_text(text, encoding="utf-8")
    return path


def released(folder, *designs, migrated=1):
    """The lock that 0.2.0 built of these designs. It took any change."""
    history = History((lock_of(compile_table(designs[0].table)),), migrated=migrated)
    for each in designs[1:]:
        history = history.ending_in(lock_of(compile_table(each.table)))
    path = folder / "history.lock.json"
    text = render_history(history).replace('"singletable_lock": 3', '"singletable_lock": 2')
    path.write_text(text, encoding="utf-8")
    return path


def put(dynamodb, table="users", **attributes):
    """As another program would. Text stands for {"S": text}."""
    item = {n: {"S": v} if isinstance(v, str) else v for n, v in attributes.items()}
    dynamodb.client.put_item(TableName=table, Item=item)


def stored(dynamodb, table="users"):
    """The items that are not guards, with text as text."""
    items = ({n: v.get("S", v) for n, v in item.items()} for item in dynamodb.items(table))
    return [item for item in items if not {"$owner", "$revisions"} & item.keys()]


def raw(dynamodb, id):
    return next(item for item in dynamodb.items("users") if item["pk"] == {"S": f"USER#{id}"})


def owners(dynamodb, table="users"):
    """The partition key of each guard's owner."""
    guards = (item for item in dynamodb.items(table) if "$owner" in item)
    return sorted(guard["$owner"]["M"]["pk"]["S"] for guard in guards)


def writes(dynamodb):
    changing = ("PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "TransactWriteItems")
    return [r for r in dynamodb.requests if r.operation in changing and not r.from_callback]


def before(dynamodb, operation, action):
    """Runs `action` once, just before the next request of this operation."""

    def callback(request):
        if request.operation == operation:
            dynamodb.before_request(None)
            action()

    dynamodb.before_request(callback)


def kinds(result):
    return sorted(problem.kind for problem in result.problems.listed)


class Killed(BaseException):
    pass


class Job:
    """A table that the old design has filled, and a client of each design."""

    def __init__(self, dynamodb, folder, old, new, *models):
        self.lock, self.Old, self.New = old.lock(folder), old.User, new.User
        self.table = new.table
        self.old = dynamodb.open(old.table)[old.User]
        self.db = dynamodb.open(new.table)
        self.new = self.db[new.User]
        for fields in models:
            self.old.create(old.User(**fields))
        dynamodb.requests.clear()

    def run(self, *functions, write=True, **options):
        return migrate(self.db, self.lock, functions, write=write, **options)

    def is_finished(self, *functions):
        again = self.run(*functions)
        return (again.changed, again.failed, kinds(audit(self.db))) == (0, 0, [])


def described(client, indexes=None, **parts):
    """Makes the client's DescribeTable give these parts, and these statuses of indexes."""

    def change(parsed, **_):
        parsed["Table"].update(parts)
        for index in parsed["Table"].get("GlobalSecondaryIndexes", ()):
            index["IndexStatus"] = (indexes or {}).get(index["IndexName"], "ACTIVE")

    client.meta.events.register("after-call.dynamodb.DescribeTable", change)
    return client
