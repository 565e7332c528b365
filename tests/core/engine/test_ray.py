"""The same bytes on a real Ray cluster. Everything stays on loopback."""

import contextlib
import ipaddress
import json
import os
import re
import subprocess
import sys

import pytest

import tokmill
from tests.core.read.saved import save
from tests.support import ROOT, cli, folder_bytes, refusal, run, write_jsonl
from tokmill.core.engine.cluster import TESTED_RAY

pytestmark = pytest.mark.full

SAMPLES = ROOT / "data/samples"
RAY = {
    "TOKMILL_ENGINE": "ray",
    "TOKMILL_UNIT_BYTES": "3000",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray takes 127.0.0.1, and looks up no address
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ADDRESS": "",
}


@contextlib.contextmanager
def two_nodes(environment):
    """Gives a function that returns the address and the second raylet's id. Given names, it replaces that node."""
    command, pipe = [sys.executable, ROOT / "tests/core/engine/two_nodes.py"], subprocess.PIPE
    environment = {name: value for name, value in (environment | RAY).items() if name != "RAY_ADDRESS"}
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as cluster:
        lines = (line.split() for line in cluster.stdout if line.startswith("127.0.0.1:"))
        told = [next(lines)]

        def nodes(*, second_lacks=None):
            if second_lacks is not None:
                print(*second_lacks, file=cluster.stdin, flush=True)
                told.append(next(lines))
            return told[-1]

        yield nodes


@pytest.fixture(scope="module")
def address():
    with two_nodes(os.environ) as nodes:
        yield nodes()[0]


def test_two_nodes_give_the_bytes_of_a_local_run_although_workers_are_killed(address, small_tokenizer, tmp_path):
    lines = (SAMPLES / "text/polish.txt").read_text("utf-8").splitlines()
    text = str(save(tmp_path / "in", "groups-.parquet", [{"text": line} for line in lines]))
    jobs = [
        ("count", {"input": text, "cap_per_source": 9000, "holdout": 0.1}),
        ("sft", {"input": str(SAMPLES / "toolcalls"), "tokenizer": str(small_tokenizer)}),
        ("planes", {"input": str(SAMPLES / "greek/corpus.jsonl")}),
        ("shard", {"input": text, "tokenizer": str(small_tokenizer), "format": "megatron", "shuffle": 1}),
    ]
    notes = same_on_ray(address, {name: (name, settings) for name, settings in jobs}, tmp_path, "off")
    assert len(list(notes.glob("node-*"))) == 2 and len(list(notes.glob("killed-*-done"))) == len(jobs)
    assert (notes / "unit-shard-RowGroupUnit").exists()  # a reference, which the worker reads for itself


def test_with_a_shared_store_workers_read_files_and_write_parts_and_outputs(address, small_tokenizer, tmp_path):
    lines = (SAMPLES / "text/polish.txt").read_text("utf-8").splitlines()
    for at, form in enumerate(["groups-.parquet", "packed-.jsonl.zst", "groups-.parquet", "packed-.jsonl.zst"]):
        save(tmp_path / f"in/{at}", form, [{"text": line} for line in lines[at::4]])
    sharding = {"input": str(tmp_path / "in"), "tokenizer": str(small_tokenizer), "holdout": 0.1}
    jobs = {
        "count": ("count", {"input": str(tmp_path / "in"), "holdout": 0.1}),
        "by_file": ("shard", sharding | {"per_file": True, "shuffle": 1}),
        "mixed": ("shard", sharding | {"temperature": 2, "format": "llmc"}),
    }
    notes = same_on_ray(address, jobs, tmp_path, tmp_path / "ray/parts")
    killed = {path.name.removeprefix("killed-") for path in notes.glob("killed-*")}
    assert {"count-storing", "by_file-storing", "by_file-writing"} <= killed and len(list(notes.glob("node-*"))) == 2
    assert not list(notes.glob("unit-*Unit"))  # no text went through the driver


def same_on_ray(address, jobs, home, parts, troubles=("storing", "writing", "done")):
    """Runs each job here and on Ray, where workers get killed. Gives the folder of their notes."""
    for out, (name, settings) in jobs.items():
        getattr(tokmill, name)(**settings, out=home / "local" / out)
    on_ray = [(name, settings | {"out": str(home / "ray/out" / out)}) for out, (name, settings) in jobs.items()]
    (notes := home / "notes").mkdir()
    environment = RAY | {"RAY_ADDRESS": address, "TOKMILL_PARTS": str(parts)}
    command = [sys.executable, ROOT / "tests/core/engine/on_ray.py", json.dumps(on_ray), notes, *troubles]
    (notes / "stderr").write_text(run(*command, env=environment, check=True).stderr)
    assert folder_bytes(home / "ray/out") == folder_bytes(home / "local")
    return notes


def test_a_fault_on_a_worker_is_still_one_message(address, tmp_path):
    write_jsonl(tmp_path / "a.jsonl", ['{"text": ' + "[" * 300 + "]" * 300 + "}"])
    done = cli("count", "a.jsonl", "--out", "out", cwd=tmp_path, env=RAY | {"RAY_ADDRESS": address})
    assert refusal(done).startswith("error: a.jsonl:1: a record is nested")


def test_a_warning_of_a_workers_reader_is_said_once_by_the_driver(address, tmp_path):
    (tmp_path / "in").mkdir()
    for name in "abcd":
        (tmp_path / f"in/{name}.csv").write_text(f"My title,\nid,text\n1,the mill of {name}\n")
    environment = RAY | {"RAY_ADDRESS": address, "TOKMILL_PARTS": str(tmp_path / "parts")}
    for reused in (0, 4):
        done = cli("count", "in", "--holdout", 0, "--out", "out", cwd=tmp_path, env=environment, check=True)
        assert re.findall(r"in/(.)\.csv: line 2 is taken as the header", done.stderr) == [*"abcd"]
        assert f"{reused} of 4 files reused" in done.stderr


def test_with_no_address_a_local_ray_starts_and_calls_no_outside_address(tmp_path):
    tokmill.count(SAMPLES / "text", out=tmp_path / "local")
    trace = [
        "strace",
        "--follow-forks",
        "--seccomp-bpf",
        "-e",
        "trace=connect,sendto,sendmsg",
        "-o",
        tmp_path / "trace",
    ]
    command = [sys.executable, "-m", "tokmill", "count", SAMPLES / "text", "--out", tmp_path / "ray"]
    unset = [f"--unset={name}" for name in RAY if name.startswith("RAY_")]  # tokmill must set these itself
    run(*trace, "env", *unset, *command, env=RAY, check=True)
    assert folder_bytes(tmp_path / "ray") == folder_bytes(tmp_path / "local")
    called = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?(.*?)"', (tmp_path / "trace").read_text())
    assert called and {address for address in called if not ipaddress.ip_address(address).is_loopback} == set()


def test_a_ray_whose_connections_are_not_traced_is_refused(tmp_path):
    (tmp_path / "ray.py").write_text('__version__ = "2.99.0"')
    done = cli("count", SAMPLES / "text", "--out", "out", cwd=tmp_path, env=RAY)
    assert f"ray=={TESTED_RAY}.*" in refusal(done, 2)
    assert f'"ray>={TESTED_RAY},<' in (ROOT / "pyproject.toml").read_text()
