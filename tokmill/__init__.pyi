# Written by `make generate` from each job's settings.

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal

from tokmill.core.base.errors import DataError as DataError
from tokmill.core.base.errors import SettingsError as SettingsError
from tokmill.core.base.errors import TokmillError as TokmillError
from tokmill.corpus.records.function import Drop as Drop
from tokmill.corpus.records.map_records import map_records as map_records
from tokmill.corpus.records.map_records import read_records as read_records
from tokmill.corpus.records.pure import pure as pure
from tokmill.greek.loader import Planes as Planes
from tokmill.posttraining.scores.loader import ScoreCollator as ScoreCollator
from tokmill.posttraining.scores.loader import SummaryScores as SummaryScores
from tokmill.posttraining.sft.loader import Supervised as Supervised
from tokmill.pretraining.loader import Tokens as Tokens
from tokmill.stage import run_stage as run_stage
from tokmill.versioning.watch import watch_deps as watch_deps

__version__: str

def download(
    source: str,
    *,
    out: str | PathLike[str],
    revision: str | None = None,
    include: Sequence[str] | str = (),
    sha256: str | None = None,
    repo_type: Literal["dataset", "model"] = "dataset",
) -> dict[str, Any]:
    r"""
    Fetch a Hub repository at one commit, or the file or folder of a URL. An interrupted download resumes.

    Args:
        source: a Hub id (owner/name), or the fsspec URL of a file or folder
        out: the folder to write
        revision: a Hub commit or, outside params.yaml, a branch or tag (default: main)
        include: patterns or folders to fetch, such as 'data/*/*.parquet' (default: all)
        sha256: the hash that a single file must have
        repo_type: the kind of Hub repository

    Returns:
        The job's metrics.
    """

def classify(
    input: str | PathLike[str],
    *,
    splits: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    config: str = "default",
    encoding: str | None = None,
    whole_files: bool = False,
    delimiter: str | None = None,
    quoting: Literal["minimal", "none"] | None = None,
    max_bad: int = 0,
    max_record: int | str = 268435456,
    max_depth: int = 200,
    workers: int | None = None,
    text: str | int | Sequence[Any] | Mapping[str, Any] = "text",
    out: str | PathLike[str],
    label: str | None = None,
    positive: Sequence[str] | str = (),
    max_examples: int = 20000,
) -> dict[str, Any]:
    r"""
    Learn a filter from labelled examples, or from two sources, for `clean --score`.

    It is logistic regression on hashed n-grams, for any script. A score is the probability of the label 1.

    Args:
        input: a file, a folder or an fsspec URL
        splits: which files are which split, such as train=train_sft,test=test_sft; `none` makes all train
        include: read only the files that match one of these patterns, such as '*.py'
        exclude: leave out the files that match one of these, such as '**/node_modules/**'
        config: which config of the input's dataset card to read; join several with +
        encoding: the encoding of legacy text files, such as cp1250 (default: UTF-8)
        whole_files: take each text file, of any suffix, as one document; a table of texts stays one
        delimiter: what parts a CSV's cells, such as ; or \t (default: as in its header)
        quoting: whether a CSV's cells may stand in quotes, or a quote is text like any other
        max_bad: bad records to let through, each listed in rejects.jsonl
        max_record: the largest record to accept
        max_depth: the deepest nesting to accept in a record
        workers: threads to use (default: TOKMILL_WORKERS, else all cores)
        text: the column of the text, or a template over columns: {prompt}{response}<|end|>; SOURCE=... sets one
            source's
        out: the folder to write
        label: the column that holds 1 or 0, true or false, or the values of `positive`
        positive: the labels that count as 1; without `label`, the sources that do
        max_examples: the most examples to take of each label, drawn by their hash

    Returns:
        The job's metrics.
    """

def clean(
    input: str | PathLike[str],
    *,
    splits: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    config: str = "default",
    encoding: str | None = None,
    whole_files: bool = False,
    delimiter: str | None = None,
    quoting: Literal["minimal", "none"] | None = None,
    max_bad: int = 0,
    max_record: int | str = 268435456,
    max_depth: int = 200,
    workers: int | None = None,
    out: str | PathLike[str],
    text: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    rules: str | int | Sequence[Any] | Mapping[str, Any] = "basic",
    score: Mapping[str, str] | str = {},
    language: str | int | Sequence[Any] | Mapping[str, Any] = (),
    dedup: Literal["near", "exact", "none"] = "near",
    similarity: float = 0.8,
    prefer: Sequence[str] | str = (),
    against: Sequence[str] | str = (),
    against_text: Sequence[str] | str = (),
    repeated_lines: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    repeated_passages: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    where: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    block: Sequence[str] | str = (),
    annotate: Sequence[str] | str = (),
    redact: Sequence[Literal["email", "ip", "card", "iban"]] | Literal["email", "ip", "card", "iban"] = (),
    redact_pattern: Mapping[str, str] | str = {},
    filter: str | None = None,
    license: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    dry_run: bool = False,
) -> dict[str, Any]:
    r"""
    Drop junk, copies, other languages and benchmark items from a corpus, and say why each record went.

    Each file is measured once, to a stored part. The verdicts are decided from those measures, and then each file
    is written again with the records that stay.

    Args:
        input: a file, a folder or an fsspec URL
        splits: which files are which split, such as train=train_sft,test=test_sft; `none` makes all train
        include: read only the files that match one of these patterns, such as '*.py'
        exclude: leave out the files that match one of these, such as '**/node_modules/**'
        config: which config of the input's dataset card to read; join several with +
        encoding: the encoding of legacy text files, such as cp1250 (default: UTF-8)
        whole_files: take each text file, of any suffix, as one document; a table of texts stays one
        delimiter: what parts a CSV's cells, such as ; or \t (default: as in its header)
        quoting: whether a CSV's cells may stand in quotes, or a quote is text like any other
        max_bad: bad records to let through, each listed in rejects.jsonl
        max_record: the largest record to accept
        max_depth: the deepest nesting to accept in a record
        workers: threads to use (default: TOKMILL_WORKERS, else all cores)
        out: the folder to write
        text: the column or template of the text; SOURCE=... sets one source's (default: text, or the conversation)
        rules: basic, gopher, fineweb, code, none or a FineWeb-2 file; then changes, as in
            fineweb,min_words=20,law.min_words=off
        score: NAME=DIR: a classifier, whose score is the signal NAME
        language: keep only these languages, such as pl, pol or pol_Latn; SOURCE=... sets one source's
        dedup: which copies to drop
        similarity: the Jaccard similarity from which two documents are copies
        prefer: the sources whose copies stay, the best first
        against: drop documents that hold an item of these benchmarks
        against_text: the columns or templates that are items (default: every text field)
        repeated_lines: strip the lines that stand in this many documents or more; SOURCE=N sets one source's
        repeated_passages: cut the sentences in a stretch of this many words that an earlier document has;
            SOURCE=off spares one
        where: keep only records that pass, such as 'score >= 0.8' or 'lang in (pl, cs)'; SOURCE=... sets one
            source's
        block: drop the domains, URLs and ids that these files list
        annotate: keep these as columns: signals, language, copies; NEW=NAME renames one
        redact: mask these: email, ip, card, iban
        redact_pattern: NAME=REGEX: mask what it matches, as <NAME>
        filter: FILE.py:NAME, your function that keeps, changes or drops a record
        license: for the data card, such as cc-by-4.0; SOURCE=... sets one source's
        dry_run: write only the metrics and the report

    Returns:
        The job's metrics.
    """

def pretrained(
    source: str,
    *,
    out: str | PathLike[str],
) -> dict[str, Any]:
    r"""
    Save a Hub or tiktoken tokenizer as a folder, which other jobs can depend on.

    Args:
        source: a Hub id (owner/name[@revision]), gpt2, cl100k_base or o200k_base
        out: the folder to write

    Returns:
        The job's metrics.
    """

def train(
    input: str | PathLike[str],
    *,
    min_frequency: int = 2,
    max_token_length: int | None = None,
    superwords: float = 0.0,
    eos: str | None = None,
    pad: str | None = None,
    bos: str | None = None,
    reserved: int = 0,
    chat_template: str | PathLike[str] | None = None,
    weights: Mapping[str, float] | str = {},
    objective: Literal["frequency", "parity"] = "frequency",
    merge_share: Mapping[str, float] | str = {},
    splits: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    config: str = "default",
    encoding: str | None = None,
    whole_files: bool = False,
    delimiter: str | None = None,
    quoting: Literal["minimal", "none"] | None = None,
    max_bad: int = 0,
    max_record: int | str = 268435456,
    max_depth: int = 200,
    workers: int | None = None,
    text: str | int | Sequence[Any] | Mapping[str, Any] = "text",
    holdout: float = 0.02,
    group: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    seed: int = 0,
    held_out_copies: Literal["drop", "keep"] = "drop",
    special: Sequence[str] | str = ("<|endoftext|>",),
    special_text: Literal["skip", "count"] = "skip",
    pattern: str = "gpt2",
    digits: int | None = None,
    normalize: Literal["none", "nfc", "nfkc"] = "none",
    source_column: str | None = None,
    cap_per_source: int | str | None = None,
    sampling: Literal["spread", "head"] = "spread",
    heldout_max: int | str = 4194304,
    sample_max: int | str = 8388608,
    max_memory: int | str | None = None,
    prune: int = 0,
    min_occurrences: int = 10,
    extend: str | PathLike[str] | None = None,
    parallel: str | PathLike[str] | None = None,
    save_heldout: str | None = None,
    vocab_size: int = 32768,
    add: int | None = None,
    out: str | PathLike[str],
) -> dict[str, Any]:
    r"""
    Train a byte-level BPE tokenizer, with the vocabulary and merges that `tokenizers` would learn.

    Args:
        input: a file, a folder or an fsspec URL
        min_frequency: rarer pairs are not merged
        max_token_length: as in BpeTrainer: tokens have fewer bytes than this, but may always have two
        superwords: the last share of the vocabulary, such as 0.2, is learned across spaces
        eos: the special token that ends a text (default: <|end|>, else <|endoftext|>)
        pad: the special token that pads (default: <|pad|>, if it is one)
        bos: the special token that the tokenizer puts before each text
        reserved: spare special tokens to add, within vocab_size
        chat_template: saved with the tokenizer: chatml, Jinja text or, outside params.yaml, a file of it
        weights: multiplies the counts of a source or pattern: wiki_*=3,law=0.5
        objective: merge the most frequent pair of all, or of the source that is compressed worst so far
        merge_share: under parity: the share of the merges for a source or pattern with no translation: code=0.25
        splits: which files are which split, such as train=train_sft,test=test_sft; `none` makes all train
        include: read only the files that match one of these patterns, such as '*.py'
        exclude: leave out the files that match one of these, such as '**/node_modules/**'
        config: which config of the input's dataset card to read; join several with +
        encoding: the encoding of legacy text files, such as cp1250 (default: UTF-8)
        whole_files: take each text file, of any suffix, as one document; a table of texts stays one
        delimiter: what parts a CSV's cells, such as ; or \t (default: as in its header)
        quoting: whether a CSV's cells may stand in quotes, or a quote is text like any other
        max_bad: bad records to let through, each listed in rejects.jsonl
        max_record: the largest record to accept
        max_depth: the deepest nesting to accept in a record
        workers: threads to use (default: TOKMILL_WORKERS, else all cores)
        text: the column of the text, or a template over columns: {prompt}{response}<|end|>; SOURCE=... sets one
            source's
        holdout: the share of each source's train that is held out, unless the source has validation files
        group: a column: records with one value in it are held out together; SOURCE=COLUMN sets one source's
        seed: chooses the held-out records, the same ones in every job, and those of a mixture or a sample
        held_out_copies: what becomes of a train record that validation or test has too
        special: a special token; they take the first ids, in this order
        special_text: a special token's text in the corpus: skip it as a break between words, or count it as text
        pattern: how text is split into words: gpt2, cl100k, o200k, llama3, qwen2 or a regular expression
        digits: the longest run of digits in a token, with a named pattern (default: its own)
        normalize: the Unicode form that the tokenizer puts text in
        source_column: the column that names the source (default: the folder or file name)
        cap_per_source: the most text to learn from each source, such as 220MiB
        sampling: under a cap, take documents from all over a source, or its first ones
        heldout_max: the most held-out text to write for each source
        sample_max: the most text to keep for learning superwords
        max_memory: train on a seeded sample if all would take more, such as 8GiB
        prune: with extend: first remove this many tokens that the text needs least, and reuse their ids
        min_occurrences: with extend: add no rarer token, unless it is a piece of a commoner one
        extend: a BPE over bytes or with byte fallback: keep its ids, merges and split, and learn further merges
        parallel: for objective parity: a folder with the same text in each source's language, one file a source
        save_heldout: write the held-out text to this .parquet file, to compare tokenizers on
        vocab_size: tokens in all, special ones too
        add: with extend: the number of tokens to add, in the place of vocab_size
        out: the folder to write

    Returns:
        The job's metrics.
    """

def count(
    input: str | PathLike[str],
    *,
    splits: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    config: str = "default",
    encoding: str | None = None,
    whole_files: bool = False,
    delimiter: str | None = None,
    quoting: Literal["minimal", "none"] | None = None,
    max_bad: int = 0,
    max_record: int | str = 268435456,
    max_depth: int = 200,
    workers: int | None = None,
    text: str | int | Sequence[Any] | Mapping[str, Any] = "text",
    holdout: float = 0.02,
    group: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    seed: int = 0,
    held_out_copies: Literal["drop", "keep"] = "drop",
    special: Sequence[str] | str = ("<|endoftext|>",),
    special_text: Literal["skip", "count"] = "skip",
    pattern: str = "gpt2",
    digits: int | None = None,
    normalize: Literal["none", "nfc", "nfkc"] = "none",
    source_column: str | None = None,
    cap_per_source: int | str | None = None,
    sampling: Literal["spread", "head"] = "spread",
    heldout_max: int | str = 4194304,
    sample_max: int | str = 8388608,
    max_memory: int | str | None = None,
    out: str | PathLike[str],
) -> dict[str, Any]:
    r"""
    Count a corpus's words and hold text out: the first half of `train`, from which `learn` can start many times.

    Args:
        input: a file, a folder or an fsspec URL
        splits: which files are which split, such as train=train_sft,test=test_sft; `none` makes all train
        include: read only the files that match one of these patterns, such as '*.py'
        exclude: leave out the files that match one of these, such as '**/node_modules/**'
        config: which config of the input's dataset card to read; join several with +
        encoding: the encoding of legacy text files, such as cp1250 (default: UTF-8)
        whole_files: take each text file, of any suffix, as one document; a table of texts stays one
        delimiter: what parts a CSV's cells, such as ; or \t (default: as in its header)
        quoting: whether a CSV's cells may stand in quotes, or a quote is text like any other
        max_bad: bad records to let through, each listed in rejects.jsonl
        max_record: the largest record to accept
        max_depth: the deepest nesting to accept in a record
        workers: threads to use (default: TOKMILL_WORKERS, else all cores)
        text: the column of the text, or a template over columns: {prompt}{response}<|end|>; SOURCE=... sets one
            source's
        holdout: the share of each source's train that is held out, unless the source has validation files
        group: a column: records with one value in it are held out together; SOURCE=COLUMN sets one source's
        seed: chooses the held-out records, the same ones in every job, and those of a mixture or a sample
        held_out_copies: what becomes of a train record that validation or test has too
        special: a special token; they take the first ids, in this order
        special_text: a special token's text in the corpus: skip it as a break between words, or count it as text
        pattern: how text is split into words: gpt2, cl100k, o200k, llama3, qwen2 or a regular expression
        digits: the longest run of digits in a token, with a named pattern (default: its own)
        normalize: the Unicode form that the tokenizer puts text in
        source_column: the column that names the source (default: the folder or file name)
        cap_per_source: the most text to learn from each source, such as 220MiB
        sampling: under a cap, take documents from all over a source, or its first ones
        heldout_max: the most held-out text to write for each source
        sample_max: the most text to keep for learning superwords
        max_memory: train on a seeded sample if all would take more, such as 8GiB
        out: the folder to write

    Returns:
        The job's metrics.
    """

def learn(
    corpus: str | PathLike[str],
    *,
    min_frequency: int = 2,
    max_token_length: int | None = None,
    superwords: float = 0.0,
    eos: str | None = None,
    pad: str | None = None,
    bos: str | None = None,
    reserved: int = 0,
    chat_template: str | PathLike[str] | None = None,
    weights: Mapping[str, float] | str = {},
    objective: Literal["frequency", "parity"] = "frequency",
    merge_share: Mapping[str, float] | str = {},
    vocab_size: int = 32768,
    out: str | PathLike[str],
) -> dict[str, Any]:
    r"""
    Learn a tokenizer from the counts that `count` stored, without reading the corpus again.

    Args:
        corpus: a folder that `count` wrote
        min_frequency: rarer pairs are not merged
        max_token_length: as in BpeTrainer: tokens have fewer bytes than this, but may always have two
        superwords: the last share of the vocabulary, such as 0.2, is learned across spaces
        eos: the special token that ends a text (default: <|end|>, else <|endoftext|>)
        pad: the special token that pads (default: <|pad|>, if it is one)
        bos: the special token that the tokenizer puts before each text
        reserved: spare special tokens to add, within vocab_size
        chat_template: saved with the tokenizer: chatml, Jinja text or, outside params.yaml, a file of it
        weights: multiplies the counts of a source or pattern: wiki_*=3,law=0.5
        objective: merge the most frequent pair of all, or of the source that is compressed worst so far
        merge_share: under parity: the share of the merges for a source or pattern with no translation: code=0.25
        vocab_size: tokens in all, special ones too
        out: the folder to write

    Returns:
        The job's metrics.
    """

def sweep(
    input: str | PathLike[str],
    *,
    min_frequency: int = 2,
    max_token_length: int | None = None,
    superwords: float = 0.0,
    eos: str | None = None,
    pad: str | None = None,
    bos: str | None = None,
    reserved: int = 0,
    chat_template: str | PathLike[str] | None = None,
    weights: Mapping[str, float] | str = {},
    objective: Literal["frequency", "parity"] = "frequency",
    merge_share: Mapping[str, float] | str = {},
    splits: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    config: str = "default",
    encoding: str | None = None,
    whole_files: bool = False,
    delimiter: str | None = None,
    quoting: Literal["minimal", "none"] | None = None,
    max_bad: int = 0,
    max_record: int | str = 268435456,
    max_depth: int = 200,
    workers: int | None = None,
    text: str | int | Sequence[Any] | Mapping[str, Any] = "text",
    holdout: float = 0.02,
    group: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    seed: int = 0,
    held_out_copies: Literal["drop", "keep"] = "drop",
    special: Sequence[str] | str = ("<|endoftext|>",),
    special_text: Literal["skip", "count"] = "skip",
    pattern: str = "gpt2",
    digits: int | None = None,
    normalize: Literal["none", "nfc", "nfkc"] = "none",
    source_column: str | None = None,
    cap_per_source: int | str | None = None,
    sampling: Literal["spread", "head"] = "spread",
    heldout_max: int | str = 4194304,
    sample_max: int | str = 8388608,
    max_memory: int | str | None = None,
    prune: int = 0,
    min_occurrences: int = 10,
    extend: str | PathLike[str] | None = None,
    parallel: str | PathLike[str] | None = None,
    save_heldout: str | None = None,
    reference: str | None = None,
    vocab_sizes: Sequence[int] | int = (),
    add: Sequence[int] | int = (),
    parallel_test: str | PathLike[str] | None = None,
    out: str | PathLike[str],
) -> dict[str, Any]:
    r"""
    Train at several vocabulary sizes, and measure each on the held-out text.

    A smaller BPE is a prefix of a larger one, so the corpus is counted once and the merges are learned once. Only
    superwords are learned again for each size. Given a folder that `count` wrote, it learns from those counts.

    Args:
        input: a file, a folder or an fsspec URL
        min_frequency: rarer pairs are not merged
        max_token_length: as in BpeTrainer: tokens have fewer bytes than this, but may always have two
        superwords: the last share of the vocabulary, such as 0.2, is learned across spaces
        eos: the special token that ends a text (default: <|end|>, else <|endoftext|>)
        pad: the special token that pads (default: <|pad|>, if it is one)
        bos: the special token that the tokenizer puts before each text
        reserved: spare special tokens to add, within vocab_size
        chat_template: saved with the tokenizer: chatml, Jinja text or, outside params.yaml, a file of it
        weights: multiplies the counts of a source or pattern: wiki_*=3,law=0.5
        objective: merge the most frequent pair of all, or of the source that is compressed worst so far
        merge_share: under parity: the share of the merges for a source or pattern with no translation: code=0.25
        splits: which files are which split, such as train=train_sft,test=test_sft; `none` makes all train
        include: read only the files that match one of these patterns, such as '*.py'
        exclude: leave out the files that match one of these, such as '**/node_modules/**'
        config: which config of the input's dataset card to read; join several with +
        encoding: the encoding of legacy text files, such as cp1250 (default: UTF-8)
        whole_files: take each text file, of any suffix, as one document; a table of texts stays one
        delimiter: what parts a CSV's cells, such as ; or \t (default: as in its header)
        quoting: whether a CSV's cells may stand in quotes, or a quote is text like any other
        max_bad: bad records to let through, each listed in rejects.jsonl
        max_record: the largest record to accept
        max_depth: the deepest nesting to accept in a record
        workers: threads to use (default: TOKMILL_WORKERS, else all cores)
        text: the column of the text, or a template over columns: {prompt}{response}<|end|>; SOURCE=... sets one
            source's
        holdout: the share of each source's train that is held out, unless the source has validation files
        group: a column: records with one value in it are held out together; SOURCE=COLUMN sets one source's
        seed: chooses the held-out records, the same ones in every job, and those of a mixture or a sample
        held_out_copies: what becomes of a train record that validation or test has too
        special: a special token; they take the first ids, in this order
        special_text: a special token's text in the corpus: skip it as a break between words, or count it as text
        pattern: how text is split into words: gpt2, cl100k, o200k, llama3, qwen2 or a regular expression
        digits: the longest run of digits in a token, with a named pattern (default: its own)
        normalize: the Unicode form that the tokenizer puts text in
        source_column: the column that names the source (default: the folder or file name)
        cap_per_source: the most text to learn from each source, such as 220MiB
        sampling: under a cap, take documents from all over a source, or its first ones
        heldout_max: the most held-out text to write for each source
        sample_max: the most text to keep for learning superwords
        max_memory: train on a seeded sample if all would take more, such as 8GiB
        prune: with extend: first remove this many tokens that the text needs least, and reuse their ids
        min_occurrences: with extend: add no rarer token, unless it is a piece of a commoner one
        extend: a BPE over bytes or with byte fallback: keep its ids, merges and split, and learn further merges
        parallel: for objective parity, and for premiums: a folder with the same text in each language; in
            params.yaml within parallel/
        save_heldout: write the held-out text to this .parquet file, to compare tokenizers on
        reference: the language whose premium is 1 (default: the one with the fewest tokens)
        vocab_sizes: the sizes to try, such as 4096,8192,16384
        add: with extend: the numbers of tokens to add, in the place of vocab_sizes
        parallel_test: other parallel text, on which to measure the premiums that parity has balanced on parallel
        out: the folder to write

    Returns:
        The job's metrics.
    """

def compare(
    input: str | PathLike[str],
    *,
    splits: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    config: str = "default",
    encoding: str | None = None,
    whole_files: bool = False,
    delimiter: str | None = None,
    quoting: Literal["minimal", "none"] | None = None,
    max_bad: int = 0,
    max_record: int | str = 268435456,
    max_depth: int = 200,
    workers: int | None = None,
    text: str | int | Sequence[Any] | Mapping[str, Any] = "text",
    parallel: str | PathLike[str] | None = None,
    reference: str | None = None,
    source_column: str = "source",
    tokenizer: Sequence[str | PathLike[str]] | str | PathLike[str],
    baseline: str | PathLike[str] = "gpt2",
    html: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
) -> dict[str, Any]:
    r"""
    Measure tokenizers on the same text, overall and by source, against a baseline.

    Args:
        input: a file, a folder or an fsspec URL
        splits: which files are which split, such as train=train_sft,test=test_sft; `none` makes all train
        include: read only the files that match one of these patterns, such as '*.py'
        exclude: leave out the files that match one of these, such as '**/node_modules/**'
        config: which config of the input's dataset card to read; join several with +
        encoding: the encoding of legacy text files, such as cp1250 (default: UTF-8)
        whole_files: take each text file, of any suffix, as one document; a table of texts stays one
        delimiter: what parts a CSV's cells, such as ; or \t (default: as in its header)
        quoting: whether a CSV's cells may stand in quotes, or a quote is text like any other
        max_bad: bad records to let through, each listed in rejects.jsonl
        max_record: the largest record to accept
        max_depth: the deepest nesting to accept in a record
        workers: threads to use (default: TOKMILL_WORKERS, else all cores)
        text: the column of the text, or a template over columns: {prompt}{response}<|end|>; SOURCE=... sets one
            source's
        parallel: for premiums: a folder with the same text in each language; in params.yaml within parallel/
        reference: the language whose premium is 1 (default: the one with the fewest tokens)
        source_column: the column that names each record's source; without it, or if '', its file or folder does
        tokenizer: a tokenizer.json, a folder with one, either as PATH@REV in a commit or an experiment, a Hub id or
            a tiktoken name; NAME=TOKENIZER names it. May be repeated
        baseline: the tokenizer to measure against, or the name of one of the others
        html: write a report to this file
        out: a folder to write, with the report, the plots' tables and a manifest

    Returns:
        The job's metrics.
    """

def export(
    tokenizer: str | PathLike[str],
    *,
    format: Literal["hf", "tiktoken"],
    out: str | PathLike[str],
) -> dict[str, Any]:
    r"""
    Write a tokenizer for transformers or for tiktoken, which then give the same ids as tokmill.

    Args:
        tokenizer: a tokenizer.json, a folder with one, a Hub id or a tiktoken name
        format: hf, for AutoTokenizer, or tiktoken
        out: the folder to write, or a file NAME.tiktoken, which gets NAME.tiktoken.json beside it

    Returns:
        The job's metrics.
    """

def transplant(
    model: str | PathLike[str],
    *,
    tokenizer: str | PathLike[str],
    out: str | PathLike[str],
    pad_to_multiple_of: int | None = None,
) -> dict[str, Any]:
    r"""
    Write a model for another tokenizer. Shared tokens keep their rows, and a new one is the mean of its old pieces.

    Args:
        model: a model's folder, with safetensors weights, or its Hub id
        tokenizer: the new tokenizer: a tokenizer.json, a folder with one, a Hub id or a tiktoken name
        out: the folder to write
        pad_to_multiple_of: round the table's rows up to this (default: as the base, if that is padded)

    Returns:
        The job's metrics.
    """

def inspect(
    dataset: str | PathLike[str],
    *,
    splits: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    config: str = "default",
    encoding: str | None = None,
    whole_files: bool = False,
    delimiter: str | None = None,
    quoting: Literal["minimal", "none"] | None = None,
    max_bad: int = 0,
    max_record: int | str = 268435456,
    max_depth: int = 200,
    workers: int | None = None,
    map: Mapping[str, str] | str = {},
    endpoint: str | None = None,
    split: str = "train",
    preview: int = 150,
    samples: int = 5,
    tokenizer: str | PathLike[str] | None = None,
) -> dict[str, Any]:
    r"""
    Say whether a dataset is ready for TRL's SFT, DPO, GRPO and KTO trainers, and how to make it so.

    Args:
        dataset: a file, a folder, an fsspec URL or, outside params.yaml, a Hub id (owner/name)
        splits: which files are which split, such as train=train_sft,test=test_sft; `none` makes all train
        include: read only the files that match one of these patterns, such as '*.py'
        exclude: leave out the files that match one of these, such as '**/node_modules/**'
        config: which config of the input's dataset card to read; join several with +
        encoding: the encoding of legacy text files, such as cp1250 (default: UTF-8)
        whole_files: take each text file, of any suffix, as one document; a table of texts stays one
        delimiter: what parts a CSV's cells, such as ; or \t (default: as in its header)
        quoting: whether a CSV's cells may stand in quotes, or a quote is text like any other
        max_bad: bad records to let through, each listed in rejects.jsonl
        max_record: the largest record to accept
        max_depth: the deepest nesting to accept in a record
        workers: threads to use (default: TOKMILL_WORKERS, else all cores)
        map: PART=COLUMN, such as prompt=query, where a column's name does not tell its part; PART= gives it none
        endpoint: the URL of the dataset viewer (default: Hugging Face's)
        split: the split to inspect
        preview: the characters to show of each value in the example
        samples: the rows of a Hub dataset to judge; local data is checked whole
        tokenizer: also measure lengths in this tokenizer's tokens

    Returns:
        The job's metrics.
    """

def convert(
    dataset: str | PathLike[str],
    *,
    splits: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    config: str = "default",
    encoding: str | None = None,
    whole_files: bool = False,
    delimiter: str | None = None,
    quoting: Literal["minimal", "none"] | None = None,
    max_bad: int = 0,
    max_record: int | str = 268435456,
    max_depth: int = 200,
    workers: int | None = None,
    map: Mapping[str, str] | str = {},
    endpoint: str | None = None,
    holdout: float = 0.0,
    group: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    seed: int = 0,
    held_out_copies: Literal["drop", "keep"] = "drop",
    to: Literal["sft", "dpo", "grpo", "kto"],
    out: str | PathLike[str],
    split: str | None = None,
    conversational: bool = False,
    tokenizer: str | PathLike[str] | None = None,
    max_length: int | None = None,
) -> dict[str, Any]:
    r"""
    Map a dataset to the columns that a TRL trainer takes, and write Parquet that `datasets.load_dataset` opens.

    Args:
        dataset: a file, a folder, an fsspec URL or, outside params.yaml, a Hub id (owner/name)
        splits: which files are which split, such as train=train_sft,test=test_sft; `none` makes all train
        include: read only the files that match one of these patterns, such as '*.py'
        exclude: leave out the files that match one of these, such as '**/node_modules/**'
        config: which config of the input's dataset card to read; join several with +
        encoding: the encoding of legacy text files, such as cp1250 (default: UTF-8)
        whole_files: take each text file, of any suffix, as one document; a table of texts stays one
        delimiter: what parts a CSV's cells, such as ; or \t (default: as in its header)
        quoting: whether a CSV's cells may stand in quotes, or a quote is text like any other
        max_bad: bad records to let through, each listed in rejects.jsonl
        max_record: the largest record to accept
        max_depth: the deepest nesting to accept in a record
        workers: threads to use (default: TOKMILL_WORKERS, else all cores)
        map: PART=COLUMN, such as prompt=query, where a column's name does not tell its part; PART= gives it none
        endpoint: the URL of the dataset viewer (default: Hugging Face's)
        holdout: the share of each source's train that is held out, unless the source has validation files
        group: a column: records with one value in it are held out together; SOURCE=COLUMN sets one source's
        seed: chooses the held-out records, the same ones in every job, and those of a mixture or a sample
        held_out_copies: what becomes of a train record that validation or test has too
        to: the trainer that is to take the data
        out: the folder to write
        split: the one split to convert (default: all)
        conversational: write turns in the place of plain text, for TRL to apply a chat template
        tokenizer: measure preference data in its tokens; in params.yaml, a Hub id at a commit (owner/name@COMMIT)
        max_length: leave out a record whose prompt and either reply have more tokens

    Returns:
        The job's metrics.
    """

def sft(
    input: str | PathLike[str],
    *,
    splits: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    config: str = "default",
    encoding: str | None = None,
    whole_files: bool = False,
    delimiter: str | None = None,
    quoting: Literal["minimal", "none"] | None = None,
    max_bad: int = 0,
    max_record: int | str = 268435456,
    max_depth: int = 200,
    workers: int | None = None,
    chat_template: str | PathLike[str] | None = None,
    turns: Literal["auto", "all", "last", "each"] = "auto",
    too_long: Literal["reject", "drop-turns"] = "reject",
    date: str | None = None,
    template_args: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    mix: Mapping[str, float] | str = {},
    temperature: float | None = None,
    tokens: int | str | None = None,
    max_epochs: float = 4.0,
    holdout: float = 0.0,
    group: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    seed: int = 0,
    held_out_copies: Literal["drop", "keep"] = "drop",
    dedup: bool = False,
    source_column: str | None = None,
    map: Mapping[str, str] | str = {},
    tokenizer: str | PathLike[str],
    out: str | PathLike[str],
    context: int | None = None,
    pack: bool = False,
    format: Literal["npy", "parquet"] = "npy",
    bos: Literal["auto", "none"] = "auto",
    end_token: str | None = None,
    response_specials: Literal["text", "parse"] = "text",
    actions: Sequence[str] | str = ("call", "clarify", "answer"),
    chunk: int = 40000,
) -> dict[str, Any]:
    r"""
    Tokenize prompts and responses, or conversations, for supervised training.

    Args:
        input: a file, a folder or an fsspec URL
        splits: which files are which split, such as train=train_sft,test=test_sft; `none` makes all train
        include: read only the files that match one of these patterns, such as '*.py'
        exclude: leave out the files that match one of these, such as '**/node_modules/**'
        config: which config of the input's dataset card to read; join several with +
        encoding: the encoding of legacy text files, such as cp1250 (default: UTF-8)
        whole_files: take each text file, of any suffix, as one document; a table of texts stays one
        delimiter: what parts a CSV's cells, such as ; or \t (default: as in its header)
        quoting: whether a CSV's cells may stand in quotes, or a quote is text like any other
        max_bad: bad records to let through, each listed in rejects.jsonl
        max_record: the largest record to accept
        max_depth: the deepest nesting to accept in a record
        workers: threads to use (default: TOKMILL_WORKERS, else all cores)
        chat_template: chatml, none, Jinja text, or a file of it, in params.yaml within templates/ (default: the
            tokenizer's own)
        turns: train all assistant turns in one example, the last alone, or each in its own; auto is each where the
            template drops the reasoning of earlier turns, and else all
        too_long: leave out a conversation that does not fit, or cut it after the last assistant turn that does
        date: the day, as YYYY-MM-DD, for a chat template that asks for today's date
        template_args: variables for the chat template, such as enable_thinking=false
        mix: sources' shares of train's tokens, such as web=0.7,wiki=0.1; the others share what is left of 1, by
            size. A pattern names a group
        temperature: the sources that mix does not name share by size to the power 1/T
        tokens: train's budget, such as 10B (default: the most that the shares allow with nothing repeated)
        max_epochs: how often a source may be repeated to meet the budget
        holdout: the share of each source's train that is held out, unless the source has validation files
        group: a column: records with one value in it are held out together; SOURCE=COLUMN sets one source's
        seed: chooses the held-out records, the same ones in every job, and those of a mixture or a sample
        held_out_copies: what becomes of a train record that validation or test has too
        dedup: drop exact copies
        source_column: the column that names the source (default: the folder or file name)
        map: PART=COLUMN, such as prompt=query, where a column's name does not tell its part; PART= gives it none
        tokenizer: a tokenizer.json, a folder with one, a Hub id or a tiktoken name
        out: the folder to write
        context: a record of more than context + 1 tokens is rejected, never cut (default: 2048, and the job stops
            if that loses over a tenth)
        pack: pack records into rows of context + 1, best fit decreasing
        format: padded arrays, or a table for TRL and axolotl
        bos: start each example with the BOS that the tokenizer adds, or not
        end_token: the token after each response, and a template's eos_token (default: the tokenizer's EOS)
        response_specials: a special token's text in a plain response stays text, or becomes the token
        actions: the values of target.action, numbered from 0
        chunk: the most records in a unit of work

    Returns:
        The job's metrics.
    """

def shard(
    input: str | PathLike[str],
    *,
    splits: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    config: str = "default",
    encoding: str | None = None,
    whole_files: bool = False,
    delimiter: str | None = None,
    quoting: Literal["minimal", "none"] | None = None,
    max_bad: int = 0,
    max_record: int | str = 268435456,
    max_depth: int = 200,
    workers: int | None = None,
    text: str | int | Sequence[Any] | Mapping[str, Any] = "text",
    mix: Mapping[str, float] | str = {},
    temperature: float | None = None,
    tokens: int | str | None = None,
    max_epochs: float = 4.0,
    holdout: float = 0.0,
    group: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    seed: int = 0,
    held_out_copies: Literal["drop", "keep"] = "drop",
    dedup: bool = False,
    source_column: str | None = None,
    tokenizer: str | PathLike[str],
    out: str | PathLike[str],
    format: Literal["npy", "nanogpt", "llmc", "megatron", "datatrove"] = "npy",
    shard_tokens: int | str | None = None,
    min_shard_tokens: int | str = 0,
    per_file: bool = False,
    split_folders: bool = False,
    shuffle: int | None = None,
    end_token: str | None = None,
    bos: Literal["auto", "none"] = "auto",
    tokenizer_name: str | None = None,
    phases: Sequence[str | int | Sequence[Any] | Mapping[str, Any]]
    | str
    | int
    | Sequence[Any]
    | Mapping[str, Any] = (),
) -> dict[str, Any]:
    r"""
    Tokenize text into pretraining shards: NumPy's, nanoGPT's, llm.c's, Megatron's or datatrove's.

    Args:
        input: a file, a folder or an fsspec URL
        splits: which files are which split, such as train=train_sft,test=test_sft; `none` makes all train
        include: read only the files that match one of these patterns, such as '*.py'
        exclude: leave out the files that match one of these, such as '**/node_modules/**'
        config: which config of the input's dataset card to read; join several with +
        encoding: the encoding of legacy text files, such as cp1250 (default: UTF-8)
        whole_files: take each text file, of any suffix, as one document; a table of texts stays one
        delimiter: what parts a CSV's cells, such as ; or \t (default: as in its header)
        quoting: whether a CSV's cells may stand in quotes, or a quote is text like any other
        max_bad: bad records to let through, each listed in rejects.jsonl
        max_record: the largest record to accept
        max_depth: the deepest nesting to accept in a record
        workers: threads to use (default: TOKMILL_WORKERS, else all cores)
        text: the column of the text, or a template over columns: {prompt}{response}<|end|>; SOURCE=... sets one
            source's
        mix: sources' shares of train's tokens, such as web=0.7,wiki=0.1; the others share what is left of 1, by
            size. A pattern names a group
        temperature: the sources that mix does not name share by size to the power 1/T
        tokens: train's budget, such as 10B (default: the most that the shares allow with nothing repeated)
        max_epochs: how often a source may be repeated to meet the budget
        holdout: the share of each source's train that is held out, unless the source has validation files
        group: a column: records with one value in it are held out together; SOURCE=COLUMN sets one source's
        seed: chooses the held-out records, the same ones in every job, and those of a mixture or a sample
        held_out_copies: what becomes of a train record that validation or test has too
        dedup: drop exact copies
        source_column: the column that names the source (default: the folder or file name)
        tokenizer: a tokenizer.json, a folder with one, a Hub id or a tiktoken name
        out: the folder to write
        format: the layout of the files
        shard_tokens: the most tokens in a file; a longer document gets its own (default: one file a split)
        min_shard_tokens: the fewest tokens in a split's last file; llm.c needs a batch and one more in each
        per_file: write token files for each input file, so that a new one changes no others
        split_folders: put each split's token files in a folder of its name; datatrove's several splits always get
            that
        shuffle: shuffle the documents with this seed (default: input order)
        end_token: the token that parts documents (default: the tokenizer's EOS)
        bos: start each document with the BOS that the tokenizer adds, or not
        tokenizer_name: what datatrove's .ds.metadata calls the tokenizer, for nanotron to load (default: its Hub
            id, if any)
        phases: mixtures that follow each other, each in OUT/NAME and going on in every source where the last
            stopped: main,tokens=9B,mix.web=0.9 anneal,tokens=1B,mix.web=0.3

    Returns:
        The job's metrics.
    """

def scores(
    input: str | PathLike[str],
    *,
    splits: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    config: str = "default",
    encoding: str | None = None,
    whole_files: bool = False,
    delimiter: str | None = None,
    quoting: Literal["minimal", "none"] | None = None,
    max_bad: int = 0,
    max_record: int | str = 268435456,
    max_depth: int = 200,
    workers: int | None = None,
    tokenizer: str | PathLike[str],
    out: str | PathLike[str],
    max_length: int = 300,
    truncation: Literal["only_first", "longest_first"] = "only_first",
    axes: Sequence[str] | str = (),
    scale: float = 10.0,
    fit_split: Literal["train", "validation", "test"] | None = None,
    context_column: Sequence[str] | str = ("info.article", "info.post"),
    summary_column: str = "summary.text",
) -> dict[str, Any]:
    r"""
    Tokenize contexts and their scored summaries, for a model that predicts quality on several axes at once.

    Args:
        input: a file, a folder or an fsspec URL
        splits: which files are which split, such as train=train_sft,test=test_sft; `none` makes all train
        include: read only the files that match one of these patterns, such as '*.py'
        exclude: leave out the files that match one of these, such as '**/node_modules/**'
        config: which config of the input's dataset card to read; join several with +
        encoding: the encoding of legacy text files, such as cp1250 (default: UTF-8)
        whole_files: take each text file, of any suffix, as one document; a table of texts stays one
        delimiter: what parts a CSV's cells, such as ; or \t (default: as in its header)
        quoting: whether a CSV's cells may stand in quotes, or a quote is text like any other
        max_bad: bad records to let through, each listed in rejects.jsonl
        max_record: the largest record to accept
        max_depth: the deepest nesting to accept in a record
        workers: threads to use (default: TOKMILL_WORKERS, else all cores)
        tokenizer: a tokenizer.json, a folder with one, a Hub id or a tiktoken name
        out: the folder to write
        max_length: the most tokens in a pair, special ones included
        truncation: cut the context and keep the summary whole, or cut the longer of the two
        axes: the scores in label order (default: those of overall accuracy coverage coherence that the fitting
            split has)
        scale: a label is its score divided by this
        fit_split: the split whose means stand in for null scores (default: train, else validation)
        context_column: the context is the first of these columns that has text
        summary_column: the column of the summary

    Returns:
        The job's metrics.
    """

def folds(
    input: str | PathLike[str],
    *,
    splits: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    config: str = "default",
    encoding: str | None = None,
    whole_files: bool = False,
    delimiter: str | None = None,
    quoting: Literal["minimal", "none"] | None = None,
    max_bad: int = 0,
    max_record: int | str = 268435456,
    max_depth: int = 200,
    workers: int | None = None,
    out: str | PathLike[str],
    folds: int = 10,
    group: str | int | Sequence[Any] | Mapping[str, Any] = "work",
    ngram: int = 8,
    min_segment: int = 100,
    train_only: Sequence[str] | str = (),
    seed: int = 0,
    buckets: str | None = None,
    text: str = "text",
) -> dict[str, Any]:
    r"""
    Split a corpus into folds of train, val and test, with no group and no run of words on two sides.

    Args:
        input: a file, a folder or an fsspec URL
        splits: which files are which split, such as train=train_sft,test=test_sft; `none` makes all train
        include: read only the files that match one of these patterns, such as '*.py'
        exclude: leave out the files that match one of these, such as '**/node_modules/**'
        config: which config of the input's dataset card to read; join several with +
        encoding: the encoding of legacy text files, such as cp1250 (default: UTF-8)
        whole_files: take each text file, of any suffix, as one document; a table of texts stays one
        delimiter: what parts a CSV's cells, such as ; or \t (default: as in its header)
        quoting: whether a CSV's cells may stand in quotes, or a quote is text like any other
        max_bad: bad records to let through, each listed in rejects.jsonl
        max_record: the largest record to accept
        max_depth: the deepest nesting to accept in a record
        workers: threads to use (default: TOKMILL_WORKERS, else all cores)
        out: the folder to write
        folds: how many folds to make
        group: the column whose records stay together, or '' for none; SOURCE=COLUMN sets one source's
        ngram: the length in words of a run that two parts may not share; 0 cuts nothing
        min_segment: the fewest characters to keep as a segment of a cut record
        train_only: tiers to keep out of val and test
        seed: decides which groups share a bucket
        buckets: an earlier buckets.csv, whose groups keep their buckets; in params.yaml within buckets/
        text: the column that holds the text

    Returns:
        The job's metrics.
    """

def planes(
    input: str | PathLike[str],
    *,
    splits: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    config: str = "default",
    encoding: str | None = None,
    whole_files: bool = False,
    delimiter: str | None = None,
    quoting: Literal["minimal", "none"] | None = None,
    max_bad: int = 0,
    max_record: int | str = 268435456,
    max_depth: int = 200,
    workers: int | None = None,
    out: str | PathLike[str],
    tiers: Sequence[str] | str = ("pristine:v1_punct:1.0", "repaired:v1_punct:0.75", "bronze:bronze_punct:0.5"),
    min_greek: float = 0.95,
    held_out: bool = False,
    chunk: int = 40000,
) -> dict[str, Any]:
    r"""
    Turn Greek text into five planes of one byte a letter. Given the output of `folds`, do each fold's train file.

    Args:
        input: a file, a folder or an fsspec URL
        splits: which files are which split, such as train=train_sft,test=test_sft; `none` makes all train
        include: read only the files that match one of these patterns, such as '*.py'
        exclude: leave out the files that match one of these, such as '**/node_modules/**'
        config: which config of the input's dataset card to read; join several with +
        encoding: the encoding of legacy text files, such as cp1250 (default: UTF-8)
        whole_files: take each text file, of any suffix, as one document; a table of texts stays one
        delimiter: what parts a CSV's cells, such as ; or \t (default: as in its header)
        quoting: whether a CSV's cells may stand in quotes, or a quote is text like any other
        max_bad: bad records to let through, each listed in rejects.jsonl
        max_record: the largest record to accept
        max_depth: the deepest nesting to accept in a record
        workers: threads to use (default: TOKMILL_WORKERS, else all cores)
        out: the folder to write shards/ into; it may hold the input
        tiers: TIER:FOLDER:CLEAN for each tier to keep; a folder holds its tiers in this order
        min_greek: the least share of Greek among Greek and Latin letters
        held_out: for folds, also convert val and test, into fold_k/val and fold_k/test
        chunk: the most records in a unit of work

    Returns:
        The job's metrics.
    """

def show(
    folder: str | PathLike[str],
    *,
    step: int | None = None,
    batch_size: int | None = None,
    context: int | None = None,
    seed: int = 0,
    epoch: int = 0,
    rank: int | None = None,
    world_size: int = 1,
    shuffle: bool = True,
    drop_last: bool = False,
    split: str = "train",
    index: int = 0,
    token: int | None = None,
) -> dict[str, Any]:
    r"""
    Print a record of `sft` or a document of `shard` token by token, or list those of a training step.

    Args:
        folder: a folder that `sft` or `shard` wrote
        step: list what this step of `batches` holds, from 0; it may lie epochs ahead
        batch_size: with step: of each rank
        context: with step: as given to Tokens (default: whole documents)
        seed: with step: as given to `batches`
        epoch: with step: the epoch from whose start it counts
        rank: with step: one rank (default: all)
        world_size: with step: the number of ranks
        shuffle: with step: as given to `batches`
        drop_last: with step: as given to `batches`
        split: train, validation or test
        index: which record or document, from 0
        token: show the one that holds this token of the split, from 0

    Returns:
        The job's metrics.
    """

def find(
    text: str,
    path: str | PathLike[str],
    *,
    splits: str | int | Sequence[Any] | Mapping[str, Any] | None = None,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    config: str = "default",
    encoding: str | None = None,
    whole_files: bool = False,
    delimiter: str | None = None,
    quoting: Literal["minimal", "none"] | None = None,
    max_bad: int = 0,
    max_record: int | str = 268435456,
    max_depth: int = 200,
    workers: int | None = None,
    max_hits: int = 10000,
) -> dict[str, Any]:
    r"""
    Find a passage in any input, or in an output of `shard` or `sft`, and say where each hit came from.

    Case, spacing and the tokenizer make no difference. As with grep, the exit code is 1 for no hit, and 2 for an
    error.

    Args:
        text: the passage
        path: any input, an output of `shard` or `sft`, or a folder of such
        splits: which files are which split, such as train=train_sft,test=test_sft; `none` makes all train
        include: read only the files that match one of these patterns, such as '*.py'
        exclude: leave out the files that match one of these, such as '**/node_modules/**'
        config: which config of the input's dataset card to read; join several with +
        encoding: the encoding of legacy text files, such as cp1250 (default: UTF-8)
        whole_files: take each text file, of any suffix, as one document; a table of texts stays one
        delimiter: what parts a CSV's cells, such as ; or \t (default: as in its header)
        quoting: whether a CSV's cells may stand in quotes, or a quote is text like any other
        max_bad: bad records to let through, each listed in rejects.jsonl
        max_record: the largest record to accept
        max_depth: the deepest nesting to accept in a record
        workers: threads to use (default: TOKMILL_WORKERS, else all cores)
        max_hits: the most hits to list; all are counted

    Returns:
        The job's metrics.
    """

def verify(
    folders: Sequence[str | PathLike[str]] | str | PathLike[str] = (),
    *,
    tokenizer: str | PathLike[str] | None = None,
    input: str | PathLike[str] | None = None,
) -> dict[str, Any]:
    r"""
    Check output folders: each file's hash, that none is missing or extra, each format's own rules, and dvc.lock.

    Args:
        folders: output folders, or folders that hold some (default: the repository's data)
        tokenizer: also check that the arrays were made with this tokenizer
        input: also check that they were made from this INPUT, as it is now

    Returns:
        The job's metrics.
    """

def parts(
    *,
    prune: bool = False,
) -> dict[str, Any]:
    r"""
    Show the size of the store of parts, and free those that no output needs.

    Args:
        prune: delete all parts but those of each existing output's last run

    Returns:
        The job's metrics.
    """
