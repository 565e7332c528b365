"""Jinja's sandbox, set up as `transformers` sets it up."""

import datetime
import json
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tokmill.core.base.errors import BadRecord, first_line
from tokmill.posttraining.chat.conversation import Conversation

_TAGS = ("generation_opened_", "generation_closed_")  # the variables that the generation tags write
_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_COUNTERS = ("first", "last", "index", "index0", "length")


class Sandboxed:
    """A template, compiled in the sandbox. A source that does not compile raises `jinja2.TemplateError`."""

    def __init__(self, source: str, variables: dict[str, Any], date: str | None) -> None:
        environment = _Environment(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
        environment.filters["tojson"] = _tojson
        # The same input must give the same bytes: so nothing random, and no clock.
        del environment.filters["random"], environment.globals["lipsum"]
        environment.globals["raise_exception"] = _raise
        if date is not None:
            environment.globals["strftime_now"] = datetime.datetime.fromisoformat(date).strftime
        tree = environment.parse(source)
        self.names = {name.name for name in tree.find_all(nodes.Name)}  # of the variables that it mentions
        self.has_tags = _TAGS[0] in self.names
        self._template = environment.from_string(tree)
        self._variables = {**environment.globals, "documents": None, **variables}

    def render(self, conversation: Conversation, *, prompt: bool = False, tags: tuple[str, str] = ("", "")) -> str:
        """Return the text, with the generation prompt if `prompt`, and with `tags` for the generation tags."""
        variables = self._variables | (conversation.variables or {})
        variables["messages"], variables["tools"] = conversation.messages, conversation.tools
        variables["add_generation_prompt"] = prompt
        variables[_TAGS[0]], variables[_TAGS[1]] = tags
        try:
            context = Context(self._template.environment, variables, None, self._template.blocks)
            return "".join(self._template.root_render_func(context))
        except MemoryError:
            raise
        except Exception as error:  # a template is a program, and may fail in any way
            cause = first_line(error).encode(errors="ignore").decode()
            if "strftime_now" in cause:
                cause = "it asks for today's date, which would change the ids each day; fix one with --date YYYY-MM-DD"
            raise BadRecord(f"the chat template fails on this conversation: {cause}") from None


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Look up an attribute; `message.role` and `loop.last` skip an AttributeError and the sandbox's checks."""
        if type(obj) is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if type(obj) is LoopContext and attribute in _LOOP_COUNTERS:
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)


class _Generation(Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        opened, closed = (nodes.Output([nodes.Name(name, "load")]) for name in _TAGS)
        return nodes.Scope([opened, *body, closed]).set_lineno(line)


def _tojson(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """Return a value as JSON. Jinja's own filter would escape HTML, and sort the keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)
