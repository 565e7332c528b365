"""Split a corpus into folds of train, val and test, with no group and no run of words on two sides."""

import dataclasses
import functools
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import zstandard

from tokmill.core.base.errors import DataError, SettingsError, ensure, warn
from tokmill.core.base.fields import Row, as_label, as_text, find_column, pick, plain_name
from tokmill.core.base.filesystem import local_path
from tokmill.core.base.job import CardPart, Job, Metrics, ratio, records_line
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.base.settings import Nested, nested_items, out_setting, setting
from tokmill.core.engine.ordered import progress, thread_map
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Rows
from tokmill.core.read.files import InputFile
from tokmill.core.read.settings import ReadSettings
from tokmill.core.store.folder import Folder, output_folder
from tokmill.core.store.manifest import Manifest
from tokmill.core.store.partitions import partitions
from tokmill.corpus.folds.bucket_file import ALWAYS_TRAIN, BUCKETS, FOLDER, buckets_bytes
from tokmill.corpus.folds.buckets import GroupCheck, Layouts, deal, fixed_buckets, group_names, number_groups
from tokmill.corpus.folds.cutting import FATES, PARTS, Cutter, Holders, Rules, entries_of, run_entries, shared
from tokmill.corpus.folds.records import FACTS, Records, Spool, to_line
from tokmill.corpus.folds.sentences import scan
from tokmill.corpus.folds.verify import faults
from tokmill.corpus.records.keys import group_hashes, groups_by_file

USUAL_GROUP = "work"
_LEVEL = 1  # every record is compressed once a fold, which is the largest cost of the job


@dataclass(frozen=True, kw_only=True)
class Settings(ReadSettings):
    out: str = out_setting()
    folds: int = setting(10, "how many folds to make", least=2, most=1000)
    group: Nested = setting(
        USUAL_GROUP, "the column whose records stay together, or '' for none; SOURCE=COLUMN sets one source's"
    )
    ngram: int = setting(8, "the length in words of a run that two parts may not share; 0 cuts nothing", least=0)
    min_segment: int = setting(100, "the fewest characters to keep as a segment of a cut record", least=0)
    train_only: tuple[str, ...] = setting((), "tiers to keep out of val and test")
    seed: int = setting(0, "decides which groups share a bucket")
    buckets: str | None = setting(
        None, f"an earlier {BUCKETS}, whose groups keep their buckets; in params.yaml within {FOLDER}/", recorded=False
    )
    text: str = setting("text", "the column that holds the text")

    def __post_init__(self) -> None:
        super().__post_init__()
        if plain_name(self.text) in ("", "id", *(plain_name(str(name)) for _, name in nested_items(self.group))):
            raise SettingsError(f"text must name a column other than id and the group's, not {self.text!r}")

    def check_for_stage(self) -> None:
        if self.buckets is not None and Path(FOLDER) not in Path(os.path.normpath(self.buckets)).parents:
            raise SettingsError(f"buckets lies outside {FOLDER}/, where DVC would miss a change to it; move it there")


def run(settings: Settings) -> Metrics:
    reading = Reading(settings)
    reading.listing.require_only_train()
    with output_folder("folds", settings) as folder:
        columns = groups_by_file(reading.files, settings.group)
        checks = [GroupCheck(column) for column in sorted(set(columns.values()) - {""})]
        named: dict[int, str] = {}
        spool = Spool(folder.scratch, _read(reading, settings, columns, checks, named), settings.workers)
        reading.require_kept()
        buckets, groups = _buckets(folder, spool.facts, named, settings)
        totals = _write(folder, spool, buckets, _rules(spool, buckets, settings, folder.scratch))
        records = reading.records()
        folds = {f"fold_{fold}": _fold_metrics(counts, records) for fold, counts in enumerate(totals)}
        _check_balance(folds, settings)
        metrics = {"records": records, "groups": groups, **folds}
        details = {"group_columns": [check.group for check in checks if check.is_unambiguous], "not_data": [BUCKETS]}
        return folder.finish(metrics, reading, details=details, holds_records=True)


def summary(metrics: Metrics) -> str:
    lines = [
        f"  {name}: {', '.join(format(fold[part]['records'], ',') + ' ' + part for part in PARTS)}; "
        f"{fold['touched']:,} touched, {fold['cut_share'] or 0:.2%} of the text cut out"
        for name, fold in metrics.items()
        if name.startswith("fold_")
    ]
    return "\n".join([records_line(metrics["records"]), *lines])


def _fold_metrics(counts: Counter[str], records: dict[str, int]) -> Metrics:
    fates, cut = {fate: counts[fate] for fate in FATES if counts[fate]}, counts["letters_cut"]
    ensure(sum(fates.values()) == records["kept"], "a fold does not account for every record")
    return {
        "records": records | {"kept": 0} | fates,
        **{part: {"records": counts[f"{part}_records"], "letters": counts[f"{part}_letters"]} for part in PARTS},
        "touched": counts["touched"],
        "cut_share": ratio(cut, cut + counts["train_letters"] + counts["val_letters"]),
    }


def _check_balance(folds: Metrics, settings: Settings) -> None:
    for name, fold in folds.items():
        if not fold["train"]["records"]:
            remedy = "its text is all in val or test too; see --ngram" if fold["touched"] else "raise --folds"
            raise DataError(f"{settings.input}: {name} would have an empty train: {remedy}, or name a finer --group")
    if empty := [f"{name}/{part}" for name, fold in folds.items() for part in PARTS if not fold[part]["records"]]:
        warn(f"{len(empty)} part(s) have no record, the first {empty[0]}")
    tests = {name: fold["test"]["letters"] for name, fold in folds.items()}
    if (share := tests[largest := max(tests, key=tests.__getitem__)] / (sum(tests.values()) or 1)) > 2 / len(folds):
        warn(f"the folds are lopsided: {largest} tests on {share:.0%} of the text; name a finer --group")
    if (cut := max(fold["cut_share"] or 0 for fold in folds.values())) > 0.5:
        warn(f"the folds are lopsided: one loses {cut:.0%} of train and val to overlaps; see --ngram")


def _read(
    reading: Reading, settings: Settings, columns: dict[InputFile, str], checks: list[GroupCheck], named: dict[int, str]
) -> Iterator[Records]:
    """Yield the records, and put each group's name in `named`, by its hash."""

    def want(file: InputFile) -> Rows:
        group = "" if str(settings.group) == USUAL_GROUP else columns[file]  # a typo must not pass unseen
        needed = filter(None, (settings.text, group, "tier" if settings.train_only else ""))
        return Rows(tuple(needed), (settings.text,), text_setting=True)

    unseen = set(settings.train_only)
    for done in reading.map(functools.partial(_records, settings, columns), want):
        records, tiers, unnamed, layouts, names = done.value
        named |= names
        unseen -= tiers
        for check in checks:
            check.add(done.file, columns[done.file], records.facts["grouped"], layouts)
        if unnamed:
            lines = list(map(bytes, records.lines.views()))
            for at, place in unnamed:
                lines[at] = to_line(msgspec.json.decode(lines[at]) | {"id": f"#{done.first + place + 1}"})
            records = dataclasses.replace(records, lines=Texts.of_bytes(lines))
        yield records
    for check in checks:
        check.close()
    if unseen:
        warn(f"train_only names {', '.join(map(repr, sorted(unseen)))}, which is no record's tier")


def _records(
    settings: Settings, group_columns: dict[InputFile, str], batch: Batch
) -> tuple[Records, set[str], list[tuple[int, int]], Layouts, dict[int, str]]:
    """Return a batch's records, train-only tiers, the index and place of each record with no id, layouts and groups."""
    column = group_columns[batch.file]
    known = tuple(filter(None, (settings.text, column, "id", "source", "tier")))

    def parse(row: Row) -> tuple[str, str, str, bytes, bool] | None:
        if not (text := as_text(pick(row, settings.text), settings.text)):
            return None
        if id := as_label(pick(row, "id"), "id"):  # text, as its segments' ids are
            row[find_column(row, "id") or "id"] = id
        group = as_label(pick(row, column), column) if column else ""
        tier = as_label(pick(row, "tier"), "tier") if settings.train_only else ""
        return text, group, tier, to_line(row, known), not id

    parsed = list(batch.parse(parse))
    kept = [fields[:4] for _, fields in parsed if fields]
    places = [(int(batch.places[index]), fields[4]) for index, fields in parsed if fields]
    batch.count("kept", len(kept))
    batch.count("empty", len(parsed) - len(kept))
    layouts = {tuple(batch.rows[index]): int(batch.lines[index]) for index, fields in reversed(parsed) if fields}
    texts, groups, tiers, lines = zip(*kept, strict=True) if kept else ((), (), (), ())

    scanned, names = scan(Texts.of(texts)), Texts.of(groups)
    facts = np.zeros(len(kept), FACTS)
    facts["keys"], facts["characters"], facts["grouped"] = scanned.keys, list(map(len, texts)), names.lengths > 0
    facts["group"] = np.where(facts["grouped"], group_hashes(names), scanned.keys[:, 0, 0])
    facts["train_only"] = [tier in settings.train_only for tier in tiers]
    records = Records(Texts.of_bytes(lines), *scanned.runs(settings.ngram), scanned.sentences, facts)
    unnamed = [(at, place) for at, (place, lacks_id) in enumerate(places) if lacks_id]
    named = {key: name for key, name in zip(facts["group"].tolist(), groups, strict=True) if name}
    return records, set(settings.train_only).intersection(tiers), unnamed, layouts, named


def _buckets(folder: Folder, facts: Array, named: dict[int, str], settings: Settings) -> tuple[Array, int]:
    """Write each group's bucket. Return each record's, and how many groups have text that could be held out."""
    groups, hashes = number_groups(facts["group"], facts["grouped"])
    sizes = np.bincount(groups, facts["characters"] * ~facts["train_only"]).astype(np.int64)
    count = int(np.count_nonzero(sizes))
    if count < settings.folds:
        which = " outside the train-only tiers" if settings.train_only else ""
        raise DataError(
            f"{settings.input}: has {count} group(s){which}, fewer than the {settings.folds} folds; "
            "lower --folds, or name a finer --group"
        )
    names, dealt = group_names(hashes, named), deal(sizes, hashes, settings.folds, settings.seed)
    if settings.buckets is not None:
        fixed = fixed_buckets(local_path(settings.buckets), names, settings.folds)
        fresh, dealt = dealt, deal(sizes, hashes, settings.folds, settings.seed, fixed)
        if empty := set(range(settings.folds)) - set(dealt[sizes > 0].tolist()):
            raise DataError(f"{settings.buckets}: leaves bucket {min(empty)} empty; give it a group, or lower --folds")
        if (dealt != fresh).any():  # so fixing the buckets as they are changes no byte, and reruns no later job
            folder.details["fixed_buckets"] = True
    labels: list[int | str] = [*range(settings.folds), ALWAYS_TRAIN]
    folder.write_bytes(BUCKETS, buckets_bytes({name: labels[at] for name, at in zip(names, dealt, strict=True)}))
    return dealt[groups], count


def _rules(spool: Spool, buckets: Array, settings: Settings, scratch: Path) -> Rules:
    folds = settings.folds
    nobody = Holders(np.zeros(0, np.uint64), folds)
    rules = Rules(folds, settings.ngram, settings.min_segment, settings.text, nobody, nobody, nobody)
    if not settings.ngram:
        return rules
    held_in = np.where(spool.facts["train_only"], folds, buckets)
    ranges = partitions(spool.map(functools.partial(run_entries, folds=folds), held_in), scratch)  # sorted on disk
    parts = thread_map(functools.partial(shared, folds=folds), ranges, settings.workers)
    runs = np.concatenate([np.zeros(0, np.uint64), *parts])
    keys = entries_of(spool.facts["keys"], held_in[:, None, None], folds)
    rules = dataclasses.replace(rules, runs=Holders(runs, folds), keys=Holders(keys, folds))
    in_val = spool.map(lambda block, buckets: Cutter(block, buckets, rules).val_entries(), buckets)
    return dataclasses.replace(rules, segment_keys=Holders(np.sort(np.concatenate(list(in_val))), folds))


def _write(folder: Folder, spool: Spool, buckets: Array, rules: Rules) -> list[Counter[str]]:
    paths = [folder.path(f"fold_{fold}/{part}.jsonl.zst") for fold in range(rules.folds) for part in PARTS]
    totals = [Counter[str]() for _ in range(rules.folds)]
    with progress("writing", spool.line_bytes) as advance:
        for size, frames, counts in spool.map(functools.partial(_frames, rules), buckets):
            for path, frame in zip(paths, frames, strict=True):
                if frame:
                    with path.open("ab") as file:  # many folds have more files than may be open at once
                        file.write(frame)
            for total, each in zip(totals, counts, strict=True):
                total.update(each)
            advance(size)
    for path in paths:
        if not path.exists():
            path.write_bytes(zstandard.compress(b""))
    return totals


def _frames(rules: Rules, block: Records, buckets: Array) -> tuple[int, list[bytes], list[Counter[str]]]:
    """Return the block's size, its zstd frame for each file, and its counts for each fold."""
    compressor = zstandard.ZstdCompressor(_LEVEL, write_checksum=True)
    compress = functools.cache(lambda lines: compressor.compress(b"".join(lines)) if lines else b"")
    frames, counts = list[bytes](), []
    for lines, its_counts in Cutter(block, buckets, rules).folds():
        frames += map(compress, lines)
        counts.append(its_counts)
    return len(block.lines.values), frames, counts


def headline(metrics: Metrics) -> Metrics:
    """Return the letters of each part and the touched records, summed over the folds."""
    folds = [fold for name, fold in metrics.items() if name.startswith("fold_")]
    letters = {f"{part}_letters": sum(fold[part]["letters"] for fold in folds) for part in PARTS}
    return letters | {"touched": sum(fold["touched"] for fold in folds)}


def card(folder: str, manifest: Manifest) -> CardPart:
    is_fixed = "fixed_buckets" in manifest.get("details", {})
    return CardPart(settings={"buckets": f"{folder}/{BUCKETS}"} if is_fixed else {})


JOB = Job(
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    verify=faults,
    headline=headline,
    own_files=("fold_0",),
    shared_folders=(FOLDER,),
    card=card,
)
