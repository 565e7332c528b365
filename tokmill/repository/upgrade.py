"""Move a data repository to the installed tokmill: renew its pins, dvc.yaml and stages/. params.yaml stays as it is."""

from dataclasses import dataclass
from pathlib import Path

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics
from tokmill.core.base.pins import REQUIREMENTS, read_pins, renewed_pins
from tokmill.repository import scaffold
from tokmill.repository.pipeline import pipeline_files
from tokmill.repository.programs import committed, repository_root


@dataclass(frozen=True, kw_only=True)
class Settings:
    pass


def run(settings: Settings) -> Metrics:
    root = repository_root()
    if "tokmill" not in read_pins(root):
        raise SettingsError(f"no {REQUIREMENTS} here pins tokmill; go to a repository that `tokmill init` made")
    files = pipeline_files()
    changed = {name: text for name, text in files.items() if _read(root / name) != text.encode()}
    for name in changed:
        if (root / name).exists() and _read(root / name) != committed(root, name):
            raise SettingsError(f"{name} would be replaced, and is not committed as it is; commit it first")
    if (pins := renewed_pins(root)).encode() != _read(root / REQUIREMENTS):
        changed[REQUIREMENTS] = pins
    scaffold.write_files(root, changed)
    for name, lines in scaffold.LINES.items():
        scaffold.add_lines(root, name, lines)
    return {"renewed": list(changed)}


def summary(metrics: Metrics) -> str:
    if not metrics["renewed"]:
        return "Nothing to renew."
    return f"Renewed {', '.join(metrics['renewed'])}. Run `tokmill repro`, read `dvc metrics diff`, and commit."


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


JOB = Job(name="upgrade", about=__doc__, settings=Settings, run=run, summary=summary)
