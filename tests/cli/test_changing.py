"""diff, migrate and audit, as a user runs them."""

import json
import os
import runpy
import socket
import textwrap

import pytest

from singletable.cli.audit import item_progress
from tests.admin.designs import put, stored, writes

FUNCTIONS = """
from model import Note

from singletable.admin.migrate import fill


@fill(Note, "rank")
def rank(old):
    print("not part of the results")
    return int(old["note_id"])
"""


@pytest.fixture
def changed(cli, write, dynamodb):
    """A table of two notes, whose model has gained a required field since it was built."""
    model = write("model.py")
    assert cli("build", "model.py", "--lock", "model.lock.json").code == 0
    unchanged = (
        "model.py: 0 changes since revision 1 of model.lock.json\n"
        "Next: `singletable status model.py` tells whether a table has caught up.\n"
    )
    assert cli("diff", "model.py") == (0, unchanged, "")
    dynamodb.open(runpy.run_path(str(model))["table"])
    for note in "12":
        put(dynamodb, "notes", pk="USER#ada", sk=f"NOTE#{note}")
    write("model.py", model.read_text().replace("note_id: str\n", "note_id: str\n    rank: int\n"))
    write("fills.py", FUNCTIONS)
    dynamodb.requests.clear()


def test_a_change_goes_from_diff_to_a_new_lock(cli, changed, dynamodb):
    code, out, _ = cli("diff", "model.py")
    assert code == 1
    assert "needs a backfill [field-required] Note.rank is new and required" in out
    assert out.endswith("Next: change the model as shown, and run `singletable diff model.py`.\n")
    assert cli("status", "model.py").code == 1
    code, out, _ = cli("audit", "model.py")
    assert code == 1
    assert "notes: [invalid] Note at pk='USER#ada', sk='NOTE#1': rank: Field required" in out

    code, out, _ = cli("migrate", "model.py", "--functions", "fills.py")
    assert (code, writes(dynamodb)) == (0, [])
    assert out.endswith(
        "Read 2 items. Plan:\n  rewrite 2 Note\n  fill Note.rank in 2 items\n"
        "About 4 read and 2 write units.\nNothing was written.\nRevision 2 is not recorded.\n"
        "Next, once no older code runs: "
        "`singletable migrate model.py --functions fills.py --write --final`.\n"
    )
    code, _, err = cli("migrate", "model.py", "--functions", "fills.py", "--write")
    assert code == 0 and "Migrating items: 2\n" in err
    assert [item["rank"] for item in stored(dynamodb, "notes")] == [{"N": "1"}, {"N": "2"}]
    out = cli("migrate", "model.py", "--write", "--final").out
    assert "nothing to write" in out
    assert out.endswith("The table records revision 2.\nNext: `singletable status model.py`.\n")
    code, out, _ = cli("status", "model.py")
    assert (code, out.splitlines()[-2:]) == (
        0,
        [
            "The table needs nothing.",
            "Next, once every environment is done: `singletable build model.py --migrated`.",
        ],
    )

    code, out, _ = cli("audit", "model.py")
    assert code == 0
    assert "Read 2 items: 2 Note, 0 guards, 0 expired.\nFound 0 problems.\nNext" in out
    assert cli("build", "model.py").code == cli("build", "model.py", "--migrated").code == 0
    assert cli("diff", "model.py").code == 0


def test_a_change_that_is_not_yet_built_cannot_be_marked_as_migrated(cli, changed, snapshot):
    before, result = snapshot(), cli("build", "model.py", "--migrated")
    assert (result.code, snapshot()) == (1, before) and "without --migrated" in result.err


def test_each_command_gives_json(cli, changed, dynamodb):
    put(dynamodb, "notes", pk="USER#ada", sk="NOTE#x")
    (found,) = json.loads(cli("diff", "model.py", "--json").out)
    assert (found["routine"], found["changes"][0]["field"]) == (False, "rank")
    code, out, _ = cli("migrate", "model.py", "--functions", "fills.py", "--write", "--json")
    result = json.loads(out)
    assert (code, result["rewritten"], result["totals"]["failed"]) == (1, {"Note": 2}, 1)
    standing = json.loads(cli("status", "model.py", "--json").out)
    assert (standing["current"], standing["plan"][0]["limits"][0]["kind"]) == (False, "optional")
    report = json.loads(cli("audit", "model.py", "--json").out)
    assert (report["clean"], report["found"]) == (False, {"invalid": 1})
    assert report["problems"][0]["key"] == {"pk": {"S": "USER#ada"}, "sk": {"S": "NOTE#x"}}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["audit", "--table-name", "nothing"], 'the table "nothing" does not exist'),
        (["migrate", "--write", "--table-name", "nothing"], 'the table "nothing" does not exist'),
        (["migrate", "--write", "--lock", "fills.py"], "the lock fills.py is damaged"),
        (["status", "--table-name", "nothing"], 'the table "nothing" does not exist'),
        (["diff", "--lock", "absent.json"], "cannot read the lock absent.json"),
        (["migrate", "--write", "--functions", "model.py"], "has no @fill or @transform"),
        (["migrate", "--write", "--functions", "absent.py"], "absent.py does not exist"),
        (["migrate", "--write", "--entity", "Notes"], 'Did you mean "Note"?'),
        (["migrate", "--write", "--checkpoint", "no/at.json"], "no/at.json"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(cli, changed, dynamodb, arguments, message):
    code, out, err = cli(arguments[0], "model.py", *arguments[1:])
    lines = [line for line in err.splitlines() if not line.startswith("Changing the table")]
    assert (code, out, len(lines), writes(dynamodb)) == (1, "", 1, [])
    assert message in err


def test_a_segment_past_the_last_is_a_wrong_call(cli, changed):
    assert cli("migrate", "model.py", "--segments", "2", "--segment", "2").code == 2


@pytest.mark.parametrize("command", ["audit", "migrate"])
def test_missing_credentials_get_one_line(cli, write, monkeypatch, command):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        if name not in ("AWS_DEFAULT_REGION", "AWS_EC2_METADATA_DISABLED"):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setattr("boto3.DEFAULT_SESSION", None)
    cli("build", write("model.py"), "--lock", "model.lock.json")
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.getsockname()[1]}")
        code, out, err = cli(command, "model.py")
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert "set AWS_ACCESS_KEY_ID" in err


def test_a_log_ends_with_the_whole_count(capsys):
    with item_progress("Reading items") as advance:
        advance(3)
        advance(9)
    assert capsys.readouterr().err == "Reading items: 12\n"


def test_the_printed_stub_is_a_file_of_functions(cli, write, dynamodb):
    model = write("model.py")
    text = model.read_text().replace("note_id: str\n", "note_id: str\n    tax: int = 0\n")
    cli("build", write("model.py", text), "--lock", "model.lock.json")
    dynamodb.open(runpy.run_path(str(model))["table"])
    put(dynamodb, "notes", pk="USER#ada", sk="NOTE#1", tax={"N": "1"})
    write("model.py", text.replace("    tax: int = 0\n", ""))
    out = cli("diff", "model.py").out
    stub = textwrap.dedent(out.partition("a functions file:\n")[2].partition("Steps:")[0])
    write("stub.py", stub.replace("# drop", "drop"))
    code, out, _ = cli("migrate", "model.py", "--functions", "stub.py", "--write", "--final")
    assert (code, "drop Note.tax from 1 item" in out) == (0, True)
    assert "tax" not in stored(dynamodb, "notes")[0]
    assert cli("migrate", "model.py", "--forget").out.startswith("Deleted the table's record.\n")


def test_keep_old_points_to_its_upgrade_step(cli, changed):
    code, _, err = cli("migrate", "model.py", "--write", "--keep-old")
    assert code == 2 and "CHANGELOG" in err
