"""Whole processes, timed side by side."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
# An installed package has its bytecode, and no peer is slowed by a setting of this shell.
_UNSET = ("PYTHONDONTWRITEBYTECODE", "TOKMILL_ENGINE", "TOKMILL_WORKERS", "TOKMILL_UNIT_BYTES", "RAY_ADDRESS")


def tokmill(*arguments):
    return [sys.executable, "-m", "tokmill", *arguments]


def peer(script, *arguments):
    return [sys.executable, PEERS / f"{script}.py", *arguments]


def installed(pins):
    """A folder with these packages, for the PYTHONPATH of a peer that needs them."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    folder = cache / "tokmill-peers" / "-".join([sys.implementation.cache_tag, *pins])
    if not (folder / "complete").exists():
        install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--reinstall", "--target", folder]
        subprocess.run([*install, *pins], check=True, capture_output=True)
        (folder / "complete").touch()
    return folder


def own_packages(pins):
    """The variables under which a peer imports these packages, and not ours of the same names."""
    return {"PYTHONPATH": str(installed(pins))}


def print_table(head, rows):
    if rows:
        lines = (head, ["---", *["--:"] * (len(head) - 1)], *rows)
        print("", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n", flush=True)


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float  # peak resident memory of the largest process
    processor_seconds: float = 0


@dataclass
class Bench:
    corpora: Path
    work: Path  # scratch, shared by all benchmarks of one run
    repeats: int = 3
    timings: dict = field(default_factory=dict)
    results: list = field(default_factory=list)

    def time(self, name, command, *, slow=False, env=None):
        """The median of warm runs. A `slow` command runs once. A name is measured once, whoever asks for it."""
        if name not in self.timings:
            runs = [measure(command, env) for _ in range(1 if slow else 1 + self.repeats)][-self.repeats :]
            self.note(name, runs)
        return self.timings[name]

    def note(self, name, runs):
        seconds, busy = (
            statistics.median(getattr(run, key) for run in runs) for key in ("seconds", "processor_seconds")
        )
        timing = Timing(seconds, max(run.megabytes for run in runs), busy)
        print(f"{name}: {timing.seconds:.2f} s, {timing.megabytes:.0f} MB", file=sys.stderr)
        self.timings[name] = timing
        return timing

    def report(self, what, value, *, at_least=None, at_most=None):
        met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
        bounds = {"at least": at_least, "at most": at_most}
        target = ", ".join(f"{name} {bound:.4g}" for name, bound in bounds.items() if bound is not None)
        self.results.append((what, value, target, met))

    def polish_tokenizer(self):
        out = self.work / "polish"
        if not out.exists():
            measure(tokmill("train", self.corpora / "polish", "--out", out, "--holdout", "0"))
        return out


def measure(command, env=None, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name not in _UNSET}
    environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1", "TOKMILL_PARTS": "off"} | (
        env or {}
    )
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), env=environment, cwd=cwd, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{process.args} failed:\n{log.read().decode(errors='replace')[-3000:]}")
    return Timing(
        seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, usage.ru_utime + usage.ru_stime
    )
