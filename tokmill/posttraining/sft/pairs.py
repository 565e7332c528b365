"""Plain records as examples: the prompt, the response and the end token, each encoded apart."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.read.batch import Batch
from tokmill.core.store.arrays import id_dtype
from tokmill.core.text.special_tokens import holding
from tokmill.posttraining.sft.continuation import encode_after
from tokmill.posttraining.sft.examples import Examples
from tokmill.posttraining.sft.layout import Layout
from tokmill.posttraining.sft.settings import Settings


@dataclass(frozen=True)
class PairEncoder:
    settings: Settings
    tokenizer: Tokenizer
    layout: Layout
    end_id: int

    def __call__(self, batch: Batch) -> Examples:
        settings, tokenizer = self.settings, self.tokenizer
        pairs = self.layout.pairs(batch)
        is_filled = [prompt != "" and response != "" for prompt, response in pairs]
        filled = list(compress(pairs, is_filled))
        batch.count("empty", len(pairs) - len(filled))

        prompts, responses = Texts.of([pair[0] or "" for pair in filled]), Texts.of([pair[1] for pair in filled])
        before = _with_bos(tokenizer.encode(prompts, specials=True), tokenizer.leading_ids)
        after = encode_after(tokenizer, prompts, responses, specials=settings.response_specials == "parse")
        ids = Ragged.join([before, after, np.array([self.end_id], np.uint32)], id_dtype(tokenizer.highest_id))
        findings = {"special_text": holding(responses, tokenizer.special_tokens)}
        openings = Texts.of(pair[0] or pair[1] for pair in filled) if 0 in prompts.lengths else prompts
        return Examples(np.flatnonzero(is_filled), openings, ids, None, before.lengths - 1, findings)


def _with_bos(prompts: Ragged, bos: Array) -> Ragged:
    """Once: a prompt that spells it out gets no second one."""
    if not len(bos):
        return prompts
    lacks = prompts.lengths < len(bos)
    lacks[~lacks] = (prompts.values[prompts.offsets[:-1][~lacks, None] + np.arange(len(bos))] != bos).any(axis=1)
    return Ragged.join([Ragged.from_runs(bos, np.zeros(len(prompts), np.int64), lacks * len(bos)), prompts])
