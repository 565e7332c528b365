import shutil

import pytest

from tests.repository.helpers import manual_blocks
from tests.support import ROOT, run
from tokmill.repository import init


@pytest.fixture(scope="session")
def first_week(tmp_path_factory):
    """The repository of docs/team.md: its input is DVC's, and its results are committed and pushed to ../store."""
    root = tmp_path_factory.mktemp("team") / "first"
    init.run(init.Settings(dir=str(root)))
    params, commands = manual_blocks("team.md")
    (root / "params.yaml").write_text(params)
    shutil.copytree(ROOT / "data/samples/text", root / "data/raw")
    run("bash", "-ec", commands, cwd=root, check=True)
    return root.parent


@pytest.fixture
def first(first_week, tmp_path, monkeypatch):
    """A copy of it, as the working folder."""
    root = shutil.copytree(first_week, tmp_path / "team") / "first"
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def new(tmp_path, monkeypatch):
    init.run(init.Settings(dir=str(tmp_path), recipe="greek"))
    monkeypatch.chdir(tmp_path)
    return tmp_path
