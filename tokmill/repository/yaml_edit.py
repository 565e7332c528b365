"""Changing one entry of a YAML text, and no other line.

Loading and dumping would reformat the user's stages, and lose each comment that follows a replaced entry.
"""

import re
import textwrap
from typing import Any

import yaml


def with_entry(text: str, keys: tuple[str | int, ...], value: Any) -> str:
    """Set the entry under these nested keys and list places. A new one goes last in its mapping or list."""
    *parents, key = keys
    parent: Any = yaml.compose(text, yaml.CSafeLoader)
    for step in parents:
        parent = parent.value[step] if isinstance(step, int) else _entry(parent, step)[1]
    if parent.flow_style:  # as in `metrics: [a, b]`, which has no line for each entry
        whole = yaml.safe_load(yaml.serialize(parent))
        return with_entry(text, tuple(parents), [*whole, value] if isinstance(key, int) else whole | {key: value})

    lines = text.removesuffix("\n").split("\n")
    old_key, old_value = _entry(parent, key) if isinstance(key, str) else (None, None)
    stop = _end(old_value or parent)
    start = old_key.start_mark.line if old_key else stop
    column = parent.start_mark.column
    comments = [" " * column + found[1] for line in lines[start:stop] if (found := re.search(r"(?:^|\s)(#.*)", line))]
    dumped = yaml.safe_dump([value] if isinstance(key, int) else {key: value}, sort_keys=False, width=200)
    new = textwrap.indent(dumped, " " * column).splitlines()
    if old_key:
        new[0] = lines[start][:column] + new[0][column:]  # it may hold a list's dash
    return "\n".join([*lines[:start], *comments, *new, *lines[stop:], ""])


def _entry(mapping: Any, key: str) -> tuple[Any, Any]:
    return next((entry for entry in mapping.value if entry[0].value == key), (None, None))


def _end(node: Any) -> int:
    """The number of the first line after a node. Its own end mark lies beyond any comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.line + (node.end_mark.column > 0))
