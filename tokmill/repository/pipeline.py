"""`dvc.yaml` and `stages/`, which follow from the catalog and each job's settings."""

from collections.abc import Callable
from typing import Any

import yaml

from tokmill import catalog
from tokmill.core.base.pins import REQUIREMENTS
from tokmill.core.base.settings import describe

_HEADER = "# Written by tokmill, and renewed by `{command}`. Edit params.yaml, not this.\n"
_STAGE = '''"""python -m stages.{stage} NAME runs the job NAME of `{section}` in params.yaml."""

import tokmill

tokmill.run_stage("{section}")
'''


def pipeline_files(
    command: str = "tokmill upgrade", code_of: Callable[[str], list[str]] | None = None
) -> dict[str, str]:
    """By path. In tokmill's own repository `code_of` gives a section's code; elsewhere the pins stand for it."""
    sections = catalog.SECTIONS
    stages = {entry.name: _stage(section, code_of(section) if code_of else []) for section, entry in sections.items()}
    # DVC merges these with params.yaml, which may therefore leave a section out.
    document = {"vars": [{section: {} for section in sections}], "stages": stages}
    return {
        "dvc.yaml": _HEADER.format(command=command) + yaml.safe_dump(document, sort_keys=False, width=200),
        "stages/__init__.py": "",
        **{f"stages/{e.name}.py": _STAGE.format(stage=e.name, section=section) for section, e in sections.items()},
    }


def path_keys(section: str) -> list[str]:
    return [name for name, field in describe(catalog.stage_model(section)).items() if field.about.path]


def _stage(section: str, code: list[str]) -> dict[str, Any]:
    entry = catalog.SECTIONS[section]
    # A pinned download is the same under any version, and may take hours.
    program = [] if section == "downloads" else [REQUIREMENTS, f"stages/{entry.name}.py"]
    steps = {
        "cmd": f"python -m stages.{entry.name} ${{key}}",
        "deps": [*(f"${{item.{key}}}" for key in path_keys(section)), *program, *code],
        "params": [f"{section}.${{key}}"],
        "outs": [f"data/{section}/${{key}}"],
        "metrics": [{f"metrics/{section}/${{key}}.json": {"cache": False}}],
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
            for plot in catalog.load(entry).plots
        ],
    }
    return {"foreach": f"${{{section}}}", "do": {key: value for key, value in steps.items() if value}}
