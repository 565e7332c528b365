"""driver_time.py FILE COMMAND...: runs a tokmill command, and notes the processor time of this process alone."""

import sys
import time
from pathlib import Path

from tokmill.cli.main import run
from tokmill.core.base.process import tune_process

tune_process()
run(sys.argv[2:])
Path(sys.argv[1]).write_text(str(time.process_time()))
