"""Personal data in text, however its characters are written: where it is, and the text with it masked."""

import bisect
import functools
import html
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import regex

from tokmill.core.base.errors import DataError, SettingsError, excerpt
from tokmill.corpus.clean.pii_kinds import SEARCHES
from tokmill.corpus.records.keys import TAG, tag_of

KINDS = tuple(SEARCHES)

_SECONDS = 10  # that a user's pattern may take on a short text
_NEEDED = re.compile(r"[\d@＠&]")  # each of KINDS holds one of these
# Another way to write one character. It starts with one class, for which `re` scans several times faster.
_DISGUISED = re.compile(
    r"[\\%&\xa0\u2002-\u200a\u202f\u3000\u2010-\u2013\u2212\u0660-\u0669\u06f0-\u06f9\u0966-\u096f＋－．０-：＠-Ｚ＿ａ-ｚ]"
    r"(?:(?<![\\%&])(?<!\D[–−])"  # after a word, a dash is no hyphen
    r"|(?<=\\)(?<!\\\\)\\*+(?:[bfnrt]|u[0-9A-Fa-f]{4}|x[0-9A-Fa-f]{2})"
    r"|(?<=%)(?:25)?(?i:[02][0-9A-F]|[357][A-F]|40)"
    r"|(?<=&)(?:amp;)?(?:#[0-9]{2,5}|#[Xx][0-9A-Fa-f]{2,4}|commat|period|nbsp|thinsp);)"
)


@dataclass(frozen=True)
class Redactor:
    """Finds and masks some of KINDS, and what the user's patterns match. It is false if it looks for nothing."""

    kinds: tuple[str, ...] = ()
    patterns: tuple[tuple[str, str], ...] = ()  # each a name and a regular expression

    def check(self) -> None:
        """Raise `SettingsError` for a pattern that is not well formed."""
        for name, pattern in self.patterns:
            if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
                raise SettingsError(f"redact_pattern must be NAME=REGEX, such as ID=[0-9]+; {excerpt(name)} is no name")
            try:
                _compiled(pattern)
            except (regex.error, RecursionError) as fault:
                raise SettingsError(f"redact_pattern: {name} is no regular expression: {fault}") from None

    def __bool__(self) -> bool:
        return bool(self.kinds or self.patterns)

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.kinds, *dict(self.patterns)]))

    def spans(self, text: str) -> list[tuple[int, int, str]]:
        """Return the start, end and name of each thing to mask, in order. Those that overlap become one."""
        if not (self.patterns or _NEEDED.search(text)):
            return []
        plain, index = _plain(text)
        found = [(*span, kind) for kind in self.kinds for span in SEARCHES[kind](plain)]
        found += self._matches(plain)
        if plain != text:  # a pattern may be meant for either
            found = [(index(start), index(end), name) for start, end, name in found] + self._matches(text)
        spans: list[tuple[int, int, str]] = []
        for start, end, name in sorted(found, key=lambda span: (span[0], -span[1])):
            if not spans or start >= spans[-1][1]:
                spans.append((start, end, name))
            elif end > spans[-1][1]:
                spans[-1] = (spans[-1][0], end, spans[-1][2])
        return spans

    def masked(self, text: str, *, is_tagged: bool = False) -> tuple[str, list[int]]:
        """Return the text with `<EMAIL>` and the like in place, and how many of each of `names` were masked.

        With `is_tagged`, the first mask carries the text's hash, unless the text has such a tag already.
        """
        pieces, done, counts = list[str](), 0, [0] * len(self.names)
        for start, end, name in self.spans(text):
            takes_tag = is_tagged and not pieces and not TAG.search(text.encode(errors="replace"))
            pieces += [text[done:start], f"<{name.upper()}:{tag_of(text)}>" if takes_tag else f"<{name.upper()}>"]
            counts[self.names.index(name)] += 1
            done = end
        return "".join([*pieces, text[done:]]), counts

    def _matches(self, text: str) -> list[tuple[int, int, str]]:
        spans, seconds = [], _SECONDS + len(text) / 100_000
        for name, pattern in self.patterns:
            try:  # the limit counts the time of all threads, so the others wait
                matches = _compiled(pattern).finditer(text, concurrent=False, timeout=seconds)
                spans += [(found.start(), found.end(), name) for found in matches if found[0]]
            except TimeoutError:
                raise DataError(
                    f"redact_pattern: {name} took over {seconds:.0f} s on a text of {len(text):,} characters; "
                    "write it so that no text can match it in many ways, as with a+ for (a|aa)+"
                ) from None
        return spans


_compiled = functools.cache(regex.compile)


def _plain(text: str) -> tuple[str, Callable[[int], int]]:
    """Return the text with plain characters for disguised ones, and a function from its indexes to those of `text`.

    'a%40b, １' -> 'a@b, 1'
    """
    places, shifts = [], [0]

    def replace(found: re.Match[str]) -> str:
        places.append(found.start() - shifts[-1])
        shifts.append(shifts[-1] + len(found[0]) - 1)
        return _character(found[0])

    return _DISGUISED.sub(replace, text), lambda at: at + shifts[bisect.bisect_left(places, at)]


@functools.lru_cache(4096)
def _character(written: str) -> str:
    if written[0] == "&":
        written = html.unescape(html.unescape(written)) or " "
    elif written[0] == "%":
        written = chr(int(written[-2:], 16))
    elif written[0] == "\\":
        code = written.lstrip("\\")[1:]
        written = chr(int(code, 16)) if code else "\n"
    if written.isdecimal():
        return str(int(written))
    return "-" if written in "‐‑‒–−" else unicodedata.normalize("NFKC", written)[0]
