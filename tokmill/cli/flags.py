"""A settings model as flags. This is argparse because the type-driven libraries add 0.1 s to every run."""

import argparse
import typing
from typing import Any, Literal, NoReturn

from tokmill.core.base.errors import SettingsError, suggest
from tokmill.core.base.job import Job
from tokmill.core.base.settings import REQUIRED, Count, Nested, Setting, Size, build, describe, size_text
from tokmill.core.read.settings import ReadOptions

_PLACEHOLDERS = {int: "N", float: "X", Size: "SIZE", Count: "N"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingsError(f"{message}; see `{self.prog} --help`")


def parse(name: str, job: Job[Any], arguments: list[str]) -> tuple[Any, bool]:
    """Return the job's settings from its command line, and whether to print JSON."""
    fields = describe(job.settings)
    if job.passes_on:
        return build(job.settings, {job.passes_on: arguments}), False
    parser = _Parser(
        f"tokmill {name}",
        usage=_usage(name, fields),
        description=job.about.split("\n\n")[0],
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    for field in in_reading_order(job.settings):
        _add(parser, field)
    parser.add_argument("--json", "--json-output", action="store_true", help="print only the metrics, as JSON")
    parsed, unknown = parser.parse_known_args(arguments)
    if unknown and unknown[0].startswith("-"):
        given = unknown[0].split("=")[0]
        if given in map(flag, fields):
            raise SettingsError(f"{given[2:].upper()} takes no flag; write `{parser.usage}`")
        raise SettingsError(f"unknown flag {given}; {suggest(given, map(flag, fields))}")
    if unknown:
        parser.error(f"one argument too many: {unknown[0]!r} (for several files, name their folder)")

    values = {key.removeprefix("@"): value for key, value in vars(parsed).items() if value not in (None, [])}
    as_json = values.pop("json", False)
    _reclaim_positional(fields, values, arguments)
    for field in fields.values():
        if field.default is REQUIRED and field.name not in values:
            parser.error(f"{flag(field.name) if not field.about.positional else field.name.upper()} is needed")
    return build(job.settings, values), as_json


def _reclaim_positional(fields: dict[str, Setting], values: dict[str, Any], arguments: list[str]) -> None:
    """Give INPUT back where a flag has taken it for a further value, as in `--tokenizer A corpus/`."""
    lacking = [f for f in fields.values() if f.about.positional and f.default is REQUIRED and f.name not in values]
    if not lacking:
        return
    for at in range(len(arguments) - 1, 0, -1):
        word = arguments[at]
        taker = next((v for v in values.values() if isinstance(v, list) and word in v[1:]), None)
        if taker and not arguments[at - 1].startswith("--"):
            taker.remove(word)
            values[lacking[0].name] = word
            return


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def in_reading_order(model: type) -> list[Setting]:
    """Return the settings for help: the required ones, the job's own, and last those that all jobs share."""
    own_first = [name for base in model.__mro__ for name in vars(base).get("__annotations__", {})]
    general = describe(model).keys() & describe(ReadOptions).keys()
    return sorted(
        describe(model).values(),
        key=lambda f: (not f.about.positional, f.default is not REQUIRED, f.name in general, own_first.index(f.name)),
    )


def shown_default(field: Setting) -> str:
    if field.default is REQUIRED or field.default is None or field.default is False or field.default in ((), {}):
        return ""
    if isinstance(field.default, dict):
        return ",".join(f"{key}={value}" for key, value in field.default.items())
    if isinstance(field.default, tuple):
        return " ".join(map(str, field.default))
    return size_text(field.default) if field.kind is Size else str(field.default)


def _usage(name: str, fields: dict[str, Setting]) -> str:
    words = [f"tokmill {name}"]
    for field in sorted(fields.values(), key=lambda field: not field.about.positional):
        if field.about.positional:
            words.append(field.name.upper() if field.default is REQUIRED else f"[{field.name.upper()}]")
        elif field.default is REQUIRED:
            words.append(f"{flag(field.name)} {_placeholder(field)}")
    return " ".join([*words, "[options]"])


def _placeholder(field: Setting) -> str:
    if typing.get_origin(field.kind) is Literal:
        return "|".join(typing.get_args(field.kind))
    return _PLACEHOLDERS.get(field.kind, field.name.split("_")[-1].upper())


def _add(parser: argparse.ArgumentParser, field: Setting) -> None:
    default = shown_default(field)
    help = (field.about.help + (f" (default: {default})" if default else "")).replace("%", "%%")
    many = typing.get_origin(field.kind) in (tuple, dict) or field.about.several
    aliases = [f"--{alias}" for alias in field.about.aliases]
    if field.about.positional:
        nargs = "*" if many else "?"
        parser.add_argument(f"@{field.name}", metavar=field.name.upper(), nargs=nargs, default=None, help=help)
        if aliases:
            parser.add_argument(*aliases, dest=field.name, help=f"the same as {field.name.upper()}")
        return
    flags = [flag(field.name), *aliases]
    if field.kind is bool:
        negatable = field.default is not False
        parser.add_argument(*flags, action=argparse.BooleanOptionalAction if negatable else "store_true", help=help)
    elif field.kind is Nested and not many:
        parser.add_argument(*flags, action="append", metavar=_placeholder(field), help=help)
    elif many:
        parser.add_argument(*flags, action="extend", nargs="+", metavar=_placeholder(field), help=help)
    else:
        parser.add_argument(*flags, metavar=_placeholder(field), help=help)
