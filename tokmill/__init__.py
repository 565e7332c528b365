"""Raw text to training-ready tokens, reproducibly.

Each job is a function that takes its command's settings and gives its metrics:

    tokmill.train("corpus/", out="tok", vocab_size=8192)

Nothing is imported until it is used.
"""

import importlib
from collections.abc import Callable
from typing import Any

from tokmill.catalog import JOBS as _JOBS
from tokmill.core.base.version import VERSION as __version__

_HOMES = {
    "DataError": "core.base.errors",
    "SettingsError": "core.base.errors",
    "TokmillError": "core.base.errors",
    "Planes": "greek.loader",
    "ScoreCollator": "posttraining.scores.loader",
    "SummaryScores": "posttraining.scores.loader",
    "Supervised": "posttraining.sft.loader",
    "Tokens": "pretraining.loader",
    "read_records": "core.engine.records",
    "run_stage": "stage",
}

__all__ = ["__version__", *_HOMES, *_JOBS]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        found = getattr(importlib.import_module(f"tokmill.{_HOMES[name]}"), name)
    elif name in _JOBS:
        found = _as_function(name, importlib.import_module(f"tokmill.{_JOBS[name].module}"))
    else:
        raise AttributeError(f"module 'tokmill' has no attribute {name!r}")
    globals()[name] = found
    return found


def __dir__() -> list[str]:
    return __all__


def _as_function(name: str, job: Any) -> Callable[..., dict[str, Any]]:
    from inspect import Parameter, Signature

    from tokmill.core.base.errors import SettingsError
    from tokmill.core.base.settings import REQUIRED, build, describe

    fields = sorted(describe(job.Settings).values(), key=lambda field: not field.about.positional)
    positional = [field.name for field in fields if field.about.positional]

    def function(*arguments: Any, **settings: Any) -> dict[str, Any]:
        if len(arguments) > len(positional) or settings.keys() & positional[: len(arguments)]:
            raise SettingsError(f"{name}() takes {', '.join(positional)} once, and all else by keyword")
        return dict(job.run(build(job.Settings, dict(zip(positional, arguments, strict=False)) | settings)))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = "\n".join([job.__doc__, "", *(f"{field.name}: {field.about.help}" for field in fields)])
    function.__dict__["__signature__"] = Signature(
        [
            Parameter(
                field.name,
                Parameter.POSITIONAL_OR_KEYWORD if field.about.positional else Parameter.KEYWORD_ONLY,
                default=Parameter.empty if field.default is REQUIRED else field.default,
            )
            for field in fields
        ]
    )
    return function
