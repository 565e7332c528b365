"""Tuning for a process that runs one job and ends. A program that imports tokmill keeps its own."""

import contextlib
import ctypes
import gc
import os
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's names for `mallopt`


def tune_process() -> None:
    # No job multiplies matrices, and starting OpenBLAS's threads is a third of NumPy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if os.environ.get("TOKMILL_WORKERS", "").isdecimal():
        limit_encoders(int(os.environ["TOKMILL_WORKERS"]))
    # Records hold no cycles, so collecting after every 700 objects finds nothing.
    gc.set_threshold(400_000)
    if sys.platform == "linux":
        _reuse_memory()


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def most_threads() -> int:
    """Return the most threads worth starting. More only cost memory, as each holds a unit."""
    return max(16, 2 * core_count())


def limit_encoders(workers: int) -> None:
    """Limit the threads that the encoders start by themselves."""
    os.environ.setdefault("RAYON_NUM_THREADS", str(min(workers, most_threads())))


def _reuse_memory() -> None:
    """Keep freed buffers in the process, or each unit would fault its own in again page by page."""
    with contextlib.suppress(AttributeError, OSError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 2**25)
        mallopt(_TRIM_THRESHOLD, 2**28)
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # so that Arrow reuses the same memory
