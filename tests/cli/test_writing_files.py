"""What every command that writes a file keeps to."""

import os
import subprocess
import sys

import pytest

from tests.cli.conftest import NOTES
from tests.cli.test_design import AFTER, BEFORE
from tests.serving import client_of, in_thread

WARNED = NOTES.replace('Table("notes")', 'Table("notes", indexes=["unused"])')
LOCAL_INDEX = NOTES.replace("Key, Table", "Index, Key, Table").replace(
    'Table("notes")', 'Table("notes", indexes=[Index("lsi", local=True)])'
)


def unread(call, streams=("stdout", "stderr")):
    """Runs the command with those streams in a pipe that nobody reads."""
    reader, writer = os.pipe()
    os.close(reader)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | dict.fromkeys(streams, writer)
    finished = subprocess.run([sys.executable, "-m", "singletable", *call.split()], **pipes)
    os.close(writer)
    return finished.returncode, (finished.stderr or b"").decode()


def test_design_writes_the_model_though_nobody_reads_its_output(cli, write):
    model = write("shop.py", BEFORE)
    assert unread("design shop.py --write") == (0, "")
    assert model.read_text("utf-8") == AFTER


@pytest.mark.parametrize(
    ("call", "written"),
    [
        ("build notes.py", "notes.lock.json"),
        ("init", "shop/model.py"),
        ("export notes.py --out notes.json", "notes.json"),
        ("report notes.py --out notes.html", "notes.html"),
    ],
)
def test_a_closed_pipe_stops_no_file_from_being_written(cli, write, tmp_path, call, written):
    write("notes.py", WARNED)
    assert unread(call) == (0, "")
    assert (tmp_path / written).stat().st_size > 0


def test_a_warning_that_follows_unread_results_is_still_given(cli, write):
    write("notes.py", LOCAL_INDEX)
    code, err = unread("export notes.py --out notes.json", ["stdout"])
    assert (code, "Workbench does not show local indexes" in err) == (0, True)


def test_a_closed_pipe_stops_a_listing_and_no_write_to_a_table(cli, write, tmp_path):
    with in_thread(tmp_path / "data") as url:
        write("notes.py")
        write("pyproject.toml", f'[tool.singletable.environments.local]\nendpoint_url = "{url}"')
        assert unread("sync notes.py --env local") == (0, "")
        assert unread("put notes.py Note user=u note_id=n --env local") == (0, "")
        assert client_of(url).scan(TableName="notes")["Count"] == 1
        # It ends before it has counted the items.
        assert unread("scan notes.py Note --env local", ["stdout"]) == (0, "")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
@pytest.mark.parametrize(
    ("call", "name", "text", "mode"),
    [
        ("design shop.py --write", "shop.py", BEFORE, 0o640),
        ("build notes.py --client client.py", "client.py", "", 0o640),
        ("init", "pyproject.toml", "[project]\n", 0o640),
        ("export notes.py --out notes.json --force", "notes.json", "old", 0o640),
        ("report notes.py --out notes.html", "notes.html", "old", 0o640),
        ("report notes.py --out notes.html --sample notes.csv", "notes.html", "old", 0o600),
    ],
    ids=["design", "build", "init", "export", "report", "report with a sample"],
)
def test_a_rewritten_file_keeps_its_owner_and_group(cli, write, call, name, text, mode):
    write("notes.py"), write("notes.csv", "user,note_id\nu,n\n")
    file = write(name, text)
    os.chown(file, 1234, 5678)
    file.chmod(0o640)
    assert cli(*call.split()).code == 0
    assert file.read_text("utf-8") != text
    status = file.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 5678, mode)
