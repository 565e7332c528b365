"""The command that makes an output again, from its manifest."""

import json
import shlex
from collections.abc import Iterator
from typing import Any

from tokmill import catalog
from tokmill.core.base.settings import REQUIRED, Nested, Setting, describe, nested_pairs
from tokmill.core.store.manifest import Manifest
from tokmill.corpus.clean.quality_rules import PRESETS


def command_of(manifest: Manifest, out: str) -> list[str]:
    """One command, or none if no command does that job. A manifest records no path, so INPUT and the like stand in."""
    if manifest["job"] not in catalog.JOBS:
        return []
    values = manifest["settings"] | {"max_bad": manifest["metrics"].get("records", {}).get("bad", 0), "out": out}
    if manifest["job"] == "clean":
        values |= _cleaning(manifest["details"])
    fields = describe(catalog.load(catalog.JOBS[manifest["job"]]).settings).values()
    words = ["tokmill", manifest["job"]]
    for field in sorted(fields, key=lambda field: not field.about.positional):
        value = values.get(field.name, field.name.upper() if field.default is REQUIRED else field.default)
        if field.default is REQUIRED or json.dumps(value) != json.dumps(field.default):
            words += _words(field, value)
    return [shlex.join(words)]


def _words(field: Setting, value: Any) -> Iterator[str]:
    flag = "--" + field.name.replace("_", "-")
    if isinstance(value, bool):
        yield flag if value else f"--no-{flag[2:]}"
    elif isinstance(value, dict) or (field.kind is Nested and isinstance(value, list)):
        for key, item in nested_pairs(value).items():
            text = item if isinstance(item, str) else json.dumps(item)
            yield from (flag, f"{key}={text}" if key else text)
    else:
        for item in map(str, value if isinstance(value, list) else [value]):
            yield from [item] if field.about.positional else [f"{flag}={item}"] if item[:1] == "-" else [flag, item]


def _cleaning(details: dict[str, Any]) -> dict[str, Any]:
    """What `clean` records as details, because its settings may name files."""
    rules = {}
    for source, limits in details["rules"].items():
        preset = PRESETS.get(limits["preset"], {})
        rules[source] = {key: limits.get(key, "off") for key in limits | preset if limits.get(key) != preset.get(key)}
    first = next(iter(rules.values()))
    if all(each == first for each in rules.values()):
        rules = first if len(first) > 1 else first["preset"]
    benchmarks = dict.fromkeys(name.partition("/")[0] for name in details["against"])
    return {
        "rules": rules,
        "against": [name.upper() for name in benchmarks],
        "filter": next(iter(details["filter"] or [None])),
    }
