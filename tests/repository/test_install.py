"""From an empty environment outside the checkout to a first result."""

import shutil
import sys

import pytest

from tests.support import ROOT, run

pytestmark = pytest.mark.full


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_tokmill_runs_the_starter(origin, tmp_path):
    source = tmp_path / "source"
    for name in run("git", "ls-files", "-z", "--cached", cwd=ROOT, check=True).stdout.split("\0")[:-1]:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    if origin == "wheel":
        run("uv", "build", "--wheel", source, "--out-dir", tmp_path, check=True)
        (package,) = tmp_path.glob("*.whl")
    else:
        for arguments in (["init"], ["add", "-A"], ["commit", "-m", "All"]):
            run("git", *arguments, cwd=source, check=True)
        package = f"git+{source.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env", check=True)
    pinned = ["--constraint", ROOT / "requirements.txt"]
    run("uv", "pip", "install", "--python", tmp_path / "env/bin/python", *pinned, package, check=True)
    shutil.rmtree(source)

    # Not activated, and with no other environment on PATH.
    tokmill, bare = tmp_path / "env/bin/tokmill", {"PATH": "/usr/bin:/bin", "PYTHONPATH": ""}
    run(tokmill, "init", "d", cwd=tmp_path, env=bare, check=True)
    run(tokmill, "repro", cwd=tmp_path / "d", env=bare, check=True)
    assert run(tokmill, "verify", cwd=tmp_path / "d", env=bare, check=True).stdout.count(": ok") == 10
    assert f"tokmill @ {'git+' * (origin == 'git')}file://" in (tmp_path / "d/requirements.txt").read_text()
