"""A Hub dataset, judged on its first rows."""

from collections import Counter
from typing import Any

from tokmill.core.base.errors import DataError
from tokmill.corpus.schema.columns import check_columns
from tokmill.corpus.schema.profile import Profile, declared_classes
from tokmill.posttraining.inspect.settings import Settings
from tokmill.posttraining.inspect.survey import Findings, Measure, Surveyor
from tokmill.posttraining.trainers.shapes import Shapes, fill_named
from tokmill.posttraining.viewer import Viewer


def examine_sample(settings: Settings, measure: Measure | None) -> Findings:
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
    survey.checks["duplicates"] = len(rows) - len(set(surveyor.hashes(rows)))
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
