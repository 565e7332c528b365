"""A mapping as a program for `datasets`. Whatever a user named goes in by `repr`, and so stays text."""

import inspect
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields

from tokmill.core.base.errors import without_secrets
from tokmill.core.read.settings import ReadOptions
from tokmill.corpus.schema import chat_turns, row_functions, transcripts
from tokmill.corpus.schema.value_kinds import Type
from tokmill.posttraining.inspect.settings import Inspection
from tokmill.posttraining.trainers.mappings import Mapping

_FEATURES = {
    "text": 'Value("string")',
    "bool": 'Value("bool")',
    "int": 'Value("int64")',
    "float": 'Value("float64")',
    "turns": 'List({"role": Value("string"), "content": Value("string")})',
    "json": "Json()",
    "rich_turns": "List(Json())",
}
_MAP = """\
def convert(batch):
    rows = [new for values in zip(*batch.values()) for new in mapped(dict(zip(batch, values)))]
    return {{name: [row[name] for row in rows] for name in features}}

dataset = load_dataset({arguments}).select_columns({columns!r})
dataset = dataset.map(convert, batched=True, remove_columns=dataset.column_names, features=features)"""
_FROM_RECORDS = """\
rows = read_records({arguments}, columns={columns!r})
dataset = Dataset.from_list([new for row in rows for new in mapped(row)], features=features)"""
_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")


@dataclass(frozen=True)
class Loading:
    """The call that gives the rows: `load_dataset`, or else tokmill's reader."""

    arguments: Sequence[str]
    keywords: dict[str, object]
    by_datasets: bool = True


def snippet(mapping: Mapping, loading: Loading) -> str:
    given = [*map(repr, loading.arguments), *(f"{name}={value!r}" for name, value in loading.keywords.items())]
    tail = (_MAP if loading.by_datasets else _FROM_RECORDS).format(arguments=", ".join(given), columns=mapping.columns)
    mapped = _mapped(mapping)
    helpers = _helpers(_STRING.sub("", mapped))
    features = "".join(f"    {name!r}: {_feature(kind)},\n" for name, kind in mapping.kinds.items())

    types = sorted(
        {name for kind in mapping.kinds.values() for name in re.findall(r"(\w+)\(", _STRING.sub("", _feature(kind)))}
    )
    names = ["Features", *types, "load_dataset"] if loading.by_datasets else ["Dataset", "Features", *types]
    imports = [f"import {name}" for name in ("json", "re") if any(re.search(rf"\b{name}\.\w", h) for h in helpers)]
    imports.append(f"from datasets import {', '.join(names)}")
    if not loading.by_datasets:
        imports.append("from tokmill import read_records  # load_dataset might refuse or retype these files")
    return "\n\n".join(["\n".join(imports), *helpers, mapped, f"features = Features({{\n{features}}})", tail]) + "\n"


def convert_snippet(method: str, settings: Inspection) -> str:
    """For records of several shapes, which `datasets` cannot load as one table."""
    out = f"converted-{method.lower()}"
    options = {"to": method.lower(), "out": out, "split": settings.split} | changed_options(settings)
    options |= {"map": settings.map} if settings.map else {}
    given = ", ".join(
        [repr(without_secrets(settings.dataset)), *(f"{name}={value!r}" for name, value in options.items())]
    )
    return (
        f"import tokmill\nfrom datasets import load_dataset\n\ntokmill.convert({given})\n"
        f"dataset = load_dataset({out!r}, split={settings.split!r})\n"
    )


def changed_options(settings: Inspection) -> dict[str, object]:
    """The reading settings that are not at their defaults."""
    usual, names = (
        ReadOptions(),
        (field.name for field in fields(ReadOptions) if field.name != "workers"),
    )
    return {name: getattr(settings, name) for name in names if getattr(settings, name) != getattr(usual, name)}


def _feature(kind: Type) -> str:
    if isinstance(kind, list):
        return f"List({_feature(kind[0])})"
    if isinstance(kind, dict):
        return f"{{{', '.join(f'{key!r}: {_feature(each)}' for key, each in kind.items())}}}"
    return _FEATURES[kind or "text"]


def _mapped(mapping: Mapping) -> str:
    changes = [f"{name!r}: each_as_json(new[{name!r}])" for name in mapping.rich]
    changes += [f"{name!r}: {cell.source()}" for name, cell in mapping.extras.items()]
    new = f"{{**new, {', '.join(changes)}}}" if changes else "new"
    return f"def mapped(row):\n    rows = {mapping.rows.source()}\n    return [{new} for new in rows if usable(new)]"


def _helpers(code: str) -> list[str]:
    """The source of each portable function that the code calls, directly or not, without its annotations."""
    modules = (row_functions, chat_turns, transcripts)
    functions = {name: each for module in modules for name, each in vars(module).items() if inspect.isfunction(each)}
    sources: dict[str, str] = {}
    unread = [code]
    while unread:
        for name in re.findall(r"(?<![\w.])(\w+)\(", unread.pop()):
            if name in functions and name not in sources:
                body = inspect.getsource(functions[name]).rstrip().partition(":\n")[2]
                signature = inspect.signature(functions[name])
                bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
                sources[name] = f"def {name}{inspect.Signature(bare)}:\n{body}"
                unread.append(body)
    return [sources[name] for name in functions if name in sources]
