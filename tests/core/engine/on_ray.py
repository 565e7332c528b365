"""Runs jobs on Ray, noting who reads and writes. In each job, a worker is killed midway through each of the two."""

import json
import os
import signal
import sys
from pathlib import Path

import tokmill
from tokmill.core.engine import cluster

jobs, notes = json.loads(sys.argv[1]), Path(sys.argv[2])


def watched(job):
    def perform(work, directory, units):
        import ray

        from tokmill.core.engine.cluster import _perform

        def note(event, arguments):
            if not is_running or event != "open" or not str(arguments[0]).startswith(str(notes.parent / "ray")):
                return
            if "w" in (arguments[1] or ""):
                die_once("storing" if ".tokmill-part." in str(arguments[0]) else "writing")

        def die_once(moment):
            try:
                (notes / f"killed-{job}-{moment}").touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

        (notes / f"node-{ray.get_runtime_context().get_node_id()}").touch()
        for unit in units:
            (notes / f"unit-{job}-{type(unit[0] if isinstance(unit, tuple) else unit).__name__}").touch()
        is_running = True
        sys.addaudithook(note)
        result = _perform(work, directory, units)
        is_running = False
        die_once("done")
        return result

    return perform


for name, settings in jobs:
    cluster._perform = watched(Path(settings["out"]).name)
    getattr(tokmill, name)(**settings)
