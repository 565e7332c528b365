"""The settings that say how conversations are rendered and masked."""

from dataclasses import dataclass

from tokmill.core.base.errors import SettingsError, excerpt
from tokmill.core.base.settings import setting


@dataclass(frozen=True, kw_only=True)
class ChatSettings:
    chat_template: str | None = setting(
        None, "chatml, Jinja text or, outside params.yaml, a file of it (default: the tokenizer's own)"
    )

    @property
    def template_file(self) -> str | None:
        named = self.chat_template
        return None if named is None or named == "chatml" or is_jinja(named) else named

    def check_for_stage(self) -> None:
        if self.template_file is not None:
            raise SettingsError(
                f"chat_template must be chatml or Jinja text, not {excerpt(self.template_file)}; DVC would miss a "
                "change to a file, so paste it after `|`, or save it beside the tokenizer as chat_template.jinja"
            )


def is_jinja(text: str) -> bool:
    return "{{" in text or "{%" in text
