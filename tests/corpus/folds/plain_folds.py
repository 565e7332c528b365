"""One fold, with sets of words, as docs/greek.md states it."""

import re

from tests.corpus.folds.leaks import words_of


def sentences_of(text):
    """A sentence ends after a run of stops, or before the line break that closes a blank line."""
    stops = [found.end() for found in re.finditer("[.;!?:\u00b7\u0387\u037e]+", text)]
    blanks = [found.end() for found in re.finditer(r"\n[^\S\n]*(?=\n)", text)]
    ends = [*sorted({*stops, *blanks} - {len(text)}), len(text)]
    return [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def runs_of(text, ngram):
    words = words_of(text)
    return [tuple(words[at : at + ngram]) for at in range(len(words) - ngram + 1)]


def key_of(text):
    return tuple(words_of(text)) or text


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
        owners = [at for at, sentence in enumerate(sentences) for _ in words_of(sentence)]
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
