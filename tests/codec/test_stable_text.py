"""Keys are the same under every Python. `make test-newest` runs this on the newest."""

import sys
from hashlib import sha256
from ipaddress import IPv6Address, IPv6Network

from pydantic import IPvAnyAddress

from singletable import Key
from singletable.admin.audit import audit
from singletable.admin.migrate import migrate
from singletable.codec import stable_text
from tests.admin.designs import kinds, put, stored, users

MAPPED = IPv6Address("::ffff:192.0.2.1")


def test_case_in_keys_is_that_of_unicode_14():
    text = " ".join(chr(code) for code in range(sys.maxunicode) if not 0xD800 <= code < 0xE000)
    folded = stable_text.lower(text) + stable_text.upper(text)
    assert sha256(folded.encode()).hexdigest()[:16] == "e761ae667462040b"


def test_a_mapped_address_is_spelt_in_hex(dynamodb):
    design = users(key=Key("IP#{ip}", "USER"), ip=IPvAnyAddress, net=IPv6Network)
    repository = dynamodb.open(design.table)[design.User]
    repository.put(design.User(id="a", ip=MAPPED, net=IPv6Network("::ffff:192.0.2.0/120")))
    (item,) = stored(dynamodb)
    assert (item["pk"], item["net"]) == ("IP#::ffff:c000:201", "::ffff:c000:200/120")
    assert stable_text.address_text("::ffff:192.0.2.1") == "::ffff:c000:201"


def test_migrate_moves_an_item_that_a_newer_python_stored(dynamodb, tmp_path):
    design = users(key=Key("IP#{ip}", "USER"), ip=IPv6Address)
    db, dotted = dynamodb.open(design.table), "::ffff:192.0.2.1"
    put(dynamodb, pk=f"IP#{dotted}", sk="USER", entity_type="user", id="a", ip=dotted)
    assert "migrate moves it" in audit(db).problems.listed[0].detail
    assert migrate(db, design.lock(tmp_path), write=True).moved == {"User": 1}
    assert db[design.User].get(ip=MAPPED).id == "a"
    assert kinds(audit(db)) == []
