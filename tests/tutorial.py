"""Follows docs/tutorial.md as a reader would.

A block after "Save this as `FILE`:" or "add this to `FILE`:" goes into that file, and a diff after
"Change `FILE`:" is applied to it. Each command of an `sh` block is run, and the lines of a `text`
block must be in the last one's output.
"""

import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.serving import in_process

PAGE = Path(__file__).parents[1] / "docs/tutorial.md"
BLOCK = re.compile(
    r"(?:(Save|[Aa]dd|Change)\s(?:this\s(?:as|to)\s)?`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```",
    re.DOTALL | re.MULTILINE,
)
INSTALLING = ("python3 -m venv", "pip install")  # tests/test_install.py does these


def follow(folder, terraform, aws=None):
    """`terraform` takes that program's arguments. `aws` stands for AWS; by default, the server."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        local = f"127.0.0.1:{free.getsockname()[1]}"
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "AWS_ENDPOINT_URL": aws or f"http://{local}",
    }

    def shell(command):
        done = subprocess.run(
            ["bash", "-c", command], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == command.endswith("# fails"), done.stdout + done.stderr
        return done.stdout + done.stderr

    printed = ""
    with ExitStack() as servers:
        for verb, file, language, text in BLOCK.findall(PAGE.read_text("utf-8")):
            text = text.replace("127.0.0.1:8000", local)
            if verb == "Change":
                old, new = (line[1:] for line in text.splitlines())
                source = (folder / file).read_text()
                assert source.count(old) == 1
                (folder / file).write_text(source.replace(old, new))
            elif file:
                with (folder / file).open("w" if verb == "Save" else "a") as target:
                    target.write(text)
            elif language == "text":
                rest = iter(printed.splitlines())
                for line in text.splitlines():
                    shown = re.compile(rf"(^|\s){re.escape(line)}(\s|$)")
                    assert any(map(shown.search, rest)), f"{line!r} is not in:\n{printed}"
            else:
                assert language == "sh", f"nothing would test this block:\n{text}"
                for command in text.replace("\\\n", "").splitlines():
                    if command.startswith("singletable serve"):
                        servers.enter_context(in_process(*command.split()[2:], cwd=folder))
                    elif command.startswith("terraform"):
                        terraform(shell, *command.split()[1:])
                    elif not command.startswith(INSTALLING):
                        printed = shell(command)
