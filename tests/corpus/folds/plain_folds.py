"""One fold, with sets of words, as docs/greek.md states it."""

import itertools
import re
import unicodedata

from tests.corpus.folds.leaks import greek_lead_of, tokens_of


def sentences_of(text):
    """A sentence ends after a run of stops, or before the line break that closes a blank line."""
    stops = [found.end() for found in re.finditer("[.;!?:\u00b7\u0387\u037e।。]+", text)]
    blanks = [found.end() for found in re.finditer(r"\n[^\S\n]*(?=\n)", text)]
    ends = [*sorted({*stops, *blanks} - {len(text)}), len(text)]
    return [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def breaks_in(text):
    """Where each gap within a broken word starts and ends: brackets or soft hyphens alone, or a hyphenated line end."""
    for gap in re.finditer(r"(?<=[^\W\d_])[\W\d_]+(?=[^\W\d_])", text):
        signs = "".join(c for c in gap[0] if not unicodedata.category(c).startswith("M"))
        has_number = re.search(r"\d", signs) and greek_lead_of(text[: gap.start()]) < 0
        if not has_number and re.match(r"[][()<>⟨⟩|\xad]+\Z|\S*[-\xad\u2010]\S*\s|[^\0]*[-\xad\u2010].*\n", signs):
            yield gap.span()


def joined(text):
    for start, end in reversed(list(breaks_in(text))):
        text = text[:start] + text[end:]
    return text


def runs_of(text, ngram):
    """Each run of either reading, with the indexes of its first and last word as written."""
    pieces, runs = tokens_of(text), set()
    for later_pieces in (set(), {len(tokens_of(text[:start])) for start, _ in breaks_in(text)}):
        firsts = [at for at in range(len(pieces) + 1) if at not in later_pieces]
        words = ["".join(pieces[first:end]) for first, end in itertools.pairwise(firsts)]
        for at in range(len(words) - ngram + 1):
            runs.add((tuple(words[at : at + ngram]), firsts[at], firsts[at + ngram] - 1))
    return runs


def keys_of(text):
    return key_of(text), key_of(joined(text))


def key_of(text):
    numbers = re.findall(r"\d+" if greek_lead_of(text) > 0 else r"\d+|[-+<>|]", text) if re.search(r"\d", text) else []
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
    runs = {run for record in held_out for run, *_ in runs_of(record["text"], ngram)}
    keys = {key for record in held_out for key in keys_of(record["text"])}
    kept = []
    for record in records:
        if keys.intersection(keys_of(record["text"])):
            continue
        sentences = sentences_of(record["text"])
        owners = [at for at, words in enumerate(words_in_each(sentences)) for _ in range(words)]
        shared = [(first, last) for run, first, last in runs_of(record["text"], ngram) if run in runs]
        cut = {sentence for first, last in shared for sentence in range(owners[first], owners[last] + 1)}
        if not cut:
            kept.append(record)
            continue
        left = "".join("\0" if at in cut else sentence for at, sentence in enumerate(sentences))
        stretches = [text for text in map(str.strip, left.split("\0")) if len(text) >= max(1, min_segment)]
        stretches = [text for text in stretches if keys.isdisjoint(keys_of(text))]
        kept += [record | {"id": f"{record['id']}#seg{at}", "text": text} for at, text in enumerate(stretches)]
    return kept
