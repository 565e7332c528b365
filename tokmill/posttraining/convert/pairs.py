"""Preference data in tokens, as TRL's DPO and KTO trainers encode it."""

import json
from collections import Counter
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.fields import Row
from tokmill.core.base.ragged import Texts
from tokmill.core.encode.tokenizer import Tokenizer

_LONGER = {1: "chosen_longer", -1: "rejected_longer", 0: "same_length"}


@dataclass(frozen=True)
class Measurer:
    tokenizer: Tokenizer
    max_length: int | None
    is_chat: bool

    def __post_init__(self) -> None:
        if self.is_chat and "default" not in self.tokenizer.chat_templates:
            raise SettingsError(
                f"{self.tokenizer.label} has no chat template, so conversations have no length in its tokens; "
                "name the tokenizer of the model that is to be trained"
            )

    def sides(self, rows: list[Row]) -> list[str]:
        """Return the text of a record's prompt with each of its replies, the chosen one first."""
        return [self._text(row, name) for row in rows for name in ("completion", "chosen", "rejected") if name in row]

    def judge(self, records: dict[int, list[str]]) -> tuple[dict[int, str], Counter[str]]:
        """Return the reason for each record that must go, given its sides, and count the longer sides of the others."""
        ids = self.tokenizer.encode(Texts.of(chain.from_iterable(records.values())), specials=True).rows()
        added = 0 if self.is_chat else self.tokenizer.reference(specials=True).num_special_tokens_to_add(False)
        reasons, longer = {}, Counter[str]()
        for at, sides in records.items():
            first, *others = islice(ids, len(sides))
            if others and np.array_equal(first, others[0]):
                reasons[at] = "same_tokens"
            elif self.max_length is not None and max(map(len, [first, *others])) + added > self.max_length:
                reasons[at] = "too_long"
            else:
                longer.update(_LONGER[int(np.sign(len(first) - len(other)))] for other in others)
        return reasons, longer

    def _text(self, row: Row, reply: str) -> str:
        if not self.is_chat:
            eos = self.tokenizer.named_token("eos") or ""
            return f"{row['prompt']}{row[reply].removesuffix(eos)}{eos}"
        from tokmill.posttraining.chat.compiled import text_to_measure  # it needs Jinja

        tools, variables = (json.loads(row.get(name) or "null") for name in ("tools", "chat_template_kwargs"))
        return text_to_measure(self.tokenizer, row["prompt"] + row[reply], tools, variables)
