"""Runs the manual: each page's Python blocks, in order, as one module, and then its tests."""

import re
import subprocess
import sys
from textwrap import indent

import pytest
from moto import mock_aws

from singletable.testing import MockDynamoDB
from tests.manual import BLOCK, ROOT, run_blocks

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def name_of(page):
    return page.name


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=name_of
)
def test_a_pages_code_runs(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    with mock_aws():
        module = run_blocks(page, page.read_text("utf-8"), monkeypatch)
    for name, test in vars(module).items():
        if name.startswith("test_"):
            with MockDynamoDB() as dynamodb:
                test(dynamodb)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_manual_is_short_and_its_guides_teach_the_generated_client():
    guides, _, reference = (ROOT / "mkdocs.yml").read_text("utf-8").partition("- Reference:")
    texts = {page.name: page.read_text("utf-8") for page in ROOT.glob("docs/*.md")}
    assert [name for name in texts if f"- {name}" not in guides + reference] == []
    assert sum(len(text.split()) for text in texts.values()) <= 44_700
    taught = [text for name, text in texts.items() if f"- {name}" in guides]
    assert sum(len(text.split()) for text in taught) <= 15_000
    assert re.findall(r"\b(?:db|tx)\[|\battr\(|\bDatabase\(", "".join(taught)) == []


def test_the_readmes_patterns_give_its_keys_and_its_client(tmp_path):
    text = (ROOT / "README.md").read_text("utf-8")
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    (tmp_path / "shop.py").write_text(blocks["python"])
    (tmp_path / "test_shop.py").write_text(
        "from datetime import UTC, datetime\nfrom shop import *\nfrom client import *\n"
        f"def test_it(dynamodb):\n    dynamodb.open(Shop)\n{indent(blocks['py'], '    ')}"
    )

    def run(command):
        arguments = [sys.executable, "-m", *command.split()]
        return subprocess.check_output(arguments, cwd=tmp_path, text=True)

    assert blocks["text"] in run("singletable design shop.py --write")
    run("singletable build shop.py --client client.py")
    assert "1 passed" in run("pytest")
