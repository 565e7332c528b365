"""Learning: a counted corpus to merges, and those to a tokenizer's folder."""

from dataclasses import dataclass, replace

from tokmill.core.base.errors import SettingsError, warn
from tokmill.core.base.metrics import Metrics, metric_key
from tokmill.core.base.settings import size_text
from tokmill.core.store.folder import Folder
from tokmill.core.store.manifest import json_bytes
from tokmill.core.text.patterns import SUPERWORD_PATTERNS
from tokmill.core.text.special_tokens import default_eos, default_pad
from tokmill.core.text.tokenizer_json import adding_first, pre_tokenizer_for
from tokmill.tokenizer.bpe.merges import Limits
from tokmill.tokenizer.bpe.parity import parity_merges
from tokmill.tokenizer.bpe.pretokenizer import splitter_for
from tokmill.tokenizer.bpe.start import Start, from_bytes
from tokmill.tokenizer.bpe.superwords import count_superwords, superword_merges, within_phrases
from tokmill.tokenizer.bpe.vocabulary import Pair, Vocabulary
from tokmill.tokenizer.bpe.weights import pooled, whole_weights
from tokmill.tokenizer.bpe.word_counts import WordCounts
from tokmill.tokenizer.count.corpus import Corpus, check_holdout, corpus_summary, write_evidence
from tokmill.tokenizer.learn_settings import LearnSettings

_SAMPLE_PER_SUPERWORD = 1000  # bytes. On Polish, four times as many save only 0.2% more tokens


@dataclass(frozen=True)
class Learned:
    """Merges in the order learned. The tokenizer of any size takes as many of them as it has room for."""

    start: Start
    merges: list[Pair]
    corpus: Corpus
    settings: LearnSettings

    def files(self, size: int) -> tuple[dict[str, bytes], Metrics]:
        """Return what `AutoTokenizer` needs, by name, and the size reached."""
        start, settings = self.start, self.settings
        vocabulary = start.vocabulary.grown(self.merges, _without_superwords(size, settings))
        document, more = dict(start.document), {}
        if settings.superwords:
            words, vocabulary = len(vocabulary.tokens), self._with_superwords(vocabulary, size)
            document["pre_tokenizer"] = pre_tokenizer_for(SUPERWORD_PATTERNS[self.corpus.settings["pattern"]])
            more = {"superwords": count_superwords(vocabulary.tokens[words:])}
        if settings.bos:
            document["post_processor"] = adding_first(settings.bos, vocabulary.tokens.index(settings.bos))
        if len(vocabulary.tokens) < size:
            warn(
                f"the text fills only {len(vocabulary.tokens):,} of {size:,} tokens; "
                "for more, add text or lower min_frequency"
            )
        roles = {
            "bos_token": settings.bos,
            "eos_token": settings.eos or start.config.get("eos_token") or default_eos(vocabulary.specials),
            "pad_token": settings.pad or start.config.get("pad_token") or default_pad(vocabulary.specials),
        }
        config = {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": False} | start.config
        config |= {role: token for role, token in roles.items() if token}
        templates = start.files
        if settings.template_source is not None:
            templates = {"chat_template.jinja": settings.template_source.encode()}
            config.pop("chat_template", None)
        model = replace(start, document=document).tokenizer_json(vocabulary)
        files = {"tokenizer.json": model, "tokenizer_config.json": json_bytes(config)}
        return files | templates, {"vocab_size": len(vocabulary.tokens), "merges": len(vocabulary.merges)} | more

    def write(self, folder: Folder, size: int) -> Metrics:
        files, metrics = self.files(size)
        for name, content in files.items():
            folder.write_bytes(name, content)
        write_evidence(folder, self.corpus)
        return metrics | self.corpus.metrics

    def _with_superwords(self, words: Vocabulary, size: int) -> Vocabulary:
        corpus = self.corpus
        factors, unit = whole_weights(self.settings.weights_of(corpus.tables))
        weights = dict(zip(corpus.tables, factors, strict=True))
        samples = [(self.start.splitter.prepared(texts), weights[name]) for name, texts in corpus.sample.items()]
        start, limits = replace(self.start, vocabulary=words), _limits(self.settings, size, unit)
        return words.grown(superword_merges(start, corpus.settings["pattern"], samples, limits), size)


def start_of(corpus: Corpus, settings: LearnSettings) -> Start:
    """Return the bytes, split as the stored corpus was."""
    counted, specials = corpus.settings, corpus.settings["special"]
    breaks = tuple(specials) if counted["special_text"] == "skip" else ()
    splitter = splitter_for(counted["pattern"], counted["normalize"], breaks)
    return from_bytes([*specials, *settings.added_specials(specials)], splitter)


def learn(
    start: Start, corpus: Corpus, settings: LearnSettings, size: int, parallel: dict[str, WordCounts] | None = None
) -> Learned:
    settings.check_against(start, size, corpus.settings["pattern"])
    sources = corpus.metrics["sources"]
    weighted = [metric_key(name) for name, weight in settings.weights.items() if weight]
    check_holdout(sources, corpus.settings["holdout"], sources if settings.objective == "parity" else weighted)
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
        merges = parity_merges(start.vocabulary, tables, balance, _limits(settings, size, 1))
        return Learned(start, merges, corpus, settings)
    factors, unit = whole_weights(settings.weights_of(corpus.tables))
    table = pooled(tables, factors)
    if settings.superwords:
        _check_sample(corpus, size - _without_superwords(size, settings))
        table = within_phrases(table, corpus.settings["pattern"])
    limits = _limits(settings, max(len(start.vocabulary.tokens), _without_superwords(size, settings)), unit)
    return Learned(start, start.learn(table, limits), corpus, settings)


def tokenizer_summary(metrics: Metrics) -> str:
    superwords = f", {metrics['superwords']:,} superwords" if "superwords" in metrics else ""
    return f"{metrics['vocab_size']:,} tokens, {metrics['merges']:,} merges{superwords}\n{corpus_summary(metrics)}"


def _without_superwords(size: int, settings: LearnSettings) -> int:
    return size - round(size * settings.superwords)


def _limits(settings: LearnSettings, size: int, unit: int) -> Limits:
    return Limits(size, min(settings.min_frequency * unit, 2**63 - 1), settings.max_token_length)


def _check_sample(corpus: Corpus, superwords: int) -> None:
    if not corpus.sample:
        raise SettingsError(
            "superwords are learned from a sample of the text, and these counts have none; "
            "count the corpus again, with sample_max above 0"
        )
    sampled, wanted = sum(len(texts.values) for texts in corpus.sample.values()), superwords * _SAMPLE_PER_SUPERWORD
    if corpus.settings["sample_max"] <= sampled < wanted:
        advice = f"for better ones, count with sample_max {-(-wanted // 2**20)}MiB or more"
        warn(f"{superwords:,} merges across spaces are learned from a sample of only {size_text(sampled)}; {advice}")


def _paired(parallel: dict[str, WordCounts], corpus: Corpus) -> list[WordCounts]:
    if lacking := [name for name in corpus.tables if name not in parallel]:
        raise SettingsError(
            f"parallel has no text for the source {lacking[0]!r}, only for {', '.join(list(parallel)[:30])}; "
            f"add a file such as {lacking[0]}.txt"
        )
    if unused := [name for name in parallel if name not in corpus.tables]:
        warn(f"parallel has text that no source is named for, which is not used: {', '.join(unused[:30])}")
    return [parallel[name] for name in corpus.tables]
