"""Move a data repository to the installed tokmill: renew its pins and stages, and keep all that is yours."""

from dataclasses import dataclass

from tokmill.core.base.decoding import decode
from tokmill.core.base.errors import SettingsError
from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics
from tokmill.core.base.pins import (
    REQUIREMENTS,
    VERSIONS,
    installed_versions,
    read_pins,
    requirements_text,
    versions_text,
)
from tokmill.repository import scaffold
from tokmill.repository.graph import file_reader
from tokmill.repository.pipeline import pipeline_files, retired_scripts
from tokmill.repository.programs import committed, repository_root
from tokmill.stage import HEADLINES, PIPELINE, read_pipeline


@dataclass(frozen=True, kw_only=True)
class Settings:
    pass


def run(settings: Settings) -> Metrics:
    root = repository_root()
    if "tokmill" not in read_pins(root / REQUIREMENTS) | read_pins(root / VERSIONS):
        raise SettingsError(f"no {REQUIREMENTS} here pins tokmill; go to a repository that `tokmill init` made")
    read = file_reader(root)
    # A repository from before the headlines keeps the tables that its scripts may read.
    files = pipeline_files(root, shown=HEADLINES if read(VERSIONS) else "metrics")
    files |= scaffold.shared_folder_files(root) | scaffold.renewed_workflow(root)
    changed = {name: text for name, text in files.items() if read(name) != text.encode()}
    for name in changed:
        if read(name) not in (None, committed(root, name)):
            raise SettingsError(f"{name} would be changed, and is not committed as it is; commit it first")
    pins = {
        REQUIREMENTS: requirements_text(decode(read(REQUIREMENTS) or b"", REQUIREMENTS)),
        VERSIONS: versions_text(installed_versions()),
    }
    changed |= {name: text for name, text in pins.items() if read(name) != text.encode()}
    scaffold.write_files(root, changed)
    for path in retired_scripts(root):
        path.unlink()
    for name, lines in scaffold.LINES.items():
        scaffold.add_lines(root, name, lines)
    return {"renewed": list(changed), "headlines": "metrics" not in read_pipeline(root)["metrics"]}


def summary(metrics: Metrics) -> str:
    renewed = f"Renewed {', '.join(metrics['renewed'])}. Run `tokmill repro`, read `dvc metrics diff`, and commit."
    view = (
        "\n`dvc metrics diff` and `dvc exp show` print every metric here. For the headline metrics alone, "
        f"change the line `- metrics` in {PIPELINE} to `- {HEADLINES}`."
    )
    return (renewed if metrics["renewed"] else "Nothing to renew.") + ("" if metrics["headlines"] else view)


JOB = Job(name="upgrade", about=__doc__, settings=Settings, run=run, summary=summary)
