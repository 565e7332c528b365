"""`masks.html`: a few examples of each kind with their trained tokens marked. It has no script, and loads nothing.

It is written without Jinja, whose import would add 5% to a run on prompts and responses.
"""

import codecs
import functools
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from html import escape
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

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
}


class Shown(NamedTuple):
    split: str
    index: int  # type: ignore[assignment]
    origin: dict[str, Any]
    ids: Array
    mask: Array


class Section(NamedTuple):
    title: str
    note: str
    is_warning: bool
    examples: Sequence[Shown]


def masks_page(tokenizer: Tokenizer, sections: Sequence[Section]) -> bytes:
    tokens = functools.partial(_tokens, functools.cache(bytes_of(tokenizer)), set(tokenizer.special_tokens.values()))
    links = "".join(
        f'<a href="#kind-{at}"{_class(section)}>{escape(section.title)}</a>' for at, section in enumerate(sections)
    )
    lines = [f"<nav>{links}</nav>"]
    for at, section in enumerate(sections):
        lines.append(f'<section id="kind-{at}"{_class(section)}>')
        lines.append(f"<h2>{escape(section.title)}</h2><p>{escape(section.note)}</p>")
        for example in section.examples:
            lines.append(f"<h3>{_heading(example)}</h3><div>{''.join(_runs(example, tokens))}</div>")
        lines.append("</section>")
    return Path(__file__).with_name("page.html").read_bytes() + "\n".join([*lines, ""]).encode()


def _class(section: Section) -> str:
    return ' class="warning"' if section.is_warning else ""


def _heading(example: Shown) -> str:
    origin = example.origin
    named = "" if origin["id"] is None else f", id {str(origin['id'])[:100]}"
    where = escape(printable(f"{origin['file']}, row {origin['row']}{named}"))
    counts = f"{len(example.ids):,} tokens, {np.count_nonzero(example.mask):,} trained"
    return f"<bdi>{where}</bdi> <small>{example.split} {example.index}: {counts}</small>"


def _runs(example: Shown, tokens: Callable[[Array], str]) -> Iterator[str]:
    """Write runs of trained and untrained tokens as HTML. A long run loses its middle, as its ends tell most."""
    cuts = np.flatnonzero(example.mask[1:] != example.mask[:-1]) + 1
    for ids, trained in zip(np.split(example.ids, cuts), example.mask[[0, *cuts]], strict=True):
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
    if text.isprintable():
        return escape(text)
    runs = groupby(text, lambda char: unicodedata.category(char) in _HIDDEN)
    return "".join("".join(map(_code, run)) if hidden else escape("".join(run)) for hidden, run in runs)


def _code(char: str) -> str:
    return f"<i>{char.encode('unicode_escape').decode()}</i>" + ("<br>" if char == "\n" else "")


def sections_of(splits: dict[str, Chosen]) -> list[Section]:
    """Return a section for each kind of example that was met, with a few from the first split that has it."""
    found: dict[str, tuple[str, Array]] = {}
    counts: dict[str, list[str]] = {kind: [] for kind in ("plain", *KINDS, *FINDINGS)}
    for name, chosen in splits.items():
        flags = {kind: chosen.column(kind) for kind in (*KINDS, *FINDINGS)}
        flags["plain"] = ~np.any([flags[kind] for kind in KINDS], axis=0)
        for kind, flagged in flags.items():
            if flagged.any():
                counts[kind].append(f"{np.count_nonzero(flagged):,} {name}")
                found.setdefault(kind, (name, _few(chosen, np.flatnonzero(flagged))))
    shown = {
        name: _shown(name, chosen, {int(at) for split, few in found.values() if split == name for at in few})
        for name, chosen in splits.items()
    }
    return [
        Section(
            kind,
            f"{' and '.join(counts[kind])} example(s) {FINDINGS.get(kind) or _NOTES.get(kind, 'are of this kind')}.",
            bool(FINDINGS.get(kind)),
            [shown[found[kind][0]][index] for index in found[kind][1].tolist()],
        )
        for kind in counts
        if kind in found
    ]


def _few(chosen: Chosen, indexes: Array) -> Array:
    files = chosen.take(indexes).file_numbers
    firsts: dict[str, int] = {}
    for at in np.flatnonzero(np.diff(files, prepend=-1)).tolist():
        firsts.setdefault(chosen.input.files[files[at]].source, int(indexes[at]))
    return np.sort(list(dict.fromkeys([*firsts.values(), *indexes[:_FEW].tolist()]))[:_FEW])


def _shown(split: str, chosen: Chosen, wanted: set[int]) -> dict[int, Shown]:
    indexes = sorted(wanted)
    input, examples = chosen.take(np.array(indexes, np.int64))
    ids, masks = ([row for block in read(examples) for row in block.rows()] for read in (input.ids, input.masks))
    origins = [
        {"file": raws[index][1], "row": row, "id": value_of(id.tobytes())}
        for file, lines, record_ids in input.origins(examples)
        for raws, indexes in [raw_files(file, lines)]
        for index, row, id in zip(indexes.tolist(), raw_rows(file, lines).tolist(), record_ids.rows(), strict=True)
    ]
    return {each[0]: Shown(split, *each) for each in zip(indexes, origins, ids, masks, strict=True)}
