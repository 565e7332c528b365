"""`--redact` beyond a document's text: in every field and key of a record, and in all that the job says of it.

A short field may be an id or a group, so its mask carries a tag: `<EMAIL:…>`. Text that is trained on gets none.
"""

import contextlib
import functools
import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tokmill.core.base.errors import DataError, TokmillError
from tokmill.core.base.fields import Row, plain_name
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.read import record_ids
from tokmill.core.read.batch import Reject, Tally, Want
from tokmill.core.read.files import InputFile
from tokmill.corpus.clean.pii import Redactor
from tokmill.corpus.clean.pii_kinds import is_barcode
from tokmill.corpus.schema.columns import could_be, words

_MOST_SPACES = 10  # in a field that is tagged
_ACCOUNTS = {"card", "creditcard", "cc", "pan", "iban", "account"}
# A quotation that a message cuts short may end in half an address, which no search would find.
_CUT_OFF = re.compile(r"""(?<=[ \[{(])(?:'[^']*?|"[^"]*?)(?:\.\.\.|(?= \(mend )|$)""")


@dataclass(frozen=True)
class Masking:
    """Masks one record, and adds to `counts` how many of each of the redactor's names it masked."""

    redact: Redactor
    counts: Array

    def row(self, row: Row, file: InputFile, fields: tuple[str, ...]) -> Row:
        """Return the row with each field masked. `fields` hold the text that the job reads."""
        masked, trained = {}, column_names(fields)
        for name, held in row.items():
            is_tagged = not could_be(name) and (plain_name(name) not in trained or isinstance(held, dict))
            key = name if plain_name(name) in trained else self.text(name, is_tagged=True)
            if key != name and file.is_table:
                raise DataError(f"{file.location}: the name of the column {key!r} is personal data; rename it")
            masked[key] = self._value(held, name, is_tagged, file.is_table)
        return masked

    def text(self, text: str, *, is_tagged: bool) -> str:
        masked, found = self.redact.masked(text, is_tagged=is_tagged)
        if any(found):
            self.counts[: len(found)] += found
        return masked

    def _value(self, value: Any, name: str, is_tagged: bool, is_typed: bool) -> Any:
        if isinstance(value, str | int) and self._is_barcode(str(value), name):
            return value
        if isinstance(value, str):
            if value.lstrip().startswith(("{", "[")):
                with contextlib.suppress(ValueError, RecursionError):  # JSON in a text must stay JSON
                    before, masked = self.counts.sum(), self._value(json.loads(value), name, is_tagged, False)
                    written = json.dumps(masked, ensure_ascii=False).encode(errors="backslashreplace").decode()
                    return written if self.counts.sum() > before else value
            return self.text(value, is_tagged=is_tagged and value.count(" ") <= _MOST_SPACES and "\n" not in value)
        if isinstance(value, dict):
            return dict(self._value(pair, name, is_tagged, is_typed) for pair in value.items())
        if isinstance(value, tuple):  # a key and its value, also of an Arrow map
            key = self.text(value[0], is_tagged=True) if isinstance(value[0], str) else value[0]
            return key, self._value(value[1], str(key), is_tagged, is_typed)
        if isinstance(value, list):
            return [self._value(held, name, is_tagged and not isinstance(held, str), is_typed) for held in value]
        if isinstance(value, bytes):
            with contextlib.suppress(UnicodeDecodeError):  # an image is no text
                return self._value(value.decode(), name, is_tagged, is_typed).encode()
        if type(value) is int and value >= 10**6 and self._may_be_personal(name, is_typed):
            masked = self.text(str(value), is_tagged=is_tagged)
            return value if masked == str(value) else masked
        return value

    def _is_barcode(self, text: str, name: str) -> bool:
        return is_barcode(text, name) and not Redactor(patterns=self.redact.patterns).spans(text)

    def _may_be_personal(self, name: str, is_typed: bool) -> bool:
        """Tell whether to search a number. One id in ten passes for a card, and a typed column can't hold its mask."""
        named = {*words(name), name.casefold()}
        is_named = not named.isdisjoint(_ACCOUNTS.union(map(str.casefold, self.redact.names)))
        return is_named or not (is_typed or named & {"id", "hash", "key", "seed"})


@functools.lru_cache(256)
def column_names(fields: tuple[str, ...]) -> frozenset[str]:
    """Return the plain names of these fields and of their columns: ('Body.text',) -> {'body.text', 'body'}."""
    return frozenset(plain_name(name) for field in fields for name in (field, field.partition(".")[0]))


def masked_label(label: str, redact: Redactor) -> str:
    """Return an id or a key as the output has it."""
    return redact.masked(label, is_tagged=True)[0]


def masked_ids(ids: Texts, redact: Redactor) -> Texts:
    values = (record_ids.value_of(bytes(view)) for view in ids.views())
    return record_ids.of_values(masked_label(each, redact) if isinstance(each, str) else each for each in values)


def masked_message(message: str, redact: Redactor) -> str:
    return _CUT_OFF.sub("...", redact.masked(message)[0])


def mask_tally(tally: Tally, redact: Redactor, want: Want) -> None:
    """Mask what a reader has noted of some records, as it is stored with their part."""
    tally.rejects = [
        Reject(each.line, each.id and masked_label(each.id, redact), masked_message(each.reason, redact))
        for each in tally.rejects
    ]
    tally.warnings = [masked_message(warning, redact) for warning in tally.warnings]
    read = column_names(want.names)
    tally.found = {name if plain_name(name) in read else masked_label(name, redact): None for name in tally.found}
    tally.instead = {name: {masked_label(key, redact): None for key in keys} for name, keys in tally.instead.items()}


@contextlib.contextmanager
def masked_messages(redact: Redactor) -> Iterator[None]:
    """Mask each warning and error of the block."""

    def mask(record: logging.LogRecord) -> bool:
        record.msg = masked_message(record.msg, redact)
        return True

    logging.getLogger("tokmill").addFilter(mask)
    try:
        yield
    except TokmillError as error:
        raise type(error)(masked_message(str(error), redact)) from None
    finally:
        logging.getLogger("tokmill").removeFilter(mask)
