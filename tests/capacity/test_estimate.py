"""Each expected figure is worked out in the comment beside it."""

import pytest
from pydantic import BaseModel

from models import daintree
from singletable import Index, Key, Provisioned, Table
from tests.capacity import helpdesk


def notes(unique=None, **options):
    table = Table("notes", **options)

    @table.entity(Key("BOOK#{book}", "NOTE#{note_id}"), unique=unique)
    class Note(BaseModel):
        book: str
        note_id: str

    table.pattern("notes", Note, by=["book"])
    return table


def traffic(size, calls, top="", count=1000):
    return (
        f"{top}\n[items]\nNote = {{ count = {count}, bytes = {size} }}\n[keys]\nbook = 9\n{calls}"
    )


@pytest.mark.parametrize(
    ("size", "call", "units"),
    [
        (4096, 'get = "Note"', 0.5),
        (4097, 'get = "Note"', 1),
        (4097, 'get = "Note", consistent = true', 2),
        (100, 'get = "Note", count = 40', 20),  # a batch rounds each item
        (100, 'pattern = "notes", items = 40', 0.5),  # a query rounds 4,000 bytes once
        (100, 'pattern = "notes", items = 41', 1),
        (100, 'pattern = "notes", items = 0', 0.5),
        (5000, 'transaction = [{ get = "Note", count = 3 }]', 12),  # 3 x 2 units x 2
    ],
)
def test_reads_round_up_to_four_kilobytes(estimate, size, call, units):
    figures = estimate(notes(), traffic(size, f"[reads]\ncall = {{ per_second = 10, {call} }}"))
    assert (figures.calls[0].read_units, figures.read_units) == (units, units * 10)


@pytest.mark.parametrize(
    ("size", "call", "units"),
    [
        (1024, 'put = "Note"', 1),
        (1025, 'put = "Note"', 2),
        (409_600, 'delete = "Note"', 400),
        (1500, 'transaction = [{ put = "Note", count = 3 }]', 12),  # 3 x 2 units x 2
    ],
)
def test_writes_round_up_to_a_kilobyte(estimate, size, call, units):
    figures = estimate(notes(), traffic(size, f"[writes]\ncall = {{ per_second = 1, {call} }}"))
    assert figures.write_units == units


def test_long_reads_take_a_request_for_each_page_or_batch(estimate):
    calls = """[reads]
    notes = { per_second = 1, items = 2500 }
    many = { per_second = 1, get = "Note", count = 201 }"""
    figures = estimate(notes(), traffic(1024, calls))
    assert [call.requests for call in figures.calls] == [3, 3]
    assert (figures.calls_per_second, figures.requests_per_second) == (2, 6)


def test_a_limit_is_read_from_every_shard_and_items_are_divided_among_them(estimate):
    text = f"""[items]
    Entry = {{ count = 1, bytes = 1024 }}
    {helpdesk.KEYS}
    [reads]
    first = {{ pattern = "log", per_second = 1, buckets = 1, limit = 18 }}
    all = {{ pattern = "log", per_second = 1, buckets = 1, items = 18 }}"""
    first, whole = estimate(helpdesk.table, text).calls
    assert (first.requests, first.read_units) == (4, 10)  # 4 shards x 18 KB, 2.5 units each
    assert (whole.requests, whole.read_units) == (4, 3)  # 5, 5, 4 and 4 KB: 1 + 1 + 0.5 + 0.5


def test_checkout_counts_guards_and_index_entries(estimate, request):
    text = (request.config.rootpath / "models/daintree_traffic.toml").read_text()
    [call] = [each for each in estimate(daintree.table, text).calls if each.name == "check_out"]
    # Table: (request + order + guard + 3 lines + 3 items + basket + guard + customer) x 2.
    # It first reads the customer, the order's key, the basket and its 3 items.
    # gsi1: order + 3 lines + 3 items + customer. gsi2: order + 3 lines.
    assert call.units_by_index == {"table": 24 + 6, "gsi1": 8, "gsi2": 4}


CALLS = """
[reads]
get = { get = "Note", per_second = 2000 }
[writes]
put = { put = "Note", per_second = 100 }
"""
TEN_GIGABYTES = {"size": 924, "count": 10 * 1024**2}  # with 100 bytes of overhead each


def test_a_months_bill(estimate):
    figures = estimate(notes(), traffic(calls=CALLS, top="peak = 1.4", **TEN_GIGABYTES))
    assert figures.stored_bytes == 10 * 1024**3
    # 2,628,000 seconds: 2,628 million reads at $0.125, and 262.8 million writes at $0.625.
    assert vars(figures.on_demand) == {
        "reads": 328.5,
        "writes": 164.25,
        "storage": 2.5,
        "recovery": 2,
        "total": 497.25,
    }
    # 1,000 and 100 units x 1.4 / 0.7, for 730 hours at $0.00013 and $0.00065.
    [load] = figures.indexes
    assert (load.provisioned_read, load.provisioned_write) == (2000, 200)
    assert (figures.provisioned.reads, figures.provisioned.writes) == (189.8, 94.9)
    assert figures.prices["source"] == "AWS's list prices for us-east-1 of November 2024"


def test_replicas_multiply_writes_and_storage_but_not_reads(estimate):
    table = notes(replicas=["eu-west-1", "us-west-2"], point_in_time_recovery=False)
    bill = estimate(table, traffic(calls=CALLS, **TEN_GIGABYTES)).on_demand
    assert (bill.reads, bill.writes, bill.storage, bill.recovery) == (328.5, 492.75, 7.5, 0)


def test_own_prices_are_used_and_never_shown_under_the_default_date(estimate):
    prices = "[prices]\nread_per_million = 0.25\n"
    undated = estimate(notes(), traffic(100, CALLS + prices))
    dated = estimate(
        notes(), traffic(100, f'{CALLS}{prices}date = 2026-05-01\nregion = "sa-east-1"')
    )
    assert undated.on_demand.reads == 657
    assert undated.prices["source"].startswith("the traffic file's read_per_million, undated; ")
    assert "read_per_million for sa-east-1 of 2026-05-01; otherwise" in dated.prices["source"]


def test_scale_multiplies_every_rate(estimate):
    figures = estimate(notes(), traffic(100, CALLS, top="scale = 2.5"))
    assert (figures.read_units, figures.write_units) == (2500, 250)


def test_declared_capacity_stands_beside_what_is_needed(estimate):
    [load] = estimate(notes(capacity=Provisioned(50, 500)), traffic(100, CALLS)).indexes
    assert (load.declared_read, load.provisioned_read) == (50, 1429)


def test_guards_are_stored_and_written_in_an_inverted_index_too(estimate):
    inverted = Index("inverted", pk="sk", sk="pk", projection="KEYS_ONLY")
    table = notes({"id": "{note_id}"}, indexes=[inverted])
    sample = [{"pk": {"S": "BOOK#b"}, "sk": {"S": "NOTE#n"}, "entity_type": {"S": "note"}}]
    calls = '[writes]\nadd = { create = "Note", per_second = 1 }'
    figures = estimate(table, traffic(500, calls), sample)
    assert figures.calls[0].units_by_index == {"table": 4, "inverted": 2}
    # A guard's keys: 2 x (2 + 11 + 64) = 154. Its owner: 6 + 3 + 2 + 16 = 27. A note's keys: 16.
    assert [(load.items, load.bytes) for load in figures.indexes] == [
        (2000, 1000 * (600 + 281)),
        (2000, 1000 * (116 + 254)),
    ]


def test_a_sparse_index_stores_its_share_and_a_local_one_counts_with_the_table(estimate):
    text = "[items]\nTicket = { count = 1000, bytes = 900, in_index = { urgent = 0.05 } }"
    loads = {load.name: load for load in estimate(helpdesk.table, text).indexes}
    assert list(loads) == ["table", "by_owner", "urgent", "titles"]
    assert (loads["urgent"].items, loads["by_owner"].bytes) == (50, 1_000_000)
    # Tickets twice, and guards of 2 x (2 + 18 + 64) + 11 + (2 + 31) + (2 + 33) bytes.
    assert loads["table"].bytes == 2_000_000 + 1000 * (247 + 100)


def test_sizes_come_from_the_file_else_the_sample_else_the_types(estimate):
    def note(length):
        return {"pk": {"S": "BOOK#b"}, "sk": {"S": "NOTE#n"}, "x": {"S": "x" * length}}

    def size(items, sample):
        [entity] = estimate(notes(), f"[items]\nNote = {items}", sample).entities
        return entity.bytes, entity.bytes_source

    assert size("{ count = 1, bytes = 7 }", [note(1)]) == (7, "given")
    assert size("1", [note(100), note(200)]) == (167, "sample")  # 8 + 8 + 1 + 150
    assert size("1", []) == (144, "guessed")  # 30 + 33, two keys of 33, and a type of 15


def test_what_the_file_leaves_out_is_named(estimate):
    figures = estimate(helpdesk.table, "[items]\nTicket = 1\nAgent = 1\nShift = 1")
    assert figures.uncounted == ("Entry", "tickets", "ticket_by_id", "owned", "log")
