"""A program that follows a release's manual runs on today's code, with that release's models."""

import pytest

from tests.releases import FIRST, RELEASES, ROOT, SECOND, python

PAGES = "tests/test_docs.py::test_a_pages_code_runs"
README = "tests/test_docs.py::test_the_readmes_patterns_give_its_keys_and_its_client"
PROGRAMS = {
    FIRST: [PAGES, "examples"],
    SECOND: [PAGES, README, "tests/test_tutorial.py", "examples"],
}


@pytest.mark.manuals
@pytest.mark.parametrize("commit", RELEASES)
def test_its_manual_and_its_examples_run_with_its_generated_clients(checkout, commit):
    printed = python("-m", "pytest", "-q", *PROGRAMS[commit], cwd=checkout(commit), package=ROOT)
    assert b"passed" in printed


@pytest.mark.parametrize("commit", RELEASES)
def test_its_locks_need_no_change(checkout, commit):
    printed = python("-m", "singletable", "diff", cwd=checkout(commit), package=ROOT).decode()
    for model in ("daintree", "bookstore"):
        assert f"models/{model}.py: 0 changes" in printed
