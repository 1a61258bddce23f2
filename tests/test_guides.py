"""Runs the guides that start from patterns: designs their keys, builds the client, and calls it."""

import re
import subprocess
import sys
from pathlib import Path
from textwrap import indent

ROOT = Path(__file__).parent.parent


def test_the_guide_to_lists_runs(tmp_path):
    text = (ROOT / "docs/lists.md").read_text("utf-8")
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    (tmp_path / "model.py").write_text(blocks["python"])
    (tmp_path / "test_it.py").write_text(
        "from model import *\nfrom client import *\n"
        f"def test_it(dynamodb):\n    desk = dynamodb.open(Desk)\n{indent(blocks['py'], '    ')}"
    )
    for command in (
        "singletable design model.py --write",
        "singletable build model.py --client client.py",
        "pytest",
    ):
        subprocess.run([sys.executable, "-m", *command.split()], cwd=tmp_path, check=True)
