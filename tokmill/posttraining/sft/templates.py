"""Which chat template a job uses, and the special tokens that it may name."""

import functools

from jinja2 import TemplateError

from tokmill.core.base.errors import SettingsError, first_line, warn
from tokmill.core.encode.tokenizer import CHAT_TEMPLATE, Tokenizer
from tokmill.core.text.chat_template import CHATML, MARKERS
from tokmill.core.text.chat_template import read_template as read_template
from tokmill.posttraining.chat.specials import Specials
from tokmill.posttraining.chat.template import ChatTemplate
from tokmill.posttraining.sft.settings import Settings


def template_sources(settings: Settings, tokenizer: Tokenizer) -> tuple[str, str]:
    """For conversations without tools and with them: a tokenizer may have one for each."""
    if settings.chat_template == "chatml":
        if lacking := [marker for marker in MARKERS if marker not in tokenizer.special_tokens]:
            warn(f"{tokenizer.label} has no special token {' or '.join(lacking)}, so chatml's are spelled out as text")
        return CHATML, CHATML
    own = tokenizer.files.get(CHAT_TEMPLATE, b"").decode("utf-8-sig", "replace") or tokenizer.config.get(
        "chat_template"
    )
    source = settings.chat_template or own
    listed = source if isinstance(source, list) else [{"name": "default", "template": source}]
    named = {entry.get("name"): entry.get("template") for entry in listed if isinstance(entry, dict)}
    sources = named.get("default"), named.get("tool_use", named.get("default"))
    if not isinstance(sources[0], str) or not isinstance(sources[1], str):
        raise SettingsError(
            f"{tokenizer.label} has no chat template, which conversations need; pass --chat-template chatml, or a file"
        )
    return sources[0], sources[1]


@functools.lru_cache(4)
def compiled(source: str, tokenizer: Tokenizer, end_token: str | None) -> ChatTemplate:
    named = tokenizer.named_tokens
    if len(tokenizer.leading_ids):
        named.setdefault("bos_token", tokenizer.reference(specials=True).id_to_token(int(tokenizer.leading_ids[0])))
    if end_token is not None:
        tokenizer.end_id(end_token)
        named["eos_token"] = end_token
    try:
        return ChatTemplate(source, named, Specials(tokenizer.special_tokens))
    except (TemplateError, SyntaxError, RecursionError) as error:
        line = getattr(error, "lineno", 1)
        raise SettingsError(f"the chat template is not valid Jinja, at its line {line}: {first_line(error)}") from None
