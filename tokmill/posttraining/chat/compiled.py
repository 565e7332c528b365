"""A tokenizer's chat templates, compiled with the special tokens that they may name."""

import functools
import json
from typing import Any

from jinja2 import TemplateError

from tokmill.core.base.errors import SettingsError, first_line
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.posttraining.chat.conversation import Message, conversation
from tokmill.posttraining.chat.sandbox import Sandboxed
from tokmill.posttraining.chat.template import ChatTemplate

_ANY_DAY = "2026-01-01"


def own_sources(tokenizer: Tokenizer, remedy: str) -> tuple[str, str]:
    """Return the tokenizer's template for conversations without tools, and its template for those with tools."""
    named = tokenizer.chat_templates
    if "default" not in named:
        has = f"no default chat template, only {' and '.join(named)}" if named else "no chat template"
        raise SettingsError(f"{tokenizer.label} has {has}, which conversations need; {remedy}")
    return named["default"], named.get("tool_use", named["default"])


def text_to_measure(tokenizer: Tokenizer, messages: list[Message], tools: list[Any] | None, variables: Any) -> str:
    """Return the text that `apply_chat_template` gives, on a fixed day. It is unchecked, and serves for lengths."""
    source = own_sources(tokenizer, "name the tokenizer of a chat model")[tools is not None]
    return compiled(source, tokenizer, date=_ANY_DAY).text(conversation(messages, tools, variables))


@functools.lru_cache(4)
def compiled(
    source: str, tokenizer: Tokenizer, end_token: str | None = None, date: str | None = None, variables: str = "{}"
) -> ChatTemplate:
    """Compile a template for a tokenizer. `variables` is a JSON object of further variables for it."""
    named = ({"bos_token": tokenizer.added_bos} if tokenizer.added_bos else {}) | tokenizer.named_tokens
    if end_token is not None:
        tokenizer.end_id(end_token)
        named["eos_token"] = end_token
    try:
        sandboxed = Sandboxed(source, named | json.loads(variables), date)
    except (TemplateError, SyntaxError, RecursionError) as error:
        line = getattr(error, "lineno", 1)
        raise SettingsError(f"the chat template is not valid Jinja, at its line {line}: {first_line(error)}") from None
    return ChatTemplate(sandboxed, tokenizer.special_tokens, named.get("eos_token", ""), end_token)
