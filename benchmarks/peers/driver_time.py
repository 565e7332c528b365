"""driver_time.py FILE COMMAND...: runs a tokmill command on Ray, and notes this process's own time and peak memory."""

import resource
import sys
import time
from pathlib import Path

from tokmill.cli.main import run
from tokmill.core.base.process import tune_process

tune_process()
from tokmill.core.engine.ordered import workers_sharing  # noqa: E402

workers_sharing(["."])  # starts Ray, whose time would only add noise
started = time.process_time()
run(sys.argv[2:])
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
Path(sys.argv[1]).write_text(f"{time.process_time() - started} {peak}")
