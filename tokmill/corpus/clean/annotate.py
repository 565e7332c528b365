"""`--annotate`: what `clean` has found out about a record, kept as columns."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from tokmill.core.base.errors import SettingsError, suggest
from tokmill.core.base.settings import named_once
from tokmill.corpus.clean.settings import Settings
from tokmill.corpus.clean.verdicts import DETAILS, LANGUAGE, Verdicts, signals_in
from tokmill.corpus.signals import language

_COUNTS = ("chars", "words", "stop_words", "lorem_ipsum", "curly_brackets")


def annotations(settings: Settings, signals: Collection[str], of_filter: Collection[str]) -> dict[str, str]:
    """Return what each new column holds. The numbers `of_filter` are columns already."""
    items = (item.rpartition("=") for item in ",".join(settings.annotate).replace(",", " ").split())
    columns = named_once(((new or name, name) for new, _, name in items), "annotate")
    known = [LANGUAGE, *["copies"] * (settings.dedup != "none"), *signals]
    for name in (name for name in columns.values() if name not in known):
        advice = "--dedup none finds no copies" if name == "copies" else suggest(name, known)
        raise SettingsError(f"annotate: there is no signal {name!r}; {advice}")
    return {column: name for column, name in columns.items() if column != name or name not in of_filter}


def added_columns(verdicts: Verdicts, file: int) -> Any:
    """Return the new columns for all of a file's records, as an Arrow table, or None if there are none."""
    columns = {column: _column(verdicts, file, name) for column, name in verdicts.annotations.items()}
    return pa.table(columns) if columns else None


def _column(verdicts: Verdicts, file: int, name: str) -> Any:
    if name == "copies" and verdicts.copies and verdicts.copies.counts:
        return pa.array(verdicts.copies.counts[verdicts.ledger.span(file)])
    found = [np.zeros(0)]
    for _, _, chunk in verdicts.ledger.chunks(*DETAILS, files=[file]):
        signals = signals_in(chunk) | {LANGUAGE: chunk["languages"]}
        found.append(signals.get(name, np.full(len(chunk["empty"]), np.nan)))  # a conversation has few signals
    values = np.concatenate(found).round(6)
    if name == LANGUAGE:
        return pa.array(language.labels()).take(values.astype(np.int64))
    return pa.array(values, mask=np.isnan(values)).cast(pa.int64() if name in _COUNTS else pa.float64())
