"""`tokmill COMMAND ...`"""

import json
import sys

from tokmill import catalog
from tokmill.core.base.console import run_and_exit
from tokmill.core.base.errors import SettingsError, for_terminal, suggest
from tokmill.core.base.process import limit_encoders
from tokmill.core.base.version import VERSION


def main() -> None:
    run_and_exit(lambda: run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    name, *rest = arguments or ["--help"]
    if name in ("-h", "--help", "help", "--version"):
        print(f"tokmill {VERSION}" if name == "--version" else _overview())
        return 0
    if name not in catalog.COMMANDS:
        raise SettingsError(f"unknown command {name!r}; {suggest(name, catalog.COMMANDS)}")

    from tokmill.cli.flags import parse

    job = catalog.load(catalog.COMMANDS[name])
    settings, as_json = parse(name, job, rest)
    if workers := getattr(settings, "workers", None):
        limit_encoders(workers)
    metrics = job.run(settings)
    if text := json.dumps(metrics, ensure_ascii=False, indent=2) if as_json else job.summary(metrics):
        print(for_terminal(text))
    return int(job.failed(metrics))


def _overview() -> str:
    lines = ["usage: tokmill COMMAND [options]", "", "Raw text to training-ready tokens, reproducibly."]
    for title, commands in (("Data repositories", catalog.REPOSITORY_COMMANDS), ("Jobs, with no DVC", catalog.JOBS)):
        lines += ["", f"{title}:", *(f"  {name:<12}{command.help}" for name, command in commands.items())]
    start = "Start with `tokmill init my-data && cd my-data && tokmill repro`."
    return "\n".join([*lines, "", start, "`tokmill COMMAND --help` lists a command's options."])
