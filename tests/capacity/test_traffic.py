import pytest

from singletable.capacity.traffic import read_traffic
from singletable.errors import TrafficError
from tests.capacity.helpdesk import KEYS, table

ITEMS = "[items]\nTicket = 5\nEntry = 5\n"


def read(call):
    return f"{ITEMS}{KEYS}[reads]\n{call}"


def write(call):
    return f"{ITEMS}{KEYS}[writes]\nw = {{ per_second = 1, {call} }}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "items: the file is empty"),
        ("[items]\nTicket = 1,000", "(at line 2, column 11)"),
        ("[item]", '"item" is not a setting. Did you mean "items"?'),
        ("peak = 0.5", "peak: this should be greater than or equal to 1, not 0.5"),
        ("items = 3", "items: this should be a table such as { name = value }, not 3"),
        ("[items]\nTiket = 1", 'items.Tiket: there is no entity "Tiket". Did you mean "Ticket"?'),
        ('[items]\nTicket = "5"', "items.Ticket.count: this should be a valid integer, not '5'"),
        ("[items]\nTicket = true", "items.Ticket.count: this should be a valid integer"),
        ("[items.Ticket]\nbytes = 1", "items.Ticket.count: this is required"),
        ("[items.Ticket]\ncount = 1\nbytes = 409601", "items.Ticket.bytes: this should be less"),
        ("[items.Ticket]\ncount = 1\nin_index.titles = 0.5", "in_index: every Ticket is in titles"),
        (f"{ITEMS}[keys]\nteam = 1", 'keys.team: no key has this field. Did you mean "team_id"?'),
        (
            f"{ITEMS}[keys.owner]\ndistinct = 4\nhottest = 0.1",
            "keys.owner: the hottest of 4 values",
        ),
        (f"{ITEMS}[keys.owner]\ndistinct = 4\nhottest = 30", "keys.owner.hottest: this should be"),
        (
            f"{ITEMS}[reads]\nticket_by_id = 1",
            "keys.team_id: this is required, since ticket_by_id loads",
        ),
        (f'{ITEMS}[prices]\nregion = "eu-west-1"', "prices: region and date only label your own"),
        (f"{ITEMS}[prices]\ndate = 3", "prices.date: this should be"),
        (
            read("ticket_by_id = -1"),
            "reads.ticket_by_id.per_second: this should be greater than or equal to 0",
        ),
        (
            read("ticket_by_id = nan"),
            "reads.ticket_by_id.per_second: this should be a finite number",
        ),
        (
            read("ticket_by_id = { per_second = 1, keys.agent_id = 5 }"),
            "reads.ticket_by_id.keys.agent_id: no key of this call's entities has this field",
        ),
        (read("tickts = 1"), 'reads.tickts: there is no pattern "tickts". Did you mean "tickets"?'),
        (read("tickets = 1"), "reads.tickets.items: this is required"),
        (read("log = { per_second = 1, items = 1 }"), "reads.log.buckets: this is required"),
        (read("ticket_by_id = { per_second = 1, buckets = 2 }"), "reads.ticket_by_id.buckets: "),
        (
            read("ticket_by_id = { per_second = 1, items = 1, limit = 1 }"),
            "reads.ticket_by_id.limit: give",
        ),
        (read("owned = { per_second = 1, consistent = true }"), "reads.owned.consistent: the glob"),
        (read('r = { per_second = 1, get = "Agent" }'), "items.Agent: this is required, since"),
        (read('r = { per_second = 1, get = "Ticket", items = 2 }'), "reads.r.items: a get takes"),
        (read('r = { per_second = 1, put = "Ticket" }'), "reads.r.put: a query takes only"),
        (write('get = "Ticket"'), "writes.w: give one of create, put"),
        (write('put = "Ticket", delete = "Ticket"'), "writes.w: give one of create, put"),
        (write('put = "Ticket", count = 3'), "writes.w.count: put takes only"),
        (write('require = "Ticket"'), "writes.w.require: this belongs inside transaction"),
        (write('update = "Ticket"'), "writes.w.set: this is required"),
        (write('update = "Ticket", set = "titel"'), 'writes.w.set: Ticket has no "titel". Did you'),
        (
            write('update = "Ticket", set = "team_id"'),
            "writes.w.set: team_id is in the primary key",
        ),
        (write('update = "Ticket", add = "title"'), "writes.w.add: title is not a number"),
        (write('move = "Ticket", set = "title"'), "writes.w.set: a move changes one of team_id"),
        (write('put = "Ticket", outside = "x"'), 'writes.w.outside: Ticket has no key in "x"'),
        (write('transaction = [{ crate = "Ticket" }]'), 'writes.w.transaction[0]: "crate" is not'),
        (write('transaction = [{ create = "Ticket", count = 51 }]'), "it takes 102 actions"),
    ],
)
def test_a_mistake_names_the_file_and_its_line_or_key(estimate, text, message):
    with pytest.raises(TrafficError) as raised:
        estimate(table, text)
    assert "traffic.toml" in str(raised.value)
    assert message in str(raised.value)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "traffic.toml"
    path.write_bytes(b"\xef\xbb\xbf[items]\r\nTicket = 2e6\r\n")
    assert read_traffic(path).items["Ticket"].count == 2_000_000


def test_another_encoding_is_refused_by_name(tmp_path):
    path = tmp_path / "traffic.toml"
    path.write_text(ITEMS, "utf-16")
    with pytest.raises(TrafficError, match="is not UTF-8 text"):
        read_traffic(path)


@pytest.mark.parametrize("value", ["[" * 2000 + "]" * 2000, "9" * 5000], ids=["deep", "long"])
def test_a_value_that_python_cannot_read_names_the_file(tmp_path, value):
    path = tmp_path / "traffic.toml"
    path.write_text(f"a = {value}")
    with pytest.raises(TrafficError, match="traffic.toml has a value nested too deep, or a number"):
        read_traffic(path)


def test_every_entry_that_is_lacking_is_named_at_once(estimate):
    calls = '[reads]\nticket_by_id = 1\n[writes]\nw = { per_second = 1, create = "Ticket" }'
    with pytest.raises(TrafficError) as raised:
        estimate(table, ITEMS + calls)
    for name in ("keys.team_id", "keys.owner", "keys.topic"):
        assert f"{name}: this is required" in str(raised.value)
