"""A layout that is chosen from the first records, and reads a whole batch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tokmill.core.base.errors import warn
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.read.batch import Batch, Rows
from tokmill.posttraining.sft.layout import AS_COMPLETION, NAMES, Layout, Mapped
from tokmill.posttraining.sft.settings import Settings


@dataclass(frozen=True)
class Sampled:
    layout: Layout
    as_chats: bool

    @classmethod
    def of(cls, settings: Settings, tokenizer: Tokenizer, layout: Layout) -> "Sampled":
        is_mapped, has_own = isinstance(layout, Mapped), bool(tokenizer.chat_templates)
        if not layout.is_text and (settings.chat_template or layout.holds_turns or (is_mapped and has_own)):
            return cls(layout, True)
        if layout.is_text:
            warn(f"there are no prompts or turns, so all of {layout.needed[0]!r} is trained on, with no chat template")
        elif is_mapped:
            warn("with no chat template, a reply follows its prompt with nothing between; see --chat-template chatml")
        elif has_own and not any(token in layout.first_prompt for token in tokenizer.special_tokens):
            warn(f"the prompts have no role markers, and the tokenizer's chat template is not applied; {AS_COMPLETION}")
        return cls(layout, False)

    @property
    def want(self) -> Rows:
        return Rows(self.layout.needed, NAMES)

    @property
    def key(self) -> str:
        return repr((self.as_chats, vars(self.layout).get("_sample") or vars(self.layout)))

    def read(self, batch: Batch) -> tuple[Batch, Batch, dict[str, int]]:
        none = replace(batch, lines=np.zeros(0, np.int64), rows=[])
        return (none, batch, {"chats": 1}) if self.as_chats else (batch, none, {})

    def unused(self, met: Mapping[str, int]) -> list[str]:
        return []
