"""Write the files that follow from the code: this repository's dvc.yaml and stages/, and docs/reference.md."""

import functools
from pathlib import Path

import grimp

from tokmill import catalog
from tokmill.cli.flags import in_reading_order, shown_default
from tokmill.core.base.settings import REQUIRED, describe, kind_name
from tokmill.core.read.settings import ReadSettings
from tokmill.repository.pipeline import pipeline_files
from tokmill.repository.scaffold import write_files

ROOT = Path(__file__).parent.parent

INTRODUCTION = """\
# Reference

<!-- Written by `make generate` from each job's settings. -->

A setting has one name everywhere: the flag `--vocab-size`, the key `vocab_size` in `params.yaml`, and the argument of
`tokmill.train(input, out=..., vocab_size=...)`, which gives the metrics as a dict. A list takes its flag once or
several times. Every command but `repro` takes `--json`. In `params.yaml`, `out` and `workers` are no keys, and each
path is required and local.

The public surface is this page, the loaders (`Supervised`, `Tokens`, `SummaryScores`, `ScoreCollator`, `Planes`),
`read_records`, `run_stage`, the errors (`TokmillError`, `DataError`, `SettingsError`) and the metric keys. Modules
within `tokmill` are not part of it.

| Variable | Meaning |
|---|---|
| `TOKMILL_WORKERS` | threads to use; by default all cores |
| `TOKMILL_ENGINE`, `RAY_ADDRESS` | `threads` or [`ray`](cluster.md) |
| `TOKMILL_UNIT_BYTES` | the size of a unit of work; by default 4 MiB |
| `TOKMILL_CACHE` | where compiled kernels are kept; by default `~/.cache/tokmill` |
| `TOKMILL_DEBUG` | `1` shows the traceback behind a message |

None of them changes a byte of any output.
"""


@functools.cache
def _imports():
    return grimp.build_graph("tokmill", cache_dir=None)


def code_of(section):
    """The files and folders that a section's stage imports: a layer as a whole, but jobs and steps one by one."""
    graph = _imports()
    starts = {"tokmill.stage", f"tokmill.{catalog.SECTIONS[section].module}"}
    paths = {"tokmill/__init__.py"}
    for module in starts.union(*map(graph.find_upstream_modules, starts)) - {"tokmill"}:
        parts = module.split(".")
        path = "/".join(parts[: 3 if parts[1] in ("jobs", "steps") else 2])
        paths.add(path if (ROOT / path).is_dir() else f"{path}.py")
    return sorted(paths)


def _table(model, leave_out=()):
    rows = []
    for field in in_reading_order(model):
        if field.name not in leave_out:
            default = "required" if field.default is REQUIRED else f"`{shown_default(field)}`".replace("``", "")
            name = f"`{field.name}`" + " (positional)" * field.about.positional
            cells = (name, kind_name(field.kind), default, field.about.help.replace("<", "&lt;"))
            rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(["| Setting | Takes | Default | Meaning |", "|---|---|---|---|", *rows]) + "\n" if rows else ""


def _entry(title, text, model, leave_out=()):
    reads = issubclass(model, ReadSettings)
    table = _table(model, [*leave_out, *(describe(ReadSettings).keys() - {"input"} if reads else [])])
    return f"## {title}\n\n{text}{' It takes the [reading settings](#reading) too.' * reads}\n\n{table}".rstrip() + "\n"


def _purpose(module):
    return " ".join(module.__doc__.split("\n\n")[0].split())


def reference():
    entries = [INTRODUCTION, f"## Reading\n\n{_table(ReadSettings, ['input'])}"]
    own_model = dict(catalog.SECTIONS)
    for name, command in catalog.COMMANDS.items():
        module = catalog.load(command)
        text = _purpose(module)
        for section, entry in catalog.SECTIONS.items():
            if catalog.stage_model(section) is module.Settings:
                text += f" Its section is `{section}`, its stage `{entry.stage}`."
                del own_model[section]
        entries.append(_entry(f"`tokmill {name}`", text, module.Settings))
    for section, entry in own_model.items():
        text = f"{_purpose(catalog.load(entry))} Its stage is `{entry.stage}`."
        entries.append(_entry(f"Section `{section}`", text, catalog.stage_model(section), ["out"]))
    return "\n".join(entries)


def generated():
    return pipeline_files("make generate", code_of) | {"docs/reference.md": reference()}


if __name__ == "__main__":
    write_files(ROOT, generated())
