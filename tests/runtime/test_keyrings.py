"""Rotating a keyring's keys, and sharing one between threads and with an event loop."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from aws_encryption_sdk import EncryptionSDKClient
from pydantic import BaseModel

from singletable import Key, Stored, Table, attr
from singletable.admin.migrate import migrate
from singletable.forms import Encrypted
from singletable.streams import Stream
from tests.admin.designs import Small
from tests.keyrings import both_keyrings, raw_keyring

OLD, NEW = b"o" * 32, b"n" * 32


class Address(BaseModel):
    city: str


def people(**options):
    table = Table("people", stream="NEW_AND_OLD_IMAGES", **options)

    @table.entity(Key("PEOPLE", "P#{id}"))
    class Person(BaseModel):
        id: str
        ssn: Annotated[str, Stored(form=Encrypted())] = "1"
        home: Annotated[Address, Stored(form=Encrypted())] = Address(city="Cairns")

    table.pattern("people", Person)
    return table, Person


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("way", ["save", "migrate"])
def test_the_old_key_can_be_retired_after_a_rotation(dynamodb, tmp_path, way, shared):
    table, Person = people(shared=shared)
    ada = dynamodb.open(table, keyring=raw_keyring(OLD))[Person].create(Person(id="ada"))
    db = dynamodb.open(table, keyring=both_keyrings(raw_keyring(NEW), raw_keyring(OLD)))
    if way == "save":
        db[Person].save(db[Person].get(id="ada"))
    else:
        lock = Small(table, Person).lock(tmp_path)
        assert migrate(db, lock, write=True).changed == 0
        assert migrate(db, lock, write=True, reencrypt=True).rewritten == {"Person": 1}
    assert dynamodb.open(table, keyring=raw_keyring(NEW))[Person].get(id="ada") == ada


def test_a_rotation_does_not_undo_a_racing_write(dynamodb, tmp_path, before):
    table, Person = people()
    db = dynamodb.open(table, keyring=raw_keyring())
    db[Person].create(Person(id="ada"))
    before("UpdateItem", lambda: db[Person].update(attr("ssn").set("2"), id="ada"))
    migrate(db, Small(table, Person).lock(tmp_path), write=True, reencrypt=True)
    assert db[Person].get(id="ada").ssn == "2"


@pytest.fixture
def around_the_sdk(monkeypatch):
    """Sets a function to call as the SDK begins to encrypt or decrypt."""

    def watch(notice):
        for name in ("encrypt", "decrypt"):

            def watched(self, *, usual=getattr(EncryptionSDKClient, name), **arguments):  # noqa: B008
                notice()
                return usual(self, **arguments)

            monkeypatch.setattr(EncryptionSDKClient, name, watched)

    return watch


def test_no_async_call_uses_the_keyring_on_the_event_loop(dynamodb, around_the_sdk):
    (table, Person), threads = people(), []
    db = dynamodb.open_async(table, keyring=raw_keyring())
    stream, seen = Stream(table, keyring=raw_keyring()), []
    stream.on(Person)(lambda change: seen.append(change.new))
    around_the_sdk(lambda: threads.append(threading.current_thread()))

    async def use():
        repository, query = db[Person], db.query("people")
        ada = await repository.create(Person(id="ada"))
        await stream.handle_async(dynamodb.stream_event("people"))
        await repository.put(ada)
        await repository.put_many([ada])
        await repository.update(attr("ssn").set("1"), id="ada")
        async with db.transaction() as tx:
            tx[Person].save(ada)
        return [
            *seen,
            await repository.get(id="ada"),
            *await db.get_together(repository.ref(id="ada")),
            *await query.all(),
            *[each async for each in query],
            *[each async for each in repository.scan()],
        ]

    assert asyncio.run(use()) == [Person(id="ada")] * 6
    assert threads and threading.current_thread() not in threads


def test_threads_use_a_keyring_one_at_a_time(dynamodb, around_the_sdk):
    table, Person = people()
    keyring = raw_keyring()
    repositories = [dynamodb.open(table, keyring=keyring)[Person] for _ in range(2)]
    meeting, met = threading.Barrier(2), []

    def try_to_meet():
        try:
            met.append(meeting.wait(0.3))
        except threading.BrokenBarrierError:
            return

    around_the_sdk(try_to_meet)
    with ThreadPoolExecutor(2) as pool:
        stored = list(pool.map(lambda each: each.put(Person(id="ada")), repositories))
    assert (stored, met) == ([Person(id="ada")] * 2, [])
