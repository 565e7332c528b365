"""One fold, with sets of words, as docs/greek.md states it."""

import itertools
import re

from tests.corpus.folds.leaks import greek_lead_of, tokens_of


def sentences_of(text):
    """A sentence ends after a run of stops, or before the line break that closes a blank line."""
    stops = [found.end() for found in re.finditer("[.;!?:\u00b7\u0387\u037e।。]+", text)]
    blanks = [found.end() for found in re.finditer(r"\n[^\S\n]*(?=\n)", text)]
    ends = [*sorted({*stops, *blanks} - {len(text)}), len(text)]
    return [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def runs_of(text, ngram):
    words = tokens_of(text)
    return [tuple(words[at : at + ngram]) for at in range(len(words) - ngram + 1)]


def key_of(text):
    numbers = re.findall(r"\d+" if greek_lead_of(text) > 0 else r"\d+|[-+]", text) if re.search(r"\d", text) else []
    return (*tokens_of(text), "|", *numbers) if tokens_of(text) else text


def words_in_each(sentences):
    ends = [len(tokens_of(text)) for text in itertools.accumulate(sentences)]
    return [end - start for start, end in itertools.pairwise([0, *ends])]


def plain_fold(train, val, test, ngram, min_segment):
    """The three parts, from the records that the buckets give each."""
    clean_val = _cleaned(val, test, ngram, min_segment)
    return {"train": _cleaned(train, test + val + clean_val, ngram, min_segment), "val": clean_val, "test": test}


def _cleaned(records, held_out, ngram, min_segment):
    if not ngram:
        return records
    runs = {run for record in held_out for run in runs_of(record["text"], ngram)}
    keys = {key_of(record["text"]) for record in held_out}
    kept = []
    for record in records:
        if key_of(record["text"]) in keys:
            continue
        sentences = sentences_of(record["text"])
        owners = [at for at, words in enumerate(words_in_each(sentences)) for _ in range(words)]
        shared = [at for at, run in enumerate(runs_of(record["text"], ngram)) if run in runs]
        cut = {sentence for at in shared for sentence in range(owners[at], owners[at + ngram - 1] + 1)}
        if not cut:
            kept.append(record)
            continue
        left = "".join("\0" if at in cut else sentence for at, sentence in enumerate(sentences))
        stretches = [text for text in map(str.strip, left.split("\0")) if len(text) >= max(1, min_segment)]
        stretches = [text for text in stretches if key_of(text) not in keys]
        kept += [record | {"id": f"{record['id']}#seg{at}", "text": text} for at, text in enumerate(stretches)]
    return kept
