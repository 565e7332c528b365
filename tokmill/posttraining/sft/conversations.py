"""Conversations as examples: rendered by a chat template, encoded whole, and trained on the assistant's turns."""

from dataclasses import dataclass

import numpy as np

from tokmill.core.base.fields import Row
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.read.batch import Batch
from tokmill.core.schema.portable import said
from tokmill.core.store.arrays import id_dtype
from tokmill.posttraining.chat.conversation import conversation, is_filled, is_muted
from tokmill.posttraining.chat.template import Rendered
from tokmill.posttraining.sft.examples import Examples, prompt_of
from tokmill.posttraining.sft.layout import Layout, without_nulls
from tokmill.posttraining.sft.masks import masker
from tokmill.posttraining.sft.settings import Settings
from tokmill.posttraining.sft.templates import compiled

_FINDINGS = ("special_text", "no_end_token", "tools_dropped", "reasoning_dropped")


@dataclass(frozen=True)
class ConversationEncoder:
    settings: Settings
    tokenizer: Tokenizer
    layout: Layout
    sources: tuple[str, str]  # of the template without tools, and with them

    def __post_init__(self) -> None:
        for source in self.sources:  # so that a broken one is refused before any work
            compiled(source, self.tokenizer, self.settings.end_token)

    def __call__(self, batch: Batch) -> Examples:
        if batch.file.format in ("parquet", "arrow"):
            batch.rows = [{name: without_nulls(value) for name, value in row.items()} for row in batch.rows]
        records, prompts, texts = [], [], []
        for index, (rendered, prompt) in batch.parse(self._rendered):
            if isinstance(rendered, str):
                batch.count(rendered)
            else:
                records.append(index)
                prompts.append(prompt)
                texts.append(rendered)
        ids, mask = masker(self.tokenizer).encode(texts)

        # A normaliser may have left no token of a reply.
        trained_at = np.append(np.flatnonzero(mask.values), len(mask.values))
        first = trained_at[np.searchsorted(trained_at, ids.offsets[:-1])] - ids.offsets[:-1]
        trains = first < ids.lengths
        batch.count("nothing_to_train", ~trains)
        ids = Ragged(ids.values.astype(id_dtype(self.tokenizer.highest_id)), ids.offsets).take(trains)
        findings = {name: np.array([getattr(text, name) for text in texts], bool)[trains] for name in _FINDINGS}
        indexes = np.array(records, np.int64)[trains]
        return Examples(indexes, Texts.of(prompts).take(trains), ids, mask.take(trains), first[trains] - 1, findings)

    def _rendered(self, row: Row) -> tuple[Rendered | str, str]:
        """The text or the reason for leaving the record out, and its prompt."""
        fields = self.layout(row)
        if "messages" in fields:
            parts = [fields["messages"]]
        else:
            parts = [fields["prompt"], fields["completion"]]
            if isinstance(parts[0], str):
                parts = [said("user", parts[0]), said("assistant", parts[1])]
        if not all(parts):
            return "empty", ""
        messages = [message for part in parts for message in part]
        written = conversation(messages, fields.get("tools"), row.get("chat_template_kwargs"))
        if not any(is_filled(reply) and not is_muted(reply) for reply in written.replies):
            return "nothing_to_train", ""
        template = compiled(self.sources[written.tools is not None], self.tokenizer, self.settings.end_token)
        return template.render(written), prompt_of(fields)
