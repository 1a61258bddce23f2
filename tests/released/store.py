"""The program that a release runs, to leave one of everything that it can store in a folder.

It imports `tests` and `models` from the release, and the modules beside it from today.
"""

import pickle
import sys
from contextlib import suppress
from pathlib import Path

from samples import COUNTRY, INDEXED, LATER, NAMES, PAGED, PLAIN, TASKS, THINGS, USER, WITH_NICK

import singletable
from singletable.admin.migrate import migrate
from singletable.capacity.recorder import Recorder
from singletable.compiler.compile import compile_table
from singletable.formats.workbench_export import render_workbench
from singletable.testing import MockDynamoDB
from tests.formats import every_type
from tests.runtime import tracker


class Killed(BaseException):
    pass


def kill_a_migration(db, lock, **options):
    """In its third page, so that its checkpoint is past the second."""
    pages = []

    def progress(items):
        pages.append(items)
        if len(pages) == 3:
            raise Killed

    with suppress(Killed):
        migrate(db, lock, progress=progress, **PAGED, **options)


def as_the_first_release(dynamodb, folder):
    with Recorder(folder / "requests.jsonl", clock=lambda: 7) as recorder:
        db = dynamodb.open(tracker.table, observer=recorder)
        db[tracker.Task].put_many(TASKS)
        user = db[tracker.User].create(USER)
        cursor = db.query("tasks", project="p").page(1).cursor
    (folder / "workbench.json").write_text(
        render_workbench(compile_table(tracker.table), (), LATER), "utf-8"
    )

    sharded = dynamodb.open(every_type.table)
    things = [sharded[every_type.Thing].create(thing) for thing in THINGS]
    sharded[every_type.Country].put(COUNTRY)

    dynamodb.open(PLAIN.table)[PLAIN.User].put_many(PLAIN.User(id=n, name=n) for n in NAMES)
    db = dynamodb.open(INDEXED.table)
    kill_a_migration(db, PLAIN.lock(folder), checkpoint=folder / "checkpoint.json")
    return {"cursor": cursor, "version": user.version, "versions": [t.version for t in things]}


def as_the_second_release(dynamodb, folder):
    import formed

    from tests.keyrings import raw_keyring
    from tests.search.clusters import Disturbed, imitated_opensearch
    from tests.search.notes import Kept

    dynamodb.open(formed.table, keyring=raw_keyring())[formed.Member].put(formed.MEMBER)

    cluster = Disturbed(imitated_opensearch())
    kept = Kept(dynamodb, cluster)
    kept.put("apple", "pear")
    kept.handle()
    hits = cluster.search(index="notes", body={"size": 10})["hits"]["hits"]
    return {
        "mappings": cluster.indices.get_mapping(index="notes")["notes"]["mappings"],
        "documents": {hit["_id"]: hit["_source"] for hit in hits},
    }


def serve(folder):
    """A table that is recorded at revision 2, and part of the way to revision 3."""
    from tests.admin.designs import locked
    from tests.serving import client_of, in_thread

    with in_thread(folder / "server") as url:
        first, second, third = (
            singletable.Database(each.table, client_of(url)) for each in (WITH_NICK, PLAIN, INDEXED)
        )
        first.create_table()
        first[WITH_NICK.User].put_many(WITH_NICK.User(id=n, name=n) for n in NAMES)
        migrate(second, locked(folder, WITH_NICK, PLAIN), write=True, final=True)
        lock = locked(folder, INDEXED)
        kill_a_migration(third, lock, final=True, checkpoint=folder / "final.json")


def main(folder, is_first):
    assert Path(singletable.__file__).is_relative_to(Path.cwd()), "this is not the release's code"
    with MockDynamoDB() as dynamodb:
        left = as_the_first_release(dynamodb, folder)
        if not is_first:
            left |= as_the_second_release(dynamodb, folder)
        names = dynamodb.client.list_tables()["TableNames"]
        left["tables"] = {name: dynamodb.items(name) for name in names}
    if not is_first:
        serve(folder)
    (folder / "left.pickle").write_bytes(pickle.dumps(left))


if __name__ == "__main__":
    main(Path(sys.argv[1]), is_first=sys.argv[2] == "first")
