"""Jinja's sandbox, set up as `transformers` sets it up, with marks in the output that tell which turn wrote what.

The marks are lone surrogates, which no record can hold. So one rendering gives the text and all of its spans, in time
that is linear in the turns, also with templates that write the last turn in another way than the earlier ones.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tokmill.posttraining.chat.conversation import is_muted

Span = tuple[int, int]

_REPLY, _MUTED, _OTHER, _TAG, _END_TAG = "\ud800\ud801\ud802\ud803\ud804"
_MARK = re.compile("([\ud800-\ud804])")
_CAPTURING = (nodes.Macro, nodes.AssignBlock, nodes.FilterBlock, nodes.CallBlock)
_DICT_ATTRIBUTES = frozenset(dir(dict))


class Marked:
    """A rendering without its marks, and what they told."""

    def __init__(self, output: str) -> None:
        parts = _MARK.split(output)
        self.text = "".join(parts[::2])
        self.replies: list[tuple[int, int, bool]] = []  # all that each assistant turn wrote, and if it is muted
        self.tagged: list[Span] = []  # between generation tags, but for muted turns
        at, turn, turn_start, tag_start = 0, _OTHER, 0, 0
        for piece, mark in zip(parts[::2], parts[1::2], strict=False):
            at += len(piece)
            if mark == _TAG:
                tag_start = at
            elif mark == _END_TAG:
                if turn != _MUTED and at > tag_start:
                    self.tagged.append((tag_start, at))
            else:
                if turn != _OTHER and self.text[turn_start:at].strip():  # a loop may only look at the turns
                    self.replies.append((turn_start, at, turn == _MUTED))
                turn, turn_start = mark, at


class Sandboxed:
    def __init__(self, source: str) -> None:
        environment = _Environment(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
        environment.filters.update(tojson=_tojson, turn_mark=_turn_mark)
        # The same input must give the same bytes: so nothing random, and no `strftime_now`.
        del environment.filters["random"], environment.globals["lipsum"]
        environment.globals["raise_exception"] = _raise
        tree = environment.parse(source)
        for block in tree.find_all(_CAPTURING):  # a filter could see a mark in captured text
            for tag in _tags(block):
                tag.value = ""
        self.has_tags = any(_tags(tree))
        _mark_turns(tree)
        self._template = environment.from_string(tree.set_environment(environment))  # type: ignore[arg-type]
        self._globals = dict(environment.globals)

    def render(self, variables: dict[str, Any]) -> str:
        """With the marks, for `Marked` to read."""
        context = self._template.new_context(self._globals | variables, shared=True)
        return "".join(self._template.root_render_func(context))


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """`message.role` without the cost of an AttributeError."""
        if type(obj) is dict and attribute not in _DICT_ATTRIBUTES and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


class _Generation(Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope([_output(_TAG), *body, _output(_END_TAG)]).set_lineno(line)


def _tags(tree: nodes.Node) -> Iterator[nodes.Const]:
    return (constant for constant in tree.find_all(nodes.Const) if constant.value in (_TAG, _END_TAG))


def _mark_turns(node: nodes.Node) -> None:
    """Each outermost loop marks the start of each round, and its own end."""
    for field in ("body", "elif_", "else_"):
        body = getattr(node, field, [])
        for at, child in reversed(list(enumerate(body))):
            if isinstance(child, nodes.For):
                if isinstance(child.target, nodes.Name):
                    mark = nodes.Filter(nodes.Name(child.target.name, "load"), "turn_mark", [], [], None, None)
                    child.body.insert(0, nodes.Output([mark]).set_lineno(child.lineno))
                    body.insert(at + 1, _output(_OTHER).set_lineno(child.lineno))
            elif not isinstance(child, _CAPTURING):
                _mark_turns(child)


def _output(mark: str) -> nodes.Output:
    return nodes.Output([nodes.Const(mark)])


def _turn_mark(item: Any) -> str:
    if type(item) is not dict or item.get("role") != "assistant":
        return _OTHER
    return _MUTED if is_muted(item) else _REPLY


def _tojson(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """Jinja's own would escape HTML, and sort the keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)
