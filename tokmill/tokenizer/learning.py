"""Learning: a counted corpus to merges, and those to a tokenizer's folder."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from tokmill.core.base.errors import SettingsError, suggest, warn
from tokmill.core.base.metrics import Metrics, metric_key
from tokmill.core.base.settings import setting
from tokmill.core.store.folder import Folder
from tokmill.core.store.manifest import json_bytes
from tokmill.core.text.special_tokens import default_eos, default_pad
from tokmill.tokenizer.bpe.merges import Limits
from tokmill.tokenizer.bpe.parity import parity_merges
from tokmill.tokenizer.bpe.pretokenizer import splitter_for
from tokmill.tokenizer.bpe.start import Start, from_bytes
from tokmill.tokenizer.bpe.vocabulary import Pair
from tokmill.tokenizer.bpe.weights import pooled
from tokmill.tokenizer.bpe.word_counts import WordCounts
from tokmill.tokenizer.count.corpus import Corpus, corpus_summary, write_evidence


@dataclass(frozen=True, kw_only=True)
class SizeSettings:
    vocab_size: int = setting(32768, "tokens in all, special ones too", least=1, most=2**24)


@dataclass(frozen=True, kw_only=True)
class LearnSettings:
    min_frequency: int = setting(2, "rarer pairs are not merged", least=0, most=2**48)
    eos: str | None = setting(None, "the special token that ends a text (default: <|end|>, else <|endoftext|>)")
    pad: str | None = setting(None, "the special token that pads (default: <|pad|>, if it is one)")
    weights: dict[str, float] = setting({}, "multiplies a source's counts: wiki=3,law=0.5", least=0)
    objective: Literal["frequency", "parity"] = setting(
        "frequency", "merge the most frequent pair of all, or of the source that is compressed worst so far"
    )

    def check_against(self, start: Start, size: int) -> None:
        vocabulary = start.vocabulary
        if size < (least := len(vocabulary.tokens)):
            reason = "as it counts the extended tokenizer's ids too"
            reason = reason if vocabulary.merges else "for 256 bytes and the special tokens"
            raise SettingsError(f"vocab_size must be at least {least}, {reason}")
        for role, token in (("eos", self.eos), ("pad", self.pad)):
            if token is not None and token not in vocabulary.specials:
                specials = list(vocabulary.specials[:20])
                raise SettingsError(f"{role} {token!r} is not among the special tokens {specials}; add it there")
        if self.objective == "parity" and self.weights:
            raise SettingsError("weights do nothing under objective parity, which balances the sources; drop one")

    def weights_of(self, sources: Collection[str]) -> dict[str, float]:
        weights = {metric_key(name): weight for name, weight in self.weights.items()}
        for name in weights:
            if name not in sources:
                raise SettingsError(f"weights names {name!r}, which is no source trained on; {suggest(name, sources)}")
        if not any(weights.get(name, 1) for name in sources):
            raise SettingsError("weights are 0 for every source, which leaves nothing to learn from")
        return {name: weights.get(name, 1) for name in sources}


@dataclass(frozen=True)
class Learned:
    """Merges in the order learned. The tokenizer of any size takes as many of them as it has room for."""

    start: Start
    merges: list[Pair]
    corpus: Corpus
    settings: LearnSettings

    def files(self, size: int) -> tuple[dict[str, bytes], Metrics]:
        """What `AutoTokenizer` needs, by name, and the size reached."""
        start = self.start
        vocabulary = start.vocabulary.grown(self.merges, size)
        if len(vocabulary.tokens) < size:
            warn(
                f"the text fills only {len(vocabulary.tokens):,} of {size:,} tokens; "
                "for more, add text or lower min_frequency"
            )
        roles = {
            "eos_token": self.settings.eos or start.config.get("eos_token") or default_eos(vocabulary.specials),
            "pad_token": self.settings.pad or start.config.get("pad_token") or default_pad(vocabulary.specials),
        }
        config = {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": False} | start.config
        config |= {role: token for role, token in roles.items() if token}
        files = {"tokenizer.json": start.tokenizer_json(vocabulary), "tokenizer_config.json": json_bytes(config)}
        return files | start.files, {"vocab_size": len(vocabulary.tokens), "merges": len(vocabulary.merges)}

    def write(self, folder: Folder, size: int) -> Metrics:
        files, metrics = self.files(size)
        for name, content in files.items():
            folder.write_bytes(name, content)
        write_evidence(folder, self.corpus)
        return metrics | self.corpus.metrics


def start_of(corpus: Corpus) -> Start:
    """The bytes, split as the stored corpus was."""
    counted = corpus.settings
    breaks = tuple(counted["special"]) if counted["special_text"] == "skip" else ()
    return from_bytes(counted["special"], splitter_for(counted["pattern"], counted["normalize"], breaks))


def learn(
    start: Start, corpus: Corpus, settings: LearnSettings, size: int, parallel: dict[str, WordCounts] | None = None
) -> Learned:
    settings.check_against(start, size)
    if not (settings.eos or start.config.get("eos_token") or default_eos(start.vocabulary.specials)):
        warn("the tokenizer will have no EOS, which sft and shard need; name one of its special tokens with --eos")
    tables = list(corpus.tables.values())
    if settings.objective == "parity":
        if len(tables) == 1:
            raise SettingsError(
                f"objective parity balances sources, and there is only {next(iter(corpus.tables))!r}; "
                "give each a folder or a file in the input, or name a source_column"
            )
        balance = _paired(parallel, corpus) if parallel else None
        merges = parity_merges(start.vocabulary, tables, balance, size, settings.min_frequency)
    else:
        table, unit = pooled(tables, list(settings.weights_of(corpus.tables).values()))
        merges = start.learn(table, Limits(size, min(settings.min_frequency * unit, 2**63 - 1)))
    return Learned(start, merges, corpus, settings)


def tokenizer_summary(metrics: Metrics) -> str:
    return f"{metrics['vocab_size']:,} tokens, {metrics['merges']:,} merges\n{corpus_summary(metrics)}"


def _paired(parallel: dict[str, WordCounts], corpus: Corpus) -> list[WordCounts]:
    if lacking := [name for name in corpus.tables if name not in parallel]:
        raise SettingsError(
            f"parallel has no text for the source {lacking[0]!r}, only for {', '.join(list(parallel)[:30])}; "
            f"add a file such as {lacking[0]}.txt"
        )
    if unused := [name for name in parallel if name not in corpus.tables]:
        warn(f"parallel has text that no source is named for, which is not used: {', '.join(unused[:30])}")
    return [parallel[name] for name in corpus.tables]
