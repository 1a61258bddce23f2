from datetime import UTC, datetime

import pytest

from singletable import VersionConflict, attr

pytestmark = pytest.mark.peers


def fill(shared):
    shared.start("forum.py")
    for n, name in enumerate(["ada", "bob", "cyd"]):
        member = {"pk": f"MEMBER#{name}", "sk": "PROFILE", "name": name}
        more = {"joined_at": f"2025-01-0{n + 1}T08:00Z", "settings": {"theme": "dárk", "size": n}}
        shared("create", "Member", member | more)
    for n in range(7):
        post = {"pk": f"THREAD#t{n % 2}", "sk": f"POST#p{n}", "post_id": f"p{n}"}
        post |= {"author": "ada" if n < 5 else "bob", "posted_at": f"2026-03-0{n + 1}T09:30Z"}
        post |= {"tags": ["a", "b"], "expires_at": "2099-01-01T00:00Z"} if n % 2 else {}
        shared("create", "Post", post)
    shared("update", "Post", {"pk": "THREAD#t0", "sk": "POST#p0"}, {"likes": 3})


@pytest.fixture
def peer(shared):
    fill(shared)
    return shared.adopt()


def test_our_patterns_and_ranges_give_its_answers(peer):
    ends = ["2026-03-02T09:30:00Z", "2026-03-04T09:30:00Z"]
    query = peer.db.query("posts_by_author", author="ada")
    ours = [post.post_id for post in query.between(*map(datetime.fromisoformat, ends))]
    theirs = [post["post_id"] for post in peer("posts_by", "ada", *ends)]
    assert ours == theirs == ["p1", "p2", "p3"]

    ours = [post.post_id for post in peer.db.query("posts_by_thread", thread_id="t1")]
    assert ours == [post["post_id"] for post in peer("posts_in", "THREAD#t1")] == ["p1", "p3", "p5"]
    assert peer.db[peer.model.Member].get(name="bob").settings == {"theme": "dárk", "size": 1}


def test_no_stored_byte_changes_but_the_version(peer):
    peer.assert_rewrites_nothing(10, but=["version"])


def test_it_finds_what_we_create_and_update_and_not_what_we_delete(peer):
    posts, key = peer.db[peer.model.Post], {"thread_id": "t9", "post_id": "p9"}
    theirs, now = {"pk": "THREAD#t9", "sk": "POST#p9"}, datetime(2026, 6, 1, 8, tzinfo=UTC)
    posts.create(peer.model.Post(**key, author="eve", likes=0, posted_at=now, tags={"x"}))
    found = peer("get", "Post", theirs)
    assert (found["tags"], found["posted_at"]) == (["x"], str(now))
    assert found["version"] == posts.get(**key).version < 2**31

    posts.update(attr("author").set("fay"), attr("likes").add(2), **key)
    assert peer("posts_by", "eve") == []
    assert [post["likes"] for post in peer("posts_by", "fay", str(now), str(now))] == [2]
    posts.delete(**key)
    assert (peer("get", "Post", theirs), peer("posts_by", "fay")) == (None, [])

    peer.db[peer.model.Member].update(attr("settings").set({"size": 1.5}), name="ada")
    assert peer("get", "Member", {"pk": "MEMBER#ada", "sk": "PROFILE"})["settings"] == {"size": 1.5}


def test_neither_side_saves_over_a_change_of_the_other(peer):
    posts, key = peer.db[peer.model.Post], {"thread_id": "t0", "post_id": "p2"}
    theirs = {"pk": "THREAD#t0", "sk": "POST#p2"}
    peer("hold", "Post", theirs)
    ours = posts.update(attr("likes").add(1), **key)
    with pytest.raises(peer.Refused, match="ConditionalCheckFailed"):
        peer("save_held")

    peer("update", "Post", theirs, {"likes": 9})
    with pytest.raises(VersionConflict):
        posts.save(ours)


def test_both_find_a_subclass_and_read_its_legacy_binary(shared):
    fill(shared)
    theirs = {"pk": "THREAD#t1", "sk": "POST#p8"}
    photo = {"post_id": "p8", "author": "bob", "posted_at": "2026-03-09T09:30Z", "image": "00ff01"}
    shared("create", "Photo", theirs | photo)
    peer = shared.adopt()
    ours = [post.post_id for post in peer.db.query("posts_by_thread", thread_id="t1")]
    assert ours == [post["post_id"] for post in peer("posts_in", "THREAD#t1")]
    assert ours[-1] == "p8"
    ours = [post.post_id for post in peer.db.query("posts_by_author", author="bob")]
    assert ours == [post["post_id"] for post in peer("posts_by", "bob")] == ["p5", "p6", "p8"]

    photos, key = peer.db[peer.model.Photo], {"thread_id": "t1", "post_id": "p8"}
    assert photos.get(**key).image == b"\x00\xff\x01"
    photos.update(attr("image").set(b"\xfe\x02"), **key)
    assert peer("get", "Photo", theirs)["image"] == "fe02"
