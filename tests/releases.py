"""The released commits, taken from git."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RELEASES = FIRST, SECOND = "6ede701", "aff4033"


def unpacked(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout has no history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    # Apart, so that the release's own package is imported only where that is wanted.
    (folder / "package").mkdir()
    (folder / "singletable").rename(folder / "package/singletable")
    return folder


def python(*arguments, cwd, package):
    """Runs with the singletable that is in `package`. Other modules come first from `cwd`."""
    environment = {name: v for name, v in os.environ.items() if not name.startswith("PYTEST_")}
    environment["PYTHONPATH"] = str(package)
    finished = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True
    )
    assert finished.returncode == 0, (finished.stdout + finished.stderr).decode()[-5000:]
    return finished.stdout
