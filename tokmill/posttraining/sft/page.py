"""`masks.html`: a few examples of each kind with their trained tokens marked. It has no script, and loads nothing.

It is written without Jinja, whose import would add 5% to a run on prompts and responses.
"""

import codecs
import functools
import unicodedata
from collections.abc import Callable, Iterator
from html import escape
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

from tokmill.core.base.errors import printable
from tokmill.core.base.kernel import Array
from tokmill.core.encode.spelling import bytes_of
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.engine.origins import raw_files, raw_rows
from tokmill.core.read.record_ids import value_of
from tokmill.posttraining.chat.findings import FINDINGS, KINDS
from tokmill.posttraining.sft.chosen import Chosen

MASKS = "masks.html"

_EDGE = 120  # the tokens that are shown at each end of a long run
_HIDDEN = ("Cc", "Cf", "Zl", "Zp")  # what a browser would not show, or would reorder the page for
_FEW = 3
_NOTES = {
    "plain": "have no reasoning and no tools",
    "reasoning": "have reasoning",
    "tools": "have tools or tool calls",
    "special_text": "hold the text of a special token",
    "turns_dropped": "were cut after the last reply that fits",
    "turns_apart": "train one turn each, as the chat template drops the reasoning of earlier turns",
}


def masks_page(tokenizer: Tokenizer, splits: dict[str, Chosen]) -> bytes:
    """Return the page: a few examples of each kind, from the first split that has it, and one of each source."""
    found: dict[str, tuple[str, list[int]]] = {}
    counts: dict[str, list[str]] = {kind: [] for kind in ("plain", *KINDS, *FINDINGS)}
    for name, chosen in splits.items():
        flags = {kind: chosen.column(kind) for kind in (*KINDS, *FINDINGS)}
        flags["plain"] = ~np.any([flags[kind] for kind in KINDS], axis=0)
        for kind, flagged in flags.items():
            if flagged.any():
                counts[kind].append(f"{np.count_nonzero(flagged):,} {name}")
                found.setdefault(kind, (name, _few(chosen, np.flatnonzero(flagged))))
    tokens = functools.partial(_tokens, functools.cache(bytes_of(tokenizer)), set(tokenizer.special_tokens.values()))
    sources = _of_each_source(splits)
    shown = {}
    for name, chosen in splits.items():
        indexes = sorted({at for split, few in (*found.values(), *sources) if split == name for at in few})
        shown[name] = dict(zip(indexes, _examples(name, chosen, indexes, tokens), strict=True))

    links, lines = "", []
    for at, kind in enumerate(filter(found.get, counts)):
        (split, few), style = found[kind], ' class="warning"' if FINDINGS.get(kind) else ""
        note = f"{' and '.join(counts[kind])} example(s) {FINDINGS.get(kind) or _NOTES[kind]}."
        links += f'<a href="#kind-{at}"{style}>{kind}</a>'
        lines += [f'<section id="kind-{at}"{style}>', f"<h2>{kind}</h2><p>{escape(note)}</p>"]
        lines += [*(shown[split][index] for index in few), "</section>"]
    if sum(len(few) for _, few in sources) > 1:
        links += '<a href="#sources">sources</a>'
        lines += ['<section id="sources">', "<h2>sources</h2><p>The first example of each source.</p>"]
        lines += [*(shown[split][index] for split, few in sources for index in few), "</section>"]
    return Path(__file__).with_name("page.html").read_bytes() + "\n".join([f"<nav>{links}</nav>", *lines, ""]).encode()


def _of_each_source(splits: dict[str, Chosen]) -> list[tuple[str, list[int]]]:
    """Return each split with the first example of each raw source that no earlier split has."""
    found, seen = [], set[str]()
    for name, chosen in splits.items():
        files, firsts = chosen.file_numbers, dict[str, int]()
        lines, starts = chosen.column("lines"), np.flatnonzero(np.diff(files, prepend=-1)).tolist()
        for start, end in pairwise([*starts, len(files)]):
            raws, numbers = raw_files(chosen.input.files[files[start]], lines[start:end])
            for number, at in zip(*np.unique(numbers, return_index=True), strict=True):
                firsts.setdefault(raws[number][0], start + int(at))
        found.append((name, sorted(at for source, at in firsts.items() if source not in seen)))
        seen.update(firsts)
    return found


def _few(chosen: Chosen, indexes: Array) -> list[int]:
    """Return a few of these examples, of as many sources as can be."""
    files = chosen.take(indexes).file_numbers
    firsts: dict[str, int] = {}
    for at in np.flatnonzero(np.diff(files, prepend=-1)).tolist():
        firsts.setdefault(chosen.input.files[files[at]].source, int(indexes[at]))
    return sorted(list(dict.fromkeys([*firsts.values(), *indexes[:_FEW].tolist()]))[:_FEW])


def _examples(split: str, chosen: Chosen, indexes: list[int], tokens: Callable[[Array], str]) -> Iterator[str]:
    """Yield these examples of a split as HTML, each under a heading that says where it came from."""
    few = chosen.take(np.array(indexes, np.int64))
    rows = ([row for block in few.blocks(name) for row in block.rows()] for name in ("ids", "mask"))
    origins = [
        (raws[number][1], row, value_of(id.tobytes()))
        for file, lines, record_ids in few.origins()
        for raws, numbers in [raw_files(file, lines)]
        for number, row, id in zip(numbers.tolist(), raw_rows(file, lines).tolist(), record_ids.rows(), strict=True)
    ]
    for index, (name, row, id), ids, mask in zip(indexes, origins, *rows, strict=True):
        where = escape(printable(f"{name}, row {row}" + ("" if id is None else f", id {str(id)[:100]}")))
        counts = f"{split} {index}: {len(ids):,} tokens, {np.count_nonzero(mask):,} trained"
        yield f"<h3><bdi>{where}</bdi> <small>{counts}</small></h3><div>{''.join(_runs(ids, mask, tokens))}</div>"


def _runs(example: Array, mask: Array, tokens: Callable[[Array], str]) -> Iterator[str]:
    """Write runs of trained and untrained tokens as HTML. A long run loses its middle, as its ends tell most."""
    cuts = np.flatnonzero(mask[1:] != mask[:-1]) + 1
    for ids, trained in zip(np.split(example, cuts), mask[[0, *cuts]], strict=True):
        if len(ids) > 3 * _EDGE:
            shown = f"{tokens(ids[:_EDGE])}<em>{len(ids) - 2 * _EDGE:,} more tokens</em>{tokens(ids[-_EDGE:])}"
        else:
            shown = tokens(ids)
        yield f"<mark>{shown}</mark>" if trained else shown


def _tokens(spelled: Callable[[int], bytes], specials: set[int], ids: Array) -> str:
    """Write an element for each token. A character that is split over tokens stands in the last of them."""
    decoder, elements = codecs.getincrementaldecoder("utf-8")("backslashreplace"), []
    for left, id in zip(range(len(ids) - 1, -1, -1), ids.tolist(), strict=True):
        if text := decoder.decode(spelled(id), final=not left):
            tag = "b" if id in specials else "span"
            elements.append(f"<{tag}>{_visible(text)}</{tag}>")
    return "".join(elements)


def _visible(text: str) -> str:
    runs = groupby(text, lambda char: unicodedata.category(char) in _HIDDEN)
    return "".join("".join(map(_code, run)) if hidden else escape("".join(run)) for hidden, run in runs)


def _code(char: str) -> str:
    return f"<i>{char.encode('unicode_escape').decode()}</i>" + ("<br>" if char == "\n" else "")
