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

MASKS = "masks.html"

_EDGE = 120  # the tokens that are shown at each end of a long run
_HIDDEN = ("Cc", "Cf", "Zl", "Zp")  # what a browser would not show, or would reorder the page for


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
    """Trained and untrained tokens by turns. A mask goes wrong at the ends of a run, so a long one loses its middle."""
    cuts = np.flatnonzero(example.mask[1:] != example.mask[:-1]) + 1
    for ids, trained in zip(np.split(example.ids, cuts), example.mask[[0, *cuts]], strict=True):
        if len(ids) > 3 * _EDGE:
            shown = f"{tokens(ids[:_EDGE])}<em>{len(ids) - 2 * _EDGE:,} more tokens</em>{tokens(ids[-_EDGE:])}"
        else:
            shown = tokens(ids)
        yield f"<mark>{shown}</mark>" if trained else shown


def _tokens(spelled: Callable[[int], bytes], specials: set[int], ids: Array) -> str:
    """An element for each token. A character that is split over tokens stands in the last of them."""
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
