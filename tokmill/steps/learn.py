"""Learning: a counted corpus to a tokenizer's folder."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokmill.base.errors import SettingsError, warn
from tokmill.base.metrics import Metrics
from tokmill.base.settings import setting
from tokmill.bpe.specials import default_eos, default_pad
from tokmill.bpe.vocabulary import as_tokenizer, first_tokens, learn_vocabulary
from tokmill.bpe.words import WordCounts, WordTable
from tokmill.steps.corpus import Corpus, corpus_summary, write_evidence
from tokmill.store.folder import Folder


@dataclass(frozen=True, kw_only=True)
class LearnSettings:
    vocab_size: int = setting(32768, "tokens in all, special ones too", least=1, most=2**24)
    min_frequency: int = setting(2, "rarer pairs are not merged", least=0, most=2**48)
    eos: str | None = setting(None, "the special token that ends a text (default: <|end|>, else <|endoftext|>)")
    pad: str | None = setting(None, "the special token that pads (default: <|pad|>, if it is one)")

    def check_against(self, specials: Sequence[str]) -> None:
        if self.vocab_size < (least := len(first_tokens(specials))):
            raise SettingsError(f"vocab_size must be at least {least}, for 256 bytes and the special tokens")
        for role, token in (("eos", self.eos), ("pad", self.pad)):
            if token is not None and token not in specials:
                raise SettingsError(f"{role} {token!r} is not among the special tokens {list(specials)}; add it there")


def learn_tokenizer(folder: Folder, corpus: Corpus, settings: LearnSettings) -> Metrics:
    specials = corpus.settings["special"]
    settings.check_against(specials)
    vocabulary = learn_vocabulary(_pooled(corpus), specials, settings.vocab_size, settings.min_frequency)
    if len(vocabulary.tokens) < settings.vocab_size:
        warn(
            f"the text fills only {len(vocabulary.tokens):,} of {settings.vocab_size:,} tokens; "
            "for more, add text or lower min_frequency"
        )
    folder.write_bytes("tokenizer.json", as_tokenizer(vocabulary).to_str().encode())
    roles = {"eos_token": settings.eos or default_eos(specials), "pad_token": settings.pad or default_pad(specials)}
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": False}
    folder.write_json("tokenizer_config.json", config | {role: token for role, token in roles.items() if token})
    write_evidence(folder, corpus)
    return {"vocab_size": len(vocabulary.tokens), "merges": len(vocabulary.merges), **corpus.metrics}


def tokenizer_summary(metrics: Metrics) -> str:
    return f"{metrics['vocab_size']:,} tokens, {metrics['merges']:,} merges\n{corpus_summary(metrics)}"


def _pooled(corpus: Corpus) -> WordCounts:
    if len(corpus.tables) == 1:
        return next(iter(corpus.tables.values()))
    pool = WordTable(2 ** max(len(table.counts) * 2 for table in corpus.tables.values()).bit_length() * 2)
    for table in corpus.tables.values():
        pool.add(table.words, table.counts)
    return pool.counted()
