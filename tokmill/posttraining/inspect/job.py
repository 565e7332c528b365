"""Say whether a dataset is ready for TRL's SFT, DPO, GRPO and KTO trainers, and how to make it so."""

import dataclasses
import functools
import os
from collections import Counter
from typing import Any

from tokmill.core.base.errors import DataError
from tokmill.core.base.job import Job, Metrics, records_line
from tokmill.corpus.schema.columns import check_columns
from tokmill.corpus.schema.profile import Profile, declared_classes
from tokmill.posttraining.inspect.report import figures, report_of, report_text, verdict_word
from tokmill.posttraining.inspect.settings import Settings, StageSettings
from tokmill.posttraining.inspect.survey import Findings, Measure, Surveyor
from tokmill.posttraining.trainers.shapes import Shapes, fill_named
from tokmill.posttraining.viewer import Viewer


def run(settings: Settings) -> Metrics:
    """Return the report on a Hub dataset or a local one. Only a local one imports Arrow and NumPy."""
    measure = None
    if settings.tokenizer is not None:
        from tokmill.core.encode.sources import load_tokenizer
        from tokmill.posttraining.inspect.lengths import lengths_of

        measure = functools.partial(lengths_of, load_tokenizer(settings.tokenizer))
    if settings.is_on_hub:
        return report_of(settings, _examine_sample(settings, measure))

    from tokmill.posttraining.inspect.local import examine_whole, open_split

    return report_of(settings, examine_whole(settings, open_split(settings), measure))


def run_stage(settings: StageSettings) -> Metrics:
    from tokmill.core.store.folder import output_folder
    from tokmill.posttraining.inspect.local import examine_whole, open_split

    if os.path.isabs(settings.dataset):  # the report names it, and no output holds an absolute path
        settings = dataclasses.replace(settings, dataset=os.path.relpath(settings.dataset))
    reading = open_split(settings, settings.out)
    with output_folder("inspect", settings) as folder:
        report = report_of(settings, examine_whole(settings, reading))
        folder.write_json("report.json", report)
        folder.write_bytes("report.txt", f"{report_text(report)}\n".encode(errors="backslashreplace"))
        return folder.finish(figures(report), reading)


def stage_summary(metrics: Metrics) -> str:
    verdicts = (f"{method}: {verdict_word(each)}" for method, each in metrics["compatibility"].items())
    return f"{records_line(metrics['records'])}\n{'; '.join(verdicts)}"


def headline(metrics: Metrics) -> Metrics:
    return {"ready_for": sum(verdict["ready"] for verdict in metrics["compatibility"].values())}


def _examine_sample(settings: Settings, measure: Measure | None) -> Findings:
    """Judge a Hub dataset on its first rows."""
    viewer = Viewer(settings.dataset, settings.endpoint)
    config = viewer.config_with(settings.config, settings.split)
    page = viewer.first_rows(config, settings.split, settings.samples)
    rows = [numbered.row for numbered in page.rows]
    if not rows:
        raise DataError(f"{settings.dataset}: its split {settings.split!r} has no rows; name another with --split")

    classes = declared_classes({feature.name: feature.type for feature in page.features})
    fill_named(rows, settings.map, classes)
    shapes = Shapes(settings.map, whole=Profile(columns={feature.name: Counter() for feature in page.features}))
    shapes.add(Shapes.of(rows, classes, settings.map))
    check_columns(shapes.profile, settings.map)
    surveyor = Surveyor(shapes, measure)
    survey = surveyor.survey(rows, [f"row {index}" for index in range(len(rows))], classes)
    survey.checks["duplicates"] = len(rows) - len(set(surveyor.contents(rows)))
    records = {"read": len(rows), "kept": len(rows)}
    types = {feature.name: _type_name(feature.type) for feature in page.features}
    return Findings(surveyor, survey, records, page.num_rows_total, config, page.partial, types)


def _type_name(declared: Any) -> str:
    if isinstance(declared, list) and declared:
        return f"list of {_type_name(declared[0])}"
    if not isinstance(declared, dict):
        return "unknown"
    kind = declared.get("_type")
    if not isinstance(kind, str):  # a struct, which may have a field of that name
        return f"{{{', '.join(f'{name}: {_type_name(inner)}' for name, inner in declared.items())}}}"
    if "feature" in declared:
        return f"list of {_type_name(declared['feature'])}"
    if kind == "ClassLabel":
        return f"ClassLabel of {len(declared.get('names') or ())}"
    return str(declared.get("dtype", kind))


JOB = Job(
    about=__doc__,
    settings=Settings,
    run=run,
    summary=report_text,
    stage=Job(settings=StageSettings, run=run_stage, summary=stage_summary),
    headline=headline,
)
