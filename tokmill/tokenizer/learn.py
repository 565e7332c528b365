"""Learn a tokenizer from the counts that `count` stored, without reading the corpus again."""

import functools
import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from tokmill.core.base.errors import DataError, SettingsError, excerpt, first_line, warn
from tokmill.core.base.job import Job, Metrics, picked
from tokmill.core.base.settings import out_setting, path_setting, setting, size_text
from tokmill.core.store.folder import Folder, output_folder
from tokmill.core.store.manifest import json_bytes
from tokmill.core.text.chat_template import CHATML, MARKERS, chatml, is_jinja, read_template
from tokmill.core.text.patterns import PATTERNS, superword_pattern
from tokmill.core.text.special_tokens import check_specials, default_eos, default_pad, stopping_at
from tokmill.core.text.tokenizer_json import adding_first, pre_tokenizer_for
from tokmill.corpus.selection.mixture import exact, source_groups, ungrouped
from tokmill.tokenizer.bpe.extension import further_merges, pruned
from tokmill.tokenizer.bpe.merges import Limits, Merges, Vocabulary, uses_after
from tokmill.tokenizer.bpe.parity import parity_merges
from tokmill.tokenizer.bpe.pretokenizer import splitter_for
from tokmill.tokenizer.bpe.start import Start, from_bytes
from tokmill.tokenizer.bpe.superwords import count_superwords, superword_merges, within_phrases
from tokmill.tokenizer.bpe.word_counts import WordCounts, pooled, whole_weights
from tokmill.tokenizer.count.corpus import Corpus, check_holdout, corpus_summary, read_corpus, write_seen
from tokmill.tokenizer.rare import RARE, RARE_TOKENS, rare_tokens

_SAMPLE_PER_SUPERWORD = 1000  # bytes. On Polish, four times as many save only 0.2% more tokens


@dataclass(frozen=True, kw_only=True)
class SizeSettings:
    vocab_size: int = setting(32768, "tokens in all, special ones too", least=1, most=2**24)


@dataclass(frozen=True, kw_only=True)
class LearnSettings:
    """The settings of learning, which `learn`, `train` and `sweep` share."""

    min_frequency: int = setting(2, "rarer pairs are not merged", least=0, most=2**48)
    max_token_length: int | None = setting(
        None, "as in BpeTrainer: tokens have fewer bytes than this, but may always have two", least=1, most=2**31
    )
    superwords: float = setting(
        0.0, "the last share of the vocabulary, such as 0.2, is learned across spaces", least=0, most=1
    )
    eos: str | None = setting(None, "the special token that ends a text (default: <|end|>, else <|endoftext|>)")
    pad: str | None = setting(None, "the special token that pads (default: <|pad|>, if it is one)")
    bos: str | None = setting(None, "the special token that the tokenizer puts before each text")
    reserved: int = setting(0, "spare special tokens to add, within vocab_size", least=0, most=2**16)
    chat_template: str | None = setting(
        None, "saved with the tokenizer: chatml, Jinja text or, outside params.yaml, a file of it"
    )
    weights: dict[str, float] = setting({}, "multiplies the counts of a source or pattern: wiki_*=3,law=0.5", least=0)
    objective: Literal["frequency", "parity"] = setting(
        "frequency", "merge the most frequent pair of all, or of the source that is compressed worst so far"
    )
    merge_share: dict[str, float] = setting(
        {}, "under parity: the share of the merges for a source or pattern with no translation: code=0.25", least=0
    )

    def added_specials(self, present: Collection[str]) -> list[str]:
        """Return the special tokens that these settings ask for, beyond those that a vocabulary has."""
        spare = (f"<|reserved_special_token_{number}|>" for number in itertools.count())
        markers = [marker for marker in MARKERS if self.chat_template == "chatml" and marker not in present]
        return [*markers, *itertools.islice((token for token in spare if token not in present), self.reserved)]

    @functools.cached_property
    def template_source(self) -> str | None:
        """Return the Jinja text that `chat_template` names, once it is seen to parse."""
        named = self.chat_template
        if named is None or named == "chatml":
            return named and CHATML
        import jinja2

        source = named if is_jinja(named) else read_template(named)
        as_plain_jinja = re.sub(r"(\{%[-+]?\s*(?:end)?)generation\b", r"\1with", source)  # a tag of transformers'
        try:
            source.encode()
            jinja2.Environment(extensions=["jinja2.ext.loopcontrols"]).parse(as_plain_jinja)
        except (jinja2.TemplateSyntaxError, RecursionError, UnicodeError) as error:
            line = getattr(error, "lineno", 1)
            raise SettingsError(f"chat_template is not valid Jinja, at its line {line}: {first_line(error)}") from None
        return source

    def check_for_stage(self) -> None:
        if self.chat_template not in (None, "chatml") and not is_jinja(str(self.chat_template)):
            raise SettingsError(
                f"chat_template must be chatml or Jinja text, not {excerpt(self.chat_template)}; "
                "DVC would miss a change to a file, so paste its text after `|`"
            )

    def check_against(self, start: Start, size: int, pattern: str, prune: int = 0) -> None:
        """Refuse settings that cannot apply to this start, vocabulary size and split pattern."""
        vocabulary = start.vocabulary
        check_specials(start.new_specials, vocabulary.merges)
        if size < (least := len(vocabulary) - prune):
            if not start.inherited:
                raise SettingsError(f"vocab_size must be at least {least}, for 256 bytes and the special tokens")
            lacking = len(vocabulary) - start.inherited
            needs = f" and needs {lacking} more, for bytes and special tokens" if lacking else ""
            raise SettingsError(
                f"the extended tokenizer keeps {least - lacking} ids{needs}; "
                f"set add to at least {max(lacking, 1)}, or vocab_size to at least {least}"
            )
        for role, token in (("eos", self.eos), ("pad", self.pad), ("bos", self.bos)):
            if token is not None and token not in vocabulary.specials:
                specials = list(vocabulary.specials[:20])
                raise SettingsError(f"{role} {token!r} is not among the special tokens {specials}; add it there")
        if self.merge_share and self.objective != "parity":
            raise SettingsError("merge_share is used only by objective parity; set that too, or use weights")
        if self.objective == "parity" and self.weights:
            raise SettingsError("weights do nothing under objective parity, which balances the sources; drop one")
        if self.objective == "parity" and self.superwords:
            raise SettingsError("superwords are learned by frequency, which would undo objective parity; drop one")
        if self.superwords and pattern not in PATTERNS:
            raise SettingsError(f"superwords need a named pattern, one of {', '.join(PATTERNS)}")
        _ = self.template_source  # a faulty one is refused before the corpus is read

    def weights_of(self, sources: Collection[str]) -> Sequence[float]:
        groups = source_groups(self.weights, sources, "weights")
        weights = {source: self.weights[key] for key, members in groups.items() for source in members}
        if not any(weights.get(name, 1) for name in sources):
            raise SettingsError("weights are 0 for every source, which leaves nothing to learn from")
        return [weights.get(name, 1) for name in sources]

    def share_groups(self, sources: Collection[str]) -> dict[str, list[str]]:
        """Return the sources that each key of `merge_share` names."""
        groups = source_groups(self.merge_share, sources, "merge_share")
        if sum(map(exact, self.merge_share.values())) >= 1 or not ungrouped(groups, sources):
            raise SettingsError(
                "merge_share must leave something to parity: name only the sources that have no translation, with "
                "shares that sum to less than 1, such as code=0.25"
            )
        return groups

    def check_sources(self, sources: Collection[str]) -> None:
        self.weights_of(sources)
        self.share_groups(sources)


@dataclass(frozen=True, kw_only=True)
class Settings(SizeSettings, LearnSettings):
    corpus: str = path_setting("a folder that `count` wrote", positional=True)
    out: str = out_setting()


@dataclass(frozen=True)
class Learned:
    """Merges in the order learned. The tokenizer of any size takes as many of them as it has room for."""

    start: Start
    merges: Merges
    corpus: Corpus
    settings: LearnSettings
    sizes: Sequence[int]  # that were asked for, in order

    def files(self, size: int) -> tuple[dict[str, bytes], Metrics]:
        """Return a tokenizer's files, by name, and the metrics of the vocabulary."""
        start, settings = self.start, self.settings
        vocabulary = start.vocabulary.grown(self.merges, _without_superwords(size, settings))
        if len(vocabulary) < min(size, start.inherited):
            new = len(vocabulary.tokens) - start.inherited
            raise DataError(
                f"the text gives only {new:,} new tokens for the {len(vocabulary.pruned):,} ids that prune frees; "
                "add text, or lower prune or min_occurrences"
            )
        document, uses = dict(start.document), uses_after(self.merges, set(vocabulary.tokens))
        more = {}
        if start.inherited:
            more = {"added": len(vocabulary.tokens) - start.inherited, "pruned": len(vocabulary.pruned)}
            vocabulary = vocabulary.refilled()
        if settings.superwords:
            words, (vocabulary, uses) = len(vocabulary), self._with_superwords(vocabulary, size, uses)
            document["pre_tokenizer"] = pre_tokenizer_for(superword_pattern(self.corpus.pattern))
            more = {"superwords": count_superwords(vocabulary.tokens[words:])}
        check_specials(start.new_specials, vocabulary.merges)
        if settings.bos:
            document["post_processor"] = adding_first(settings.bos, vocabulary.tokens.index(settings.bos))
        if len(vocabulary) < size:
            limit = "min_occurrences" if start.inherited else "min_frequency"
            warn(f"the text fills only {len(vocabulary):,} of {size:,} tokens; for more, add text or lower {limit}")
        roles = {
            "bos_token": settings.bos or start.bos,
            "eos_token": settings.eos or start.config.get("eos_token") or default_eos(vocabulary.specials),
            "pad_token": settings.pad or start.config.get("pad_token") or default_pad(vocabulary.specials),
        }
        config = {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": False} | start.config
        config |= {role: token for role, token in roles.items() if token}
        if settings.eos and "eod_token" in start.config:  # the extended tokenizer's EOS ends turns, and not texts
            config |= {"eos_token": start.config.get("eos_token"), "eod_token": settings.eos}
        templates = start.files
        if (source := settings.template_source) is not None:
            source = chatml(bos=bool(roles["bos_token"])) if settings.chat_template == "chatml" else source
            templates = {"chat_template.jinja": source.encode()}
            config.pop("chat_template", None)
            if MARKERS[1] in source and MARKERS[1] in vocabulary.specials:
                config |= stopping_at(MARKERS[1], config)
        tokenizer = replace(start, vocabulary=vocabulary, document=document)
        table, rare = rare_tokens(tokenizer, uses)
        files = {"tokenizer.json": tokenizer.tokenizer_json(), "tokenizer_config.json": json_bytes(config)}
        metrics = {"vocab_size": len(vocabulary), "merges": len(vocabulary.merges)} | more | rare
        return files | templates | {RARE_TOKENS: table}, metrics

    def write(self, folder: Folder) -> Metrics:
        files, metrics = self.files(self.sizes[-1])
        folder.write_files(files)
        write_seen(folder, self.corpus)
        return metrics | self.corpus.metrics

    def _with_superwords(self, words: Vocabulary, size: int, uses: dict[str, int]) -> tuple[Vocabulary, dict[str, int]]:
        corpus = self.corpus
        factors, unit = whole_weights(self.settings.weights_of(corpus.tables))
        weights = dict(zip(corpus.tables, factors, strict=True))
        samples = [(self.start.splitter.prepared(texts), weights[name]) for name, texts in corpus.sample.items()]
        start, limits = replace(self.start, vocabulary=words), _limits(self.settings, size, unit)
        merges, uses = superword_merges(start, corpus.pattern, samples, limits, uses)
        return words.grown(merges, size), uses


def from_counts(settings: Any, sizes: Sequence[int], folder: Folder) -> tuple[Learned, dict[str, str]]:
    """Learn from `settings.corpus`, which `count` wrote. Return the hashes of the files that were read, too."""
    corpus, inputs = read_corpus(settings.corpus, with_sample=settings.superwords > 0)
    counted, specials = corpus.settings, corpus.settings["special"]
    breaks = tuple(specials) if counted["special_text"] == "skip" else ()
    splitter = splitter_for(corpus.pattern, counted["normalize"], breaks)
    start = from_bytes([*specials, *settings.added_specials(specials)], splitter)
    settings.check_against(start, sizes[0], counted["pattern"])
    return learn(start, corpus, settings, sizes, count_parallel(settings, start, counted, folder)), inputs


def count_parallel(
    settings: LearnSettings, start: Start, counted: dict[str, Any], folder: Folder
) -> dict[str, WordCounts] | None:
    """Return each source's words in the parallel text, read as the corpus was, if parity is to use them."""
    if (location := getattr(settings, "parallel", None)) is None or settings.objective != "parity":
        return None
    from tokmill.tokenizer.count.job import count_corpus
    from tokmill.tokenizer.count.settings import CountSettings
    from tokmill.tokenizer.parallel import check_parallel

    text = CountSettings(input=location, holdout=0, encoding=counted["encoding"], whole_files=counted["whole_files"])
    corpus, reading = count_corpus(text, start.splitter, folder.scratch, with_sample=False)
    check_parallel(reading, {name: own["documents"] for name, own in corpus.metrics["sources"].items()})
    folder.details["parallel"] = reading.inputs()
    return corpus.tables


def learn(
    start: Start,
    corpus: Corpus,
    settings: LearnSettings,
    sizes: Sequence[int],
    parallel: dict[str, WordCounts] | None = None,
    *,
    prune: int = 0,
    min_occurrences: int = 0,
) -> Learned:
    """Learn the merges for the last of `sizes`. `parallel` has each source's words, for objective parity."""
    size, sources = sizes[-1], corpus.metrics["sources"]
    groups = source_groups(settings.weights, [*corpus.tables, *sources], "weights")  # one may be all held out
    weighted = [source for key, members in groups.items() if settings.weights[key] for source in members]
    check_holdout(sources, corpus.settings["holdout"], sources if settings.objective == "parity" else weighted)
    if not (settings.eos or start.config.get("eos_token") or default_eos(start.vocabulary.specials)):
        warn("the tokenizer will have no EOS, which sft and shard need; name one of its special tokens with --eos")
    tables = list(corpus.tables.values())
    if settings.objective == "parity":
        return Learned(start, _by_parity(start, corpus, settings, size, parallel), corpus, settings, sizes)
    factors, unit = whole_weights(settings.weights_of(corpus.tables))
    table = pooled(tables, factors)
    plain = table if max(factors) == 1 else pooled(tables, [min(factor, 1) for factor in factors])
    if settings.superwords:
        _check_sample(corpus, size - _without_superwords(size, settings))
        table, plain = (within_phrases(each, corpus.pattern) for each in (table, plain))
    if start.inherited:
        start = pruned(start, table, prune) if prune else start
        limits = replace(_limits(settings, size, unit), min_uses=min_occurrences)
        return Learned(start, further_merges(start, table, plain, limits), corpus, settings, sizes)
    limits = _limits(settings, max(len(start.vocabulary), _without_superwords(size, settings)), unit)
    return Learned(start, start.learn(table, limits, plain.counts), corpus, settings, sizes)


def tokenizer_summary(metrics: Metrics) -> str:
    counts = [f"{metrics[key]:,} {key}" for key in ("merges", "superwords", "added", "pruned") if metrics.get(key)]
    lines = [", ".join([f"{metrics['vocab_size']:,} tokens", *counts])]
    if rare := metrics.get("rare_tokens"):
        unreachable = metrics["unreachable_tokens"]
        lines += [f"{RARE_TOKENS}: {rare:,} tokens occur under {RARE} times, {unreachable:,} of them unreachable"]
    return "\n".join([*lines, corpus_summary(metrics)])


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


def _by_parity(
    start: Start, corpus: Corpus, settings: LearnSettings, size: int, parallel: dict[str, WordCounts] | None
) -> Merges:
    tables, groups = corpus.tables, settings.share_groups(corpus.tables)
    if len(tables) == 1:
        raise SettingsError(
            f"objective parity balances sources, and there is only {next(iter(tables))!r}; "
            "give each a folder or a file in the input, or name a source_column"
        )
    balanced = ungrouped(groups, tables)
    shared = [
        (pooled([tables[name] for name in names], [1] * len(names)), settings.merge_share[key])
        for key, names in sorted(groups.items())
    ]
    judges = _paired(parallel, balanced) if parallel else []
    return parity_merges(start, [tables[name] for name in balanced], judges, shared, _limits(settings, size, 1))


def _paired(parallel: dict[str, WordCounts], sources: list[str]) -> list[WordCounts]:
    if lacking := [name for name in sources if name not in parallel]:
        raise SettingsError(
            f"parallel has no text for the source {lacking[0]!r}, only for {', '.join(list(parallel)[:30])}; "
            f"add a file such as {lacking[0]}.txt, or give it a merge_share, such as {lacking[0]}=0.25"
        )
    if unused := [name for name in parallel if name not in sources]:
        warn(f"parallel has text for no source that parity balances, which is not used: {', '.join(unused[:30])}")
    return [parallel[name] for name in sources]


def run(settings: Settings) -> Metrics:
    with output_folder("learn", settings) as folder:
        learned, inputs = from_counts(settings, [settings.vocab_size], folder)
        return folder.finish(learned.write(folder), inputs=inputs)


JOB = Job(
    about=__doc__,
    settings=Settings,
    run=run,
    summary=tokenizer_summary,
    headline=picked("vocab_size"),
)
