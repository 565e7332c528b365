"""A chat template's source, as a setting names it: the built-in ChatML, Jinja text, or a file."""

from dataclasses import dataclass
from pathlib import Path, PurePath

from tokmill.core.base.decoding import decode
from tokmill.core.base.errors import SettingsError, excerpt
from tokmill.core.base.filesystem import local_path
from tokmill.core.base.settings import setting

TEMPLATES = "templates"  # the folder on which a repository's stages depend
MARKERS = ("<|im_start|>", "<|im_end|>")

# Tool schemas go in the system turn; calls and results are tagged JSON.
CHATML = Path(__file__).with_name("chatml.jinja").read_text("utf-8")


@dataclass(frozen=True, kw_only=True)
class TemplateSettings:
    chat_template: str | None = setting(
        None, "chatml, Jinja text, or a file of it, in params.yaml within templates/ (default: the tokenizer's own)"
    )

    @property
    def template_file(self) -> str | None:
        named = self.chat_template
        return None if named is None or named == "chatml" or is_jinja(named) else named

    def check_for_stage(self) -> None:
        if self.template_file is None:
            return
        parts = PurePath(self.template_file).parts
        if len(parts) < 2 or parts[0] != TEMPLATES or ".." in parts:
            raise SettingsError(
                f"chat_template must be chatml or Jinja text, or a file within {TEMPLATES}/, not "
                f"{excerpt(self.template_file)}; DVC would miss a change to it, so move it to {TEMPLATES}/"
            )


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
