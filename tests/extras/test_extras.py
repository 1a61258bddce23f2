"""Each extra works when it is installed alone. The dev group would hide a package that it lacks."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.search.clusters import served_imitation
from tests.serving import in_thread

pytestmark = pytest.mark.extras
ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
UV = (sys.executable, "-m", "uv", "--quiet")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True)
    (file,) = folder.iterdir()
    return file


@pytest.mark.parametrize("extra", ["none", *PROJECT["optional-dependencies"]])
def test_an_extra_works_in_a_new_environment(extra, wheel, tmp_path):
    environment, project = tmp_path / "environment", tmp_path / "project"
    wanted = wheel if extra == "none" else f"{wheel}[{extra}]"
    subprocess.run([*UV, "venv", "--python", sys.executable, environment], check=True)
    subprocess.run([*UV, "pip", "install", "--python", environment, wanted], check=True)
    project.mkdir()
    inherited = {n: v for n, v in os.environ.items() if not n.startswith(("PYTHON", "PYTEST_"))}

    with in_thread(tmp_path / "data") as dynamodb, served_imitation() as cluster:
        use = [environment / "bin/python", "-P", Path(__file__).with_name("uses.py"), extra]
        addresses = {"AWS_ENDPOINT_URL": dynamodb, "CLUSTER_URL": cluster}
        subprocess.run(use, cwd=project, env=inherited | addresses, check=True)
