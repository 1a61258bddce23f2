import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from singletable.cli import report
from singletable.codec.wire_json import plain_item
from tests.emit.report.shop_sample import ITEMS

ROOT = Path(__file__).parents[2]
TRAFFIC = """\
[items]
Note = { count = 1000, bytes = 2000 }
[keys]
user = { distinct = 100, hottest = 0.5 }
[writes]
jot = { create = "Note", per_second = 2500 }
"""
REQUEST = (
    '{"format":1,"time":1,"operation":"PutItem","table":"notes","partition_keys":["USER#u"],'
    '"capacity":1200}\n'
)


@pytest.fixture
def inputs(write):
    write("notes.py")
    write("traffic.toml", TRAFFIC)
    write("items.csv", "user,note_id\nu,first-note\n")
    write("requests.jsonl", REQUEST)
    files = ("--sample", "items.csv", "--traffic", "traffic.toml", "--requests", "requests.jsonl")
    return ("report", "notes.py", *files)


def test_the_page_the_text_and_the_json_give_the_same_figures(cli, inputs, tmp_path):
    text = cli(*inputs, "--out", "site/notes.html")
    figures = json.loads(cli(*inputs, "--json").out)
    page = (tmp_path / "site/notes.html").read_text("utf-8")

    assert (text.code, text.err) == (0, "wrote site/notes.html\n")
    assert figures["estimate"]["write_units"] == 5000
    assert figures["estimate"]["on_demand"]["total"] == 8212.5
    assert figures["estimate"]["heat"]["rows"][0]["cure"]["shards"] == 3
    assert figures["recorded"]["rows"][0]["cure"]["shards"] == 2
    for expected in ("5,000", "$8,212", "250%", "{note_id:shard3}", "120%", "November 2024"):
        assert expected in text.out
        assert expected in page
    assert "first-note" in page
    assert "$0.00013 and $0.00065 an hour for provisioned ones; $0.25 a GB" in page


def test_every_sample_file_is_shown_and_no_key_is_taken_twice(cli, write, tmp_path):
    write("a.csv", "user,note_id\nu,first-note\n")
    write("b.csv", "user,note_id\nu,second-note\n")
    call = (
        "report",
        write("notes.py"),
        "--out",
        "n.html",
        "--sample",
        "a.csv",
        "--sample",
        "b.csv",
    )
    assert cli(*call).code == 0
    page = (tmp_path / "n.html").read_text("utf-8")
    assert ("first-note" in page, "second-note" in page) == (True, True)
    write("b.csv", "user,note_id\nu,other\nu,first-note\n")
    assert "b.csv, line 3: it has the same key as line 2 of a.csv" in cli(*call).err


@pytest.mark.parametrize("command", [("report", "--sample"), ("export", "--data")])
@pytest.mark.parametrize(
    ("text", "option", "shown"),
    [
        ("user,note_id,at\nu,n,2026-03-01 09:30", ("--timezone", "Europe/Paris"), "T08:30"),
        ("user,note_id,at\nu,n,03/04/2026 9:30Z", ("--date-order", "dmy"), "2026-04-03"),
        ("user,note_id,at,x\nu,kept,2026-03-01T09:30Z,1", ("--ignore", "x"), "kept"),
        (
            '{"pk": {"S": "USER#u"}, "sk": {"S": "NOTE#n"}, "entity_type": {"S": "odd"}}',
            ("--as-is",),
            "odd",
        ),
    ],
)
def test_the_option_that_an_error_names_is_taken(
    cli, write, tmp_path, command, text, option, shown
):
    model = write("notes.py")
    model.write_text(
        "from datetime import datetime\n"
        + model.read_text()
        .replace("note_id: str", "note_id: str\n    at: datetime")
        .replace('Table("notes")', 'Table("notes", indexes=["gsi1"])')
        .replace('{note_id}"))', '{note_id}"), Key("AT", "{at}", index="gsi1"))')
    )
    call = (command[0], model, command[1], write("rows", text), "--out", "out")
    assert option[0] in cli(*call).err
    assert cli(*call, *option).code == 0
    assert shown in (tmp_path / "out").read_text("utf-8")
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("option", ["--traffic", "--requests"])
def test_a_second_file_of_figures_does_not_displace_the_first(cli, inputs, option):
    result = cli(*inputs, option, inputs[inputs.index(option) + 1])
    assert (result.code, "it takes one file" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ((), "1 item had expired at <time>2"),
        (("--now", "2019-12-31T23:00Z"), "0 items had expired at <time>2019-12-31T23:00:00Z"),
        (
            ("--now", "2020-01-01 01:00", "--timezone", "Europe/Paris"),
            "1 item had expired at <time>2020-01-01T00:00:00Z",
        ),
    ],
)
def test_expiry_is_judged_by_the_clock_or_at_the_given_time(cli, write, tmp_path, options, text):
    rows = write("passes.csv", "gate,name,until\ng,old,2020-01-01T00:00Z\n")
    call = ("report", "tests.emit.report.expiring", "--sample", rows, "--out", "p.html")
    assert cli(*call, *options).code == 0
    assert text in (tmp_path / "p.html").read_text("utf-8")


@pytest.mark.parametrize("time", ["soon", "2026-03-01T09:30", "0001-01-01T00:00+05:00"])
def test_a_time_that_names_no_instant_is_refused(cli, write, time):
    result = cli("report", write("notes.py"), "--out", "p.html", "--now", time)
    assert (result.code, "Invalid value for --now" in result.err) == (2, True)


def test_a_model_alone_makes_a_page(cli, write, tmp_path):
    assert cli("report", write("notes.py"), "--out", "notes.html")[:2] == (0, "")
    assert "client.notes_of(<wbr>user=...)" in (tmp_path / "notes.html").read_text("utf-8")


@pytest.mark.parametrize(
    "arguments", [(), ("--json", "--out", "x.html"), ("--out", "notes.py"), ("--out", ".")]
)
def test_a_wrong_call_writes_nothing(cli, write, snapshot, arguments):
    write("notes.py")
    before = snapshot()
    assert cli("report", "notes.py", *arguments).code == 2
    assert {name: data for name, data in snapshot().items() if "pycache" not in name} == before


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("traffic.toml", TRAFFIC.replace("2500", '"many"'), "traffic.toml: writes.jot.per_second"),
        ("requests.jsonl", REQUEST + "oops", "requests.jsonl:2: "),
        ("items.csv", "user,note_id\nu,a\nu,b\nu,c\n", "items.csv holds over 2 items"),
    ],
)
def test_a_bad_input_leaves_the_old_page(cli, inputs, write, monkeypatch, name, text, message):
    monkeypatch.setattr(report, "MOST_SAMPLE_ITEMS", 2)
    write(name, text)
    page = write("notes.html", "old")
    result = cli(*inputs, "--out", page)
    assert (result.code, result.out, page.read_text()) == (1, "", "old")
    assert result.err.startswith(f"error: {message}")


def test_two_runs_write_the_same_bytes(tmp_path):
    sample = tmp_path / "items.jsonl"
    sample.write_text("".join(json.dumps(plain_item(item)) + "\n" for item in ITEMS))
    command = [sys.executable, "-m", "singletable", "report", "models/daintree.py"]
    command += ["--traffic", "models/daintree_traffic.toml", "--sample", sample, "--out"]
    for seed in "12":
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        subprocess.run([*command, tmp_path / seed], cwd=ROOT, env=environment, check=True)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_the_scenario_in_the_docs_shows_what_the_command_prints(cli, write):
    page = (ROOT / "docs/capacity.md").read_text("utf-8")
    (advice,) = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    files = {
        "daintree.py": (ROOT / "models/daintree.py").read_text("utf-8"),
        "traffic.toml": (ROOT / "models/daintree_4m_traffic.toml").read_text("utf-8"),
    }

    def printed():
        for name, text in files.items():
            write(name, text)
        return cli("report", "daintree.py", "--traffic", "traffic.toml").out

    assert printed().endswith(advice)
    for name, diff in zip(files, re.findall(r"```diff\n(.*?)```", page, re.DOTALL), strict=True):
        lines = diff.splitlines(keepends=True)
        old, new = ("".join(x[1:] for x in lines if x[0] != sign) for sign in "+-")
        assert files[name].count(old) == 1
        files[name] = files[name].replace(old, new)
    assert "Forecast heat" in (after := printed()) and "is hot" not in after


def test_the_traffic_file_in_the_docs_is_valid(cli, write):
    [text] = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/capacity.md").read_text("utf-8"), re.S)
    result = cli("report", "models.daintree", "--traffic", write("traffic.toml", text))
    assert result.out.startswith("160 requests a second")


TAGGED = """\
from pydantic import BaseModel

from singletable import Key, Table

table = Table("notes", indexes=["gsi1"])


@table.entity(Key("NOTE#{note_id}", "NOTE"), Key("TAG#{tag}", "{note_id}", index="gsi1"))
class Note(BaseModel):
    note_id: str
    tag: str | None = None


table.pattern("tagged", Note, by=["tag"])
"""


@pytest.mark.parametrize(
    ("attributes", "index"),
    [
        ({"tag": "a", "gsi1_pk": "LABEL#a", "gsi1_sk": "n"}, "gsi1"),
        ({"tag": "a"}, "gsi1"),
        ({"gsi1_pk": "UNTAGGED", "gsi1_sk": "n"}, "gsi1"),
        ({"pk": "OLD#n"}, "table"),
        ({"tag": "a", "gsi1_pk": "TAG#a", "gsi1_sk": "n"}, None),
        ({}, None),
    ],
)
def test_a_sample_whose_keys_are_an_older_designs_is_warned_of(
    cli, write, tmp_path, attributes, index
):
    item = {"pk": "NOTE#n", "sk": "NOTE", "entity_type": "note", "note_id": "n"} | attributes
    rows = write("dump.jsonl", json.dumps({name: {"S": text} for name, text in item.items()}))
    result = cli("report", write("notes.py", TAGGED), "--sample", rows, "--as-is", "--out", "p")
    assert result.code == 0
    for text in (result.err, (tmp_path / "p").read_text("utf-8")):
        warned = re.findall(r"The keys of 1 Note in (\w+) are not those that this design", text)
        assert warned == ([index] if index else [])
