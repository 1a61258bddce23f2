"""What each release stored, by running store.py, opens whole today."""

import json
import os
import pickle
import shutil
from base64 import urlsafe_b64decode
from functools import cache
from pathlib import Path

import botocore
import pytest
from packaging.version import Version

from singletable import Database, UniqueViolation
from singletable.admin.audit import audit
from singletable.admin.importer import import_table
from singletable.admin.migrate import migrate
from singletable.admin.status import status
from singletable.capacity.recorded_heat import recorded_heat
from singletable.compiler.compile import compile_table
from singletable.formats.workbench import read_workbench
from tests.formats import every_type
from tests.keyrings import raw_keyring
from tests.released import formed
from tests.released.samples import COUNTRY, INDEXED, NAMES, PAGED, TASKS, THINGS, USER
from tests.releases import FIRST, RELEASES, SECOND, python
from tests.runtime import tracker
from tests.search.clusters import Disturbed, imitated_opensearch
from tests.search.notes import Kept, Note, notes
from tests.serving import client_of, in_thread

OLD_BOTOCORE = Version(botocore.__version__) < Version("1.43.3")
each_release = pytest.mark.parametrize("left", RELEASES, indirect=True)
since_the_second = pytest.mark.parametrize("left", RELEASES[1:], indirect=True)


class Left:
    """A copy of what a release left."""

    def __init__(self, commit, folder, dynamodb):
        self.commit, self.folder, self._dynamodb = commit, folder, dynamodb
        vars(self).update(pickle.loads((folder / "left.pickle").read_bytes()))

    def open(self, table, **options):
        """A Database on the release's items, and on its shard map."""
        self._dynamodb.open(table, **options)
        client = self._dynamodb.client
        for name in client.list_tables()["TableNames"]:
            for item in self.tables[name]:
                client.put_item(TableName=name, Item=item)
        return Database(table, client, **options)


@pytest.fixture(scope="session")
def stored_by(checkout, tmp_path_factory):
    @cache
    def store(commit):
        folder, release = tmp_path_factory.mktemp("stored"), checkout(commit)
        program = Path(__file__).with_name("store.py")
        path = os.pathsep.join(map(str, [release / "package", release]))
        python(program, folder, "first" if commit == FIRST else "later", cwd=release, package=path)
        return folder

    return store


@pytest.fixture
def left(request, stored_by, dynamodb, tmp_path):
    if request.param == FIRST and OLD_BOTOCORE:
        pytest.skip("with this botocore, the release resends a sharded write without end")
    folder = shutil.copytree(stored_by(request.param), tmp_path / "left")
    return Left(request.param, folder, dynamodb)


@each_release
def test_its_items_are_found_by_their_keys_and_hold_their_guards(left, dynamodb):
    db = left.open(tracker.table)
    assert audit(db).is_clean
    assert [db[tracker.Task].get(project="p", task_id=name) for name in "#ab"] == TASKS
    users, user = db[tracker.User], USER.model_copy(update={"version": left.version})
    assert db.query("user_by_email", email=USER.email).one() == user
    with pytest.raises(UniqueViolation):
        users.create(tracker.user("another", handle="h"))
    assert users.save(user).version == left.version + 1
    users.delete(**tracker.key())
    assert len(dynamodb.items("tracker")) == len(TASKS)


@each_release
def test_its_cursor_resumes(left):
    assert urlsafe_b64decode(left.cursor[:4])[0] == {FIRST: 1, SECOND: 2}[left.commit]
    query = left.open(tracker.table).query("tasks", project="p")
    assert query.page(5, left.cursor).items == TASKS[1:]


@each_release
def test_its_shard_map_leads_to_values_of_every_type(left):
    assert all(len(left.tables[name]) > 1 for name in ("everything0", "everything1"))
    db = left.open(every_type.table)
    assert audit(db).is_clean
    for thing, version in zip(THINGS, left.versions, strict=True):
        found = db[every_type.Thing].get(id=thing.id, day=thing.day)
        assert dict(found) == dict(thing) | {"version": version}
    assert db[every_type.Country].get(code="au") == COUNTRY


@each_release
def test_a_migration_that_it_left_unfinished_starts_again_from_its_lock(left):
    db, checkpoint = left.open(INDEXED.table), left.folder / "checkpoint.json"
    assert checkpoint.exists() and not audit(db).is_clean
    result = migrate(db, left.folder / "users.lock.json", checkpoint=checkpoint, **PAGED)
    assert (result.resumed, result.totals["scanned"], result.failed) == (False, len(NAMES), 0)
    assert audit(db).is_clean and not checkpoint.exists()


@each_release
def test_its_recorded_requests_give_their_heat(left):
    heat = recorded_heat(compile_table(tracker.table), left.folder / "requests.jsonl")
    keys = {key.key: key for row in heat.rows if row.index == "table" for key in row.keys}
    assert keys["PROJECT#p"].read > 0 and keys["PROJECT#p"].write == len(TASKS)
    assert keys["TEAM#a"].write == 2


@each_release
def test_its_workbench_file_gives_the_model_back(left):
    (outline,) = read_workbench(left.folder / "workbench.json")
    source = import_table(outline, "a release").source
    # The file has no samples, so only its description can give these.
    assert '"OPEN#{project}", "{points:03d}"' in source
    assert 'version="version"' in source and 'ttl="expires_at"' in source


@since_the_second
def test_its_forms_ciphertext_and_guards_of_their_own_open(left, dynamodb):
    db = left.open(formed.table, keyring=raw_keyring())
    assert audit(db).is_clean
    members = db[formed.Member]
    assert members.get(org="acme", team="red #1", millis=formed.AT) == formed.MEMBER
    assert members.get_by("email", email="ada@example.com") == formed.MEMBER
    assert len(dynamodb.items("formed")) == 4
    members.delete(formed.MEMBER)
    assert dynamodb.items("formed") == []


@since_the_second
def test_its_search_documents_are_found_and_replaced(left, dynamodb):
    cluster = Disturbed(imitated_opensearch())
    cluster.indices.create(index="notes", body={"mappings": left.mappings})
    for name, document in left.documents.items():
        lines = [{"index": {"_id": name}}, document]
        cluster.bulk(index="notes", body="".join(json.dumps(line) + "\n" for line in lines))
    left.open(notes())
    kept = Kept(dynamodb, cluster)
    assert kept.search("pear").items == [Note(name="pear", text="pear")]
    kept.db[Note].put(Note(name="pear", text="quince"))
    kept.handle()
    assert cluster.texts() == ["apple", "quince"]


@pytest.mark.parametrize("commit", RELEASES[1:])
def test_its_servers_table_has_a_revision_and_a_migration_to_resume(stored_by, tmp_path, commit):
    folder = shutil.copytree(stored_by(commit), tmp_path / "left")
    lock, checkpoint = folder / "history.lock.json", folder / "final.json"
    with in_thread(folder / "server") as url:
        db = Database(INDEXED.table, client_of(url))
        assert migrate(db, lock).recorded == 2
        pages = []
        result = migrate(
            db, lock, final=True, checkpoint=checkpoint, progress=pages.append, **PAGED
        )
        assert (result.resumed, result.recorded, result.failed) == (True, 3, 0)
        assert 0 < sum(pages) < len(NAMES)
        assert sorted(user.name for user in db[INDEXED.User].scan()) == list(NAMES)
        assert status(db, lock).is_current and audit(db).is_clean
