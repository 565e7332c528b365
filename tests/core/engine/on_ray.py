"""on_ray.py JOBS NOTES [TROUBLE...]: runs jobs on Ray, and notes who reads and writes. Troubles, for each job:

storing, writing   a worker is killed with one part, or one file of the output, begun
deciding           a worker is killed with a file of `clean`'s partitions begun, of which there are several
done               a worker is killed with a task done, but not reported
twice              every task runs again, as it would then
node=PID           this raylet is killed, with its worker, as that begins a file of the output
"""

import json
import os
import signal
import sys
from pathlib import Path

import tokmill
from tokmill.core.engine import cluster
from tokmill.corpus.clean import ledger

jobs, notes, troubles = json.loads(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]


def watched(job):
    def perform(work, directory, units):
        import ray

        from tokmill.core.engine.cluster import _perform

        def note(event, arguments):
            if not is_running or event != "open" or not str(arguments[0]).startswith(str(notes.parent / "ray")):
                return
            for moment in begun:
                die_once(moment)
            if "w" in (arguments[1] or "") and "/new/" in (path := str(arguments[0])):
                (notes / f"wrote-{job}-{Path(path).name}").touch()
                begun.add("writing")
                if f"node={os.getppid()}" in troubles:
                    (notes / f"killed-{job}-node").touch()
                    os.kill(os.getppid(), signal.SIGKILL)
                    os.kill(os.getpid(), signal.SIGKILL)
            elif "w" in (arguments[1] or "") and ".tokmill-part." in str(arguments[0]):
                begun.add("storing")
            elif "w" in (arguments[1] or "") and "/scratch/" in str(arguments[0]) and job == "cleaned":
                begun.add("deciding")

        def die_once(moment):
            if moment not in troubles:
                return
            try:
                (notes / f"killed-{job}-{moment}").touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

        (notes / f"node-{ray.get_runtime_context().get_node_id()}").touch()
        for unit in units:
            (notes / f"unit-{job}-{type(unit[0] if isinstance(unit, tuple) else unit).__name__}").touch()
        is_running, begun = True, set()
        sys.addaudithook(note)
        for _ in range(1 + ("twice" in troubles)):
            result = _perform(work, directory, units)
        is_running = False
        die_once("done")
        return result

    return perform


if "deciding" in troubles:
    assert ledger._BLOCK
    ledger._BLOCK = 8
for name, settings in jobs:
    cluster._perform = watched(Path(settings["out"]).name)
    getattr(tokmill, name)(**settings)
