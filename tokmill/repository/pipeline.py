"""tokmill's part of `dvc.yaml` and `stages/`, which follows from the catalog and each job's settings."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tokmill import catalog
from tokmill.core.base import yaml_files
from tokmill.core.base.decoding import decode
from tokmill.core.base.errors import SettingsError
from tokmill.core.base.pins import VERSIONS
from tokmill.core.base.settings import describe
from tokmill.stage import HEADLINES, PIPELINE, read_pipeline

_HEADER = "# `{command}` renews the stages that tokmill wrote here. Stages of your own may stand beside them.\n"
_OLD_HEADER = "# Written by tokmill, and renewed by `{command}`. Edit params.yaml, not this.\n"
_SCRIPT = '''"""python -m stages.{script} NAME runs the job NAME of `{section}` in params.yaml."""

import tokmill

tokmill.run_stage("{section}")
'''
_OUR_KEYS = ("cmd", "deps", "params", "outs", "metrics", "plots")


def pipeline_files(
    root: Path,
    command: str = "tokmill upgrade",
    code_of: Callable[[str], list[str]] = lambda section: [],
    shown: str = HEADLINES,
) -> dict[str, str]:
    """The new text of each file, by path. The user's stages, vars and comments in dvc.yaml stay as they are.

    `code_of` gives the code that a section depends on, in tokmill's own repository; elsewhere the pins stand for it.
    `shown` is the folder for `dvc metrics diff` to show, unless dvc.yaml names one.
    """
    stages = {entry.name: _stage(section, code_of(section)) for section, entry in catalog.SECTIONS.items()}
    header = _HEADER.format(command=command)
    if (root / PIPELINE).exists():
        text = _renewed(root, stages, shown).replace(_OLD_HEADER.format(command=command), header)
    else:
        # DVC merges `vars` with params.yaml, which may therefore leave a section out.
        document = {"vars": [{section: {} for section in catalog.SECTIONS}], "metrics": [shown], "stages": stages}
        text = header + yaml_files.dump(document)
    scripts = {f"stages/{_script(s)}.py": _SCRIPT.format(script=_script(s), section=s) for s in catalog.SECTIONS}
    for name in scripts:
        if (root / name).exists() and not _is_our_script(root / name):
            raise SettingsError(f"{name} is a script of your own, and tokmill needs that name; rename it")
    package = {} if (root / "stages/__init__.py").exists() else {"stages/__init__.py": ""}
    return {PIPELINE: text, **package, **scripts}


def retired_scripts(root: Path) -> list[Path]:
    """The scripts that an earlier tokmill wrote under another name."""
    earlier = (root / f"stages/{e.name}.py" for section, e in catalog.SECTIONS.items() if _script(section) != e.name)
    return [path for path in earlier if path.exists() and _is_our_script(path)]


def path_keys(section: str) -> list[str]:
    return [name for name, field in describe(catalog.stage_model(section)).items() if field.about.path]


def _script(section: str) -> str:
    """`python stages/mine.py` would import a stages/inspect.py in the place of the standard module."""
    name = catalog.SECTIONS[section].name
    return section if name in sys.stdlib_module_names else name


def _is_our_script(path: Path) -> bool:
    return b"tokmill.run_stage(" in path.read_bytes()


def _renewed(root: Path, stages: dict[str, Any], shown: str) -> str:
    document = read_pipeline(root)
    text = decode((root / PIPELINE).read_bytes(), PIPELINE).replace("\r\n", "\n")

    def put(keys: tuple[str | int, ...], value: Any) -> None:
        nonlocal text
        text = yaml_files.with_entry(text, keys, value)

    for key, first in (("vars", [{}]), ("metrics", [shown]), ("stages", {})):
        if not document.get(key):
            put((key,), first)
            document[key] = first
    declared = {key for item in document["vars"] if isinstance(item, dict) for key in item}
    if missing := {section: {} for section in catalog.SECTIONS if section not in declared}:  # type: ignore[var-annotated]
        put(("vars", len(document["vars"])), missing)
    if not {HEADLINES, "metrics"} & set(document["metrics"]):
        put(("metrics", len(document["metrics"])), shown)
    for name, stage in stages.items():
        earlier = document["stages"].get(name)
        if earlier is not None:
            if not isinstance(earlier, dict) or earlier.get("foreach") != stage["foreach"]:
                raise SettingsError(
                    f"{PIPELINE}: `{name}` is a stage of your own, and tokmill needs that name; rename it"
                )
            stage["do"] |= {key: value for key, value in earlier.get("do", {}).items() if key not in _OUR_KEYS}
        if earlier != stage:
            put(("stages", name), stage)
    return text


def _stage(section: str, code: list[str]) -> dict[str, Any]:
    job, script = catalog.load(catalog.SECTIONS[section]), _script(section)
    # A pinned download is the same under any version, and may take hours.
    program = [] if section == "downloads" else [VERSIONS, f"stages/{script}.py"]
    shared = [job.shared_folder] if job.shared_folder else []
    steps = {
        "cmd": f"python -m stages.{script} ${{key}}",
        "deps": [*(f"${{item.{key}}}" for key in path_keys(section)), *shared, *program, *code],
        "params": [f"{section}.${{key}}"],
        # As `metrics`, the full files would bury the headlines in every table that DVC prints.
        "outs": [
            f"data/{section}/${{key}}",
            *({f"{folder}/{section}/${{key}}.json": {"cache": False}} for folder in ("metrics", HEADLINES)),
        ],
        "plots": [
            {
                f"plots/{section}/${{key}}-{plot.file}": {
                    "cache": False,
                    "template": plot.template,
                    "x": plot.x,
                    "y": plot.y,
                    "title": f"{plot.title}: ${{key}}",
                }
            }
            for plot in job.plots
        ],
    }
    return {"foreach": f"${{{section}}}", "do": {key: value for key, value in steps.items() if value}}
