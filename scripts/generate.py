"""Write the files that follow from the code: this repository's dvc.yaml and stages/, the reference, and the stub."""

import tomllib
from pathlib import Path

from scripts.stub import STUB, stub
from tokmill import catalog
from tokmill.cli.flags import in_reading_order, shown_default
from tokmill.core.base.settings import REQUIRED, describe, kind_name
from tokmill.core.engine.code_key import files_of, reached
from tokmill.core.read.settings import ReadSettings
from tokmill.repository import pipeline
from tokmill.repository.scaffold import shared_folder_files, write_files
from tokmill.repository.upgrade import renewed_pipeline
from tokmill.stage import PIPELINE
from tokmill.versioning.pins import LIBRARIES, REQUIREMENTS, VERSIONS, read_pins, versions_text

ROOT = Path(__file__).parent.parent

INTRODUCTION = """\
# Reference

<!-- Written by `make generate` from each job's settings. -->

A setting has one name everywhere: the flag `--vocab-size`, the key `vocab_size` in `params.yaml`, and the argument of
`tokmill.train(input, out=..., vocab_size=...)`, which gives the metrics as a dict. A list takes its flag once or
several times. Every command but `repro` takes `--json`. In `params.yaml`, `out` and `workers` are no keys, and each
path is required and local.

The public surface is this page, [the Python interface](python.md) and the metric keys. Modules within `tokmill` are
not part of it.

| Variable | Meaning |
|---|---|
| `TOKMILL_WORKERS` | threads to use; by default all cores |
| `TOKMILL_ENGINE`, `RAY_ADDRESS` | `threads` or [`ray`](cluster.md) |
| `TOKMILL_UNIT_BYTES` | the size of a unit of work; by default 4 MiB |
| `TOKMILL_CACHE` | where compiled kernels are kept; by default `~/.cache/tokmill` |
| `TOKMILL_PARTS`, `TOKMILL_PARTS_MAX` | where [stored parts](growing.md#the-store) are kept, and their bound |
| `TOKMILL_NO_FAST_PATH` | `1` encodes with `tokenizers` alone |
| `TOKMILL_DEBUG` | `1` shows the traceback behind a message |

None of them changes a byte of any output.
"""


def code_of(section):
    """Return the files and folders that a section's stage imports: each folder as a whole, where it holds no other."""
    paths = {"tokmill/__init__.py"}
    for file in reached(files_of(["tokmill.stage", f"tokmill.{catalog.SECTIONS[section].module}"])):
        if file.name != "__init__.py":
            holds_packages = any(file.parent.glob("*/__init__.py"))
            paths.add((file if holds_packages else file.parent).relative_to(ROOT).as_posix())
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


def _purpose(job):
    return " ".join(job.about.split("\n\n")[0].split())


def reference():
    entries = [INTRODUCTION, f"## Reading\n\n{_table(ReadSettings, ['input'])}"]
    own_model = dict(catalog.SECTIONS)
    for name, command in catalog.COMMANDS.items():
        job = catalog.load(command)
        text = _purpose(job)
        for section, entry in catalog.SECTIONS.items():
            if catalog.stage_model(section) is job.settings:
                text += f" Its section is `{section}`, its stage `{entry.name}`."
                del own_model[section]
        entries.append(_entry(f"`tokmill {name}`", text, job.settings))
    for section, entry in own_model.items():
        text = f"{_purpose(catalog.load(entry))} Its stage is `{entry.name}`."
        entries.append(_entry(f"Section `{section}`", text, catalog.stage_model(section), ["out"]))
    return "\n".join(entries)


def versions():
    """The pins of requirements.txt that decide bytes: the libraries, and the packages that hold the samples."""
    samples = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["samples"]
    pins = read_pins(ROOT / REQUIREMENTS)
    names = {*LIBRARIES, *(pin.partition("==")[0] for pin in samples)}
    return versions_text({name: version for name, version in pins.items() if name in names})


def generated():
    files = {VERSIONS: versions(), "docs/reference.md": reference(), STUB: stub()}
    files[PIPELINE] = renewed_pipeline(ROOT, pipeline.document(code_of))
    return pipeline.scripts(ROOT) | shared_folder_files(ROOT) | files


if __name__ == "__main__":
    write_files(ROOT, generated())
