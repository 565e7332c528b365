"""A chat template's source, as a setting names it: the built-in ChatML, Jinja text, or a file."""

from pathlib import Path

from tokmill.core.base.decoding import decode
from tokmill.core.base.errors import SettingsError, excerpt
from tokmill.core.base.filesystem import local_path

TEMPLATES = "templates"  # the folder on which a repository's stages depend
MARKERS = ("<|im_start|>", "<|im_end|>")

# Tool schemas go in the system turn; calls and results are tagged JSON.
CHATML = Path(__file__).with_name("chatml.jinja").read_text("utf-8")


def is_jinja(text: str) -> bool:
    return "{{" in text or "{%" in text


def read_template(named: str) -> str:
    try:
        source = decode(local_path(named).read_bytes(), f"chat_template {named}", SettingsError)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SettingsError(f"chat_template {excerpt(named, 200)}: {cause}; give chatml, or a file of Jinja") from None
    if not is_jinja(source) or named.endswith(".json"):
        raise SettingsError(f"chat_template {named}: is no Jinja template; give chatml, or a file of Jinja alone")
    return source
