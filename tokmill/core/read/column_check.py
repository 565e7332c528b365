"""Whether a file has the columns that a job needs, and has them in all of its records."""

from dataclasses import replace

from tokmill.core.base.errors import DataError, some_of
from tokmill.core.base.fields import plain_name
from tokmill.core.read.batch import Tally, Want
from tokmill.core.read.files import InputFile


class ColumnCheck:
    """Checks one file's columns, and says the reader's warnings. `add` each unit's tally, then `close`."""

    def __init__(self, file: InputFile, want: Want) -> None:
        self._file, self._want, self._total = file, want, Tally()

    def add(self, tally: Tally) -> None:
        for warning in tally.warnings:
            self._file.warn_once(warning)
        self._total.add(replace(tally, rejects=[]))
        if self._file.format != "json":  # elsewhere the first unit knows every column
            self._require_columns()

    def close(self) -> None:
        self._require_columns()
        total, wanted = self._total, {plain_name(name) for name in (*self._want.names, *self._want.needed, "id")}
        for name in self._want.needed:
            instead = [key for key in total.instead.get(name, ()) if plain_name(key) not in wanted]
            others = instead or [key for key in total.found if plain_name(key) not in wanted]
            if instead or (others and total.blank[name] * 2 > total.read):
                self._file.warn_once(
                    f"{total.blank[name]:,} of {total.read:,} records have no {name!r}, "
                    f"but there is {some_of(map(repr, others), 8)}; if that holds it, give both one name"
                    + (f", or pass --text '{{{name}}}{{{others[0]}}}'" if instead and self._is_text(name) else ""),
                    topic=f"column {name}",
                )

    def _is_text(self, name: str) -> bool:
        return self._want.text_setting and self._want.needed == (name,)

    def _require_columns(self) -> None:
        found = self._total.found
        there = {plain_name(name) for name in found}
        for name in self._want.needed if found else ():
            if plain_name(name) not in there and ("." not in name or plain_name(name.split(".")[0]) not in there):
                listed = ", ".join(map(repr, list(found)[:40]))
                how = " with --text (in params.yaml, `text:`)" if name == "text" and self._want.text_setting else ""
                raise DataError(
                    f"{self._file.location}: no column {name!r}; its columns are {listed}. Name one{how}, or rename it"
                )
