"""`--filter`: the user's function runs first. The rest of the job takes its results for the input."""

import dataclasses
import functools
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from tokmill.core.base.errors import BadRecord, DataError, excerpt
from tokmill.core.base.fields import Row
from tokmill.core.base.filesystem import local_path
from tokmill.core.base.kernel import Array
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch
from tokmill.core.read.files import InputFile
from tokmill.corpus.clean.editing import Editor
from tokmill.corpus.clean.histograms import SCALES, Scale
from tokmill.corpus.clean.masking import masked_label, masked_message
from tokmill.corpus.clean.quality_rules import NAME, check_limits, parse
from tokmill.corpus.clean.settings import FOLDER, Settings, StageSettings
from tokmill.corpus.clean.shapes import RecordKind
from tokmill.corpus.clean.verdicts import EMPTY, step_of
from tokmill.corpus.records.function import Applied, apply, loaded
from tokmill.corpus.records.pure import is_pure, replayed

_MOST_SIGNALS = 64  # beyond those that a rule names: each takes 8 bytes a record
_LARGEST = float(np.finfo(np.float32).max)


def run_filter(
    reading: Reading, settings: Settings, kinds: dict[InputFile, RecordKind], scratch: Path
) -> tuple[dict[InputFile, Applied], bool]:
    """Return a scratch file for each file of `kinds`, with what became of its records. It has the dropped ones too.

    Also return whether the function is pure, so that another run would write the same files.
    """

    limits = {name for given in parse(settings.rules).values() for name in given if name[:4] in ("min_", "max_")}
    numbers_of = functools.partial(_numbers, settings, {limit[4:] for limit in limits}, {})

    def signals_of(file: InputFile, result: Row, record: Row) -> Row:
        try:
            kinds[file].check(result, record)
        except BadRecord as fault:
            raise BadRecord(f"the function's record cannot be used: {fault}") from None
        except (TypeError, ValueError, AttributeError) as error:  # the record could be read before the function ran
            raise BadRecord(
                "the function returned what JSON cannot hold, such as a key that is no text or half of a character"
            ) from error
        return numbers_of(result, record)

    paths = {file: scratch / f"filtered-{at}{'' if file.is_table else '.zst'}" for at, file in enumerate(kinds)}
    wants = {file: kind.want for file, kind in kinds.items()}
    code = local_path(settings.locate(settings.filter_file))
    source = code, settings.filter_name, FOLDER if isinstance(settings, StageSettings) else None
    with loaded(*source) as function:
        keys_of = functools.partial(_keys, kinds)
        if repeats := is_pure(function):
            function = replayed(function, reading, wants, keys_of, scratch, source)
        results = list(apply(function, reading, paths, wants, keys_of, signals_of))
    if redact := settings.redactor:
        for reject in reading.rejects:
            reject["id"] = reject["id"] and masked_label(reject["id"], redact)
            reject["reason"] = masked_message(reject["reason"], redact)
    for name in (name for applied in results for name in applied.names[1:]):
        if step_of(name, limits) != "filter" and name != EMPTY:
            raise DataError(f"filter: {name!r} is a reason of tokmill's own; name yours otherwise, as my_{name}")
    return {_scratch_file(*each): applied for each, applied in zip(paths.items(), results, strict=True)}, repeats


def scales_of(filtered: Iterable[Applied], settings: Settings) -> dict[str, Scale]:
    """Return the scale of every signal: ours, the function's numbers and the scores. Refuse a limit on any other."""
    found: dict[str, list[Array]] = {}
    for name, values in (pair for applied in filtered for pair in applied.numbers.items()):
        found.setdefault(name, []).append(values)
    added = {name: Scale.fitting("added by your function", np.concatenate(found[name])) for name in sorted(found)}
    added |= dict.fromkeys(sorted(settings.score), Scale("the classifier's probability of the label 1"))
    check_limits(settings.rules, added, ", and the function added no such number")
    return SCALES | added


def _numbers(settings: Settings, named: Collection[str], known: dict[str, bool], result: Row, record: Row) -> Row:
    """Return a result's signals: the numbers that the record lacked, and those that a rule names.

    `known` tells of each name so far whether it can be a signal's.
    """
    numbers = {}
    for name in (name for name in result if name not in record or name in named):
        if name in SCALES:
            continue
        if isinstance(value := result[name], int | float | np.integer | np.floating | np.bool_):
            if name not in known and (name in named or len(known) < _MOST_SIGNALS):
                known[name] = isinstance(name, str) and bool(NAME.fullmatch(name)) and not settings.redactor.spans(name)
            if known.get(name):
                numbers[name] = min(max(value.item() if isinstance(value, np.generic) else value, -_LARGEST), _LARGEST)
        elif name in named and value is not None:
            raise BadRecord(f"a rule limits {name!r}, which is {excerpt(value)}; make it a number, or None")
    return numbers


def _keys(kinds: dict[InputFile, RecordKind], batch: Batch) -> Array:
    return kinds[batch.file].view(batch, Editor()).keys


def _scratch_file(file: InputFile, path: Path) -> InputFile:
    format, compression = ("parquet", None) if file.is_table else ("json", "zstd")
    size = path.stat().st_size
    return dataclasses.replace(
        file, location=str(path), format=format, compression=compression, size=size, lineage=None, members=()
    )
