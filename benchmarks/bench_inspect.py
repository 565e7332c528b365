"""A whole inspection of a Hub dataset, against a viewer on loopback, beside an interpreter that does nothing."""

import json
import sys

from benchmarks.harness import tokmill
from tests.posttraining.viewer_stand_in import serve_viewer


def run(bench):
    path = bench.corpora / "formats" / "openai_preference_input_outputs.jsonl"  # it needs all four snippets
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    with serve_viewer({"owner/set": {"default": {"train": rows}}}) as viewer:
        command = tokmill("inspect", "owner/set", "--endpoint", viewer.url)
        ours = bench.time(
            "inspect: tokmill", command, env={"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", "no_proxy": "127.0.0.1"}
        )
    bare = bench.time("inspect: a bare interpreter", [sys.executable, "-c", "pass"])
    bench.report("inspect: seconds against a viewer on loopback", ours.seconds, at_most=1)
    bench.report("inspect: times a bare interpreter", ours.seconds / bare.seconds)
