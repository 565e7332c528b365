"""Conversations as examples: rendered by a chat template, encoded whole, and trained on the assistant's turns."""

import contextlib
import functools
import json
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokmill.core.base.errors import BadRecord, warn
from tokmill.core.base.fields import Row
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.read.batch import Batch
from tokmill.core.store.arrays import id_dtype
from tokmill.core.text.chat_template import CHATML, MARKERS
from tokmill.posttraining.chat.compiled import compiled, own_sources
from tokmill.posttraining.chat.conversation import Conversation, conversation, is_filled, is_muted
from tokmill.posttraining.chat.findings import FINDINGS, KINDS
from tokmill.posttraining.chat.template import ChatTemplate, Rendered
from tokmill.posttraining.sft.examples import Examples, prompt_of
from tokmill.posttraining.sft.layout import Layout
from tokmill.posttraining.sft.masks import masker
from tokmill.posttraining.sft.settings import Settings


class _Draft(NamedTuple):
    template: ChatTemplate
    conversation: Conversation
    trainable: list[int]  # the assistant turns that the record itself lets be trained
    rendered: Rendered


@dataclass(frozen=True)
class ConversationEncoder:
    settings: Settings
    tokenizer: Tokenizer
    layout: Layout
    sources: tuple[str, str]  # of the template without tools, and with them

    def __call__(self, batch: Batch) -> Examples:
        templates = [template_of(source, self.tokenizer, self.settings) for source in self.sources]
        records, prompts, drafts = [], [], []
        for index, (made, prompt) in batch.parse(functools.partial(self._drafts, templates)):
            if isinstance(made, str):
                batch.count(made)
            else:
                records += [index] * len(made)
                prompts += [prompt] * len(made)
                drafts += made
        ids, mask = masker(self.tokenizer).encode([draft.rendered for draft in drafts])
        if self.settings.too_long == "drop-turns" and self.settings.turns != "each":
            ids, mask = self._cut(drafts, ids, mask)

        findings = {name: np.zeros(len(drafts), bool) for name in (*FINDINGS, *KINDS)}
        for at, draft in enumerate(drafts):
            for name in draft.rendered.flags:
                findings[name][at] = True
        findings["unknown_tokens"] = masker(self.tokenizer).trains_unknown(ids, mask)

        # A normaliser may have left no token of a reply.
        trained_at = np.append(np.flatnonzero(mask.values), len(mask.values))
        first = trained_at[np.searchsorted(trained_at, ids.offsets[:-1])] - ids.offsets[:-1]
        trains = first < ids.lengths
        indexes = np.array(records, np.int64)[trains]
        batch.count("nothing_to_train", len(set(records)) - len(np.unique(indexes)))
        ids = Ragged(ids.values.astype(id_dtype(self.tokenizer.highest_id)), ids.offsets).take(trains)
        findings = {name: flags[trains] for name, flags in findings.items()}
        return Examples(indexes, Texts.of(prompts).take(trains), ids, mask.take(trains), first[trains] - 1, findings)

    def _drafts(self, templates: list[ChatTemplate], row: Row) -> tuple[list[_Draft] | str, str]:
        """Return a record's examples or the reason for leaving it out, and its prompt."""
        fields = self.layout(row)
        prompt, completion = (
            ([], fields["messages"]) if "messages" in fields else (fields["prompt"], fields["completion"])
        )
        if not completion or not (prompt or "messages" in fields):
            return "empty", ""
        written = conversation(prompt + completion, fields.get("tools"), fields.get("chat_template_kwargs"))
        messages, template = written.messages, templates[written.tools is not None]
        replies = [turn for turn in range(len(prompt), len(messages)) if messages[turn]["role"] == "assistant"]
        trainable = [turn for turn in replies if not is_muted(messages[turn])]
        filled = [turn for turn in trainable if is_filled(messages[turn])]
        if not filled or (self.settings.turns == "last" and filled[-1] != replies[-1]):
            return "nothing_to_train", ""
        if self.settings.turns == "each":
            return [self._draft(template, written.up_to(turn + 1), [turn]) for turn in filled], prompt_of(fields)
        return [self._draft(template, written, trainable)], prompt_of(fields)

    def _draft(self, template: ChatTemplate, written: Conversation, trainable: list[int]) -> _Draft:
        trained = frozenset(trainable[-1:] if self.settings.turns == "last" else trainable)
        return _Draft(template, written, trainable, template.render(written, trained))

    def _cut(self, drafts: list[_Draft], ids: Ragged, mask: Ragged) -> tuple[Ragged, Ragged]:
        """Cut each draft that is too long after the last trained turn that fits. If none does, it stays as it is.

        Each cut is rendered afresh, as a template may write the last turn in another way.
        """
        limit, masks = self.settings.context + 1, masker(self.tokenizer)
        ends = {}  # by draft, the turns after which it might be cut
        for at in np.flatnonzero(ids.lengths > limit).tolist():
            _, written, trainable, rendered = drafts[at]
            reach = masks.characters(rendered, limit)
            begun = {reply.turn for reply in rendered.replies if reply.start <= reach}
            ends[at] = [turn for turn in trainable if turn in begun and is_filled(written.messages[turn])]
        while ends := {at: turns for at, turns in ends.items() if turns}:
            tried = {}
            for at, turns in ends.items():
                (template, written, trainable, _), last = drafts[at], turns.pop()
                with contextlib.suppress(BadRecord):  # the template may not end with such a turn
                    tried[at] = self._draft(template, written.up_to(last + 1), [t for t in trainable if t <= last])
            their_ids, their_mask = masks.encode([draft.rendered for draft in tried.values()])
            fits = their_ids.lengths <= limit
            done = np.array(list(tried), np.int64)[fits]
            ids, mask = ids.replace(done, their_ids.take(fits)), mask.replace(done, their_mask.take(fits))
            for at in done.tolist():
                drafts[at], ends[at] = tried[at], []
                drafts[at].rendered.flags.add("turns_dropped")
        return ids, mask


def template_sources(settings: Settings, tokenizer: Tokenizer) -> tuple[str, str]:
    """Return the templates for conversations without tools and with them. A broken one is refused before any work."""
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
