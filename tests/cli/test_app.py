import os
import subprocess
import sys

import pytest

from singletable.cli.app import COMMANDS
from singletable.cli.output import progress, show_table


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(cli, command):
    code, out, _ = cli(command, "--help")
    assert (code, out.split()[:3]) == (0, ["Usage:", "singletable", command])


@pytest.mark.parametrize("call", [["frobnicate"], ["check", "--[/red]"], ["query"]])
def test_a_wrong_call_exits_2(cli, call):
    code, out, err = cli(*call)
    assert (code, out) == (2, "")
    assert "Error: " in err


def test_the_version_is_shown(cli):
    assert cli("--version").out.startswith("singletable 0.")


def test_ctrl_c_is_quiet(cli, write):
    write("notes.py", more="raise KeyboardInterrupt")
    assert cli("check", "notes.py") == (130, "", "")


def test_a_closed_pipe_is_quiet(write):
    reader, writer = os.pipe()
    os.close(reader)
    call = [sys.executable, "-m", "singletable", "describe", write("notes.py")]
    finished = subprocess.run(call, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (0, b"")


def test_check_loads_no_heavy_library(write):
    program = (
        "import sys; from singletable.cli.app import main; main(sys.argv[1:]); "
        "print({'boto3', 'jinja2', 'moto', 'rich'} & set(sys.modules))"
    )
    call = [sys.executable, "-c", program, "check", write("notes.py")]
    assert subprocess.check_output(call, text=True).endswith("0 warnings\nset()\n")


def test_an_unexpected_error_shows_a_traceback_only_when_asked(cli, write, monkeypatch):
    write("notes.py")
    monkeypatch.setattr("singletable.check", lambda table: {}["gone"])
    code, _, err = cli("check", "notes.py")
    assert (code, "KeyError: 'gone'" in err, "Traceback" in err) == (1, True, False)

    monkeypatch.setenv("SINGLETABLE_TRACEBACK", "1")
    with pytest.raises(KeyError):
        cli("check", "notes.py")


def test_a_piped_table_keeps_text_whole_and_literal(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    long = "word " * 100 + "end"
    show_table(["[b]"], [["[red]x[/blue] :smile:"], [long], ["a\nb\x1b[2J"]], title="[/]")
    title, header, _, *rows = capsys.readouterr().out.splitlines()
    assert (title, header) == ("[/]", "[b]")
    assert rows == ["[red]x[/blue] :smile:", long, r"a\nb\x1b[2J"]


def test_progress_is_shown_on_a_terminal_only(capsys, monkeypatch):
    with progress("[/x] Scanning", total=3) as advance:
        advance(3)
    assert capsys.readouterr() == ("", "")

    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with progress("[/x] Scanning", total=3) as advance:
        advance(3)
    out, err = capsys.readouterr()
    assert (out, "[/x] Scanning" in err, "3/3" in err) == ("", True, True)
