"""A job as a Python function. `__init__.pyi` tells editors and type checkers the same."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from tokmill import catalog
from tokmill.core.base.errors import SettingsError
from tokmill.core.base.settings import REQUIRED, build, describe


def as_function(name: str) -> Callable[..., dict[str, Any]]:
    job = catalog.load(catalog.JOBS[name])
    fields = sorted(describe(job.settings).values(), key=lambda field: not field.about.positional)
    positional = [field.name for field in fields if field.about.positional]

    def function(*arguments: Any, **settings: Any) -> dict[str, Any]:
        if len(arguments) > len(positional) or settings.keys() & positional[: len(arguments)]:
            raise SettingsError(f"{name}() takes {', '.join(positional)} once, and all else by keyword")
        return dict(job.run(build(job.settings, dict(zip(positional, arguments, strict=False)) | settings)))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = "\n".join([job.about, "", *(f"{field.name}: {field.about.help}" for field in fields)])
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
