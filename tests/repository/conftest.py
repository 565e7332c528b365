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
    _, params, commands = manual_blocks("team.md")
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


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """The environment that leads a client to moto's server on loopback, and a client."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    (empty := tmp_path_factory.mktemp("aws") / "empty").touch()  # in the place of the user's own files
    environment = {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(empty),
        "AWS_SHARED_CREDENTIALS_FILE": str(empty),
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        client = boto3.client("s3", endpoint_url=endpoint)
        client.create_bucket(Bucket="bucket")
    yield environment, client
    server.stop()
