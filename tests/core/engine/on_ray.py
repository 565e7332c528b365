"""Runs jobs on Ray, noting which nodes work. In each job, the first worker to finish a unit is killed."""

import json
import os
import signal
import sys
from pathlib import Path

import tokmill
from tokmill.core.engine import reading

jobs, notes = json.loads(sys.argv[1]), Path(sys.argv[2])


def run_or_die(job):
    def run(work, task):
        import ray

        from tokmill.core.engine.reading import _run

        (notes / f"node-{ray.get_runtime_context().get_node_id()}").touch()
        (notes / f"unit-{type(task[0]).__name__}").touch()
        result = _run(work, task)
        try:
            (notes / f"killed-{job}").touch(exist_ok=False)
        except FileExistsError:
            return result
        os.kill(os.getpid(), signal.SIGKILL)

    return run


for name, settings in jobs:
    reading._run = run_or_die(name)
    getattr(tokmill, name)(**settings)
