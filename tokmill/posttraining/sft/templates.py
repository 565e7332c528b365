"""Which chat template a job uses."""

import json

from tokmill.core.base.errors import warn
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.text.chat_template import CHATML, MARKERS
from tokmill.posttraining.chat.compiled import compiled, own_sources
from tokmill.posttraining.chat.template import ChatTemplate
from tokmill.posttraining.sft.settings import Settings


def template_sources(settings: Settings, tokenizer: Tokenizer) -> tuple[str, str]:
    """For conversations without tools and with them. A broken one is refused here, before any work."""
    if settings.chat_template == "chatml":
        if lacking := [marker for marker in MARKERS if marker not in tokenizer.special_tokens]:
            warn(f"{tokenizer.label} has no special token {' or '.join(lacking)}, so chatml's are spelled out as text")
        sources = CHATML, CHATML
    elif settings.chat_template:
        sources = settings.chat_template, settings.chat_template
    else:
        sources = own_sources(tokenizer, "pass --chat-template chatml, or a file")
    known = set[str]().union(*(template_of(source, tokenizer, settings).variables for source in sources))
    for name in settings.variables:
        if name not in known:
            warn(f"the chat template has no variable {name!r}, so that part of template_args has no effect")
    return sources


def template_of(source: str, tokenizer: Tokenizer, settings: Settings) -> ChatTemplate:
    return compiled(source, tokenizer, settings.end_token, settings.date, json.dumps(settings.variables))
