"""How a command or a stage ends: with an exit code, and at most one message."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import NoReturn

from tokmill.core.base.errors import TokmillError, for_terminal
from tokmill.core.base.process import tune_process


def run_and_exit(action: Callable[[], int]) -> NoReturn:
    """Run a command, and exit with its code or with one message. TOKMILL_DEBUG=1 shows the traceback."""
    tune_process()
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(encoding="utf-8", errors="backslashreplace")
    # Whatever `sys.stderr` is at the time: a progress bar replaces it, to print above itself.
    handler = logging.StreamHandler(SimpleNamespace(write=lambda text: sys.stderr.write(text)))
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    logging.getLogger("tokmill").handlers = [handler]
    logging.getLogger("tokmill").propagate = False
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    try:
        code = action()
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 141
    except (TokmillError, OSError, MemoryError, ModuleNotFoundError, KeyboardInterrupt) as error:
        if os.environ.get("TOKMILL_DEBUG"):
            raise
        message, code = _explained(error)
        print(f"error: {for_terminal(message)}", file=sys.stderr)
    gc.freeze()  # so that the interpreter does not search every object for garbage on its way out
    sys.exit(code)


def _explained(error: BaseException) -> tuple[str, int]:
    if isinstance(error, TokmillError):
        return str(error), error.exit_code
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error), 1
    if isinstance(error, MemoryError):
        return "out of memory; use fewer --workers, or for training set --max-memory", 1
    if isinstance(error, ModuleNotFoundError):
        remedy = "install tokmill again without --no-deps, which serves only the loaders"
        return f"the commands need the whole install, and the module {error.name} is missing; {remedy}", 2
    return "interrupted", 130
