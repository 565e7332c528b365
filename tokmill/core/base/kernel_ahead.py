"""On a machine's first run, a second process compiles the kernels that the job needs later."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator

from tokmill.core.base.kernel import before_compiling
from tokmill.core.base.process import core_count


@contextlib.contextmanager
def compiling_ahead(rehearsal: Callable[..., object], *arguments: int) -> Iterator[None]:
    """If a kernel must be compiled within this block, run `rehearsal` beside it, which fills the cache with its own."""
    started: list[subprocess.Popen[bytes]] = []

    def start() -> None:
        if not started and core_count() > 1:
            program = f"from {rehearsal.__module__} import {rehearsal.__name__} as run; run(*{arguments})"
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
            command = [sys.executable, "-P", "-c", f"import gc, os; gc.disable(); {program}; os._exit(0)"]
            with contextlib.suppress(OSError):  # whatever it leaves undone, this process compiles
                quiet = subprocess.DEVNULL
                started.append(subprocess.Popen(command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet))

    before_compiling.append(start)
    try:
        yield
        for process in started:
            process.wait()
    finally:
        before_compiling.remove(start)
        for process in started:
            process.kill()
            process.wait()
