"""Drop junk, copies, other languages and benchmark items from a corpus, and say why each record went.

Each file is measured once, to a stored part. The verdicts are decided from those measures, and then each file is
written again with the records that stay.
"""

import contextlib
import dataclasses
import functools
import os
from hashlib import sha256
from pathlib import Path

from tokmill.core.base.errors import DataError, warn
from tokmill.core.base.filesystem import local_path, sha256_of
from tokmill.core.base.job import Job, Metrics, metric_key, picked, records_line
from tokmill.core.engine.ordered import map_on_files, places_of, workers_for
from tokmill.core.engine.parts import scan
from tokmill.core.engine.reading import Reading
from tokmill.core.read.files import InputFile
from tokmill.core.read.template import text_by_source
from tokmill.core.store.folder import Folder, output_folder
from tokmill.core.store.manifest import MANIFEST, is_ours, read_manifest
from tokmill.core.store.swap import in_the_way
from tokmill.corpus.classify.model import Classifier
from tokmill.corpus.clean import verify
from tokmill.corpus.clean.advice import warnings_of
from tokmill.corpus.clean.annotate import annotations
from tokmill.corpus.clean.data_card import card_part
from tokmill.corpus.clean.dedup import drop_copies
from tokmill.corpus.clean.editing import Editor
from tokmill.corpus.clean.filtering import run_filter, scales_of
from tokmill.corpus.clean.frequent import frequent_lines
from tokmill.corpus.clean.ledger import Ledger
from tokmill.corpus.clean.masking import masked_messages
from tokmill.corpus.clean.metrics import further_metrics, summary
from tokmill.corpus.clean.passages import find_passages
from tokmill.corpus.clean.quality_rules import rules_by_source
from tokmill.corpus.clean.report.page import REPORT, report_html, shown_records
from tokmill.corpus.clean.scanning import Scanner
from tokmill.corpus.clean.screening import Screening
from tokmill.corpus.clean.settings import CLASSIFIERS, FOLDER, Settings, StageSettings, by_name
from tokmill.corpus.clean.shapes import DocumentKind, RecordKind, shape_of
from tokmill.corpus.clean.survey import REMOVED, survey_of
from tokmill.corpus.clean.verdicts import LANGUAGE, Verdicts
from tokmill.corpus.clean.where import conditions_by_source
from tokmill.corpus.clean.writing import write_outputs
from tokmill.corpus.records.function import Applied
from tokmill.corpus.records.tables import Table
from tokmill.corpus.signals.decontamination import read_benchmarks
from tokmill.corpus.signals.quality import SIGNALS


def run(settings: Settings) -> Metrics:
    with masked_messages(settings.redactor) if settings.redactor else contextlib.nullcontext():
        return _run(settings)


def _run(settings: Settings) -> Metrics:
    reading, redact = Reading(settings, traced=True), settings.redactor
    sources = [file.source for file in reading.files]
    texts, languages, ranks = settings.named_texts(sources), settings.languages(sources), settings.ranks(sources)
    # Of several copies the first stays, so that nothing held out is trained on.
    splits = reversed(reading.listing.by_split().values())
    files = [file for split in splits for file in sorted(split, key=lambda file: ranks[file.source])]
    for file in (file for each in files if redact for file in each.stored if redact.spans(file.name)):
        raise DataError(f"{file.location}: its name is personal data, which the output would repeat; rename the file")
    by_source = rules_by_source(settings.rules, sorted(set(map(metric_key, sources))), settings.locate)
    line_limits, paths = settings.limits("repeated_lines", sources), list(map(settings.locate, settings.against))
    passage_words = settings.limits("repeated_passages", sources)
    text_by_source(by_name(settings.license), sources, "license")  # refuses a name that is no source
    bounds = {"max_depth": settings.max_depth, "max_record": settings.max_record}
    benchmarks = read_benchmarks(paths, settings.against_text, **bounds) if paths else None
    classifiers = {name: Classifier.load(settings.locate(path)) for name, path in sorted(settings.score.items())}
    conditions, lists = conditions_by_source(settings.where, sources), list(map(settings.locate, settings.block))
    _spare_earlier_data(settings)
    with output_folder("clean", settings) as folder:
        look, sizes = functools.partial(_checked_shape, settings, texts), [file.size for file in files]
        shapes = [*map_on_files(look, files, places_of(files), workers_for(files, settings.workers), sizes)]
        screening = Screening(shapes, folder.scratch)
        listed = {"block_lists": screening.block(reading, files, lists)} if lists else {}
        folder.details["block"] = [[Path(path).name, sha256_of(local_path(path))] for path in lists]
        source, filtered = reading, dict[InputFile, Applied]()
        if settings.filter:
            filtered, is_pure = run_filter(reading, settings, dict(zip(files, shapes, strict=True)), folder.scratch)
            settings = dataclasses.replace(settings, encoding=None)  # the results are UTF-8
            source = Reading(settings, list(filtered))
            source.store = reading.store if is_pure else None
        read, scales = list(filtered) or files, scales_of(filtered.values(), settings)
        added = annotations(settings, scales, {name for each in filtered.values() for name in each.numbers})
        screening.where(source, read, conditions)
        scanner = Scanner(
            shapes=dict(zip(read, shapes, strict=True)),
            rules={file: by_source[metric_key(file.source)] for file in read},
            editors=dict.fromkeys(read, Editor(redact)),
            all_languages=any(languages.values()) or LANGUAGE in added.values(),
            all_signals=not SIGNALS.keys().isdisjoint(added.values()),
            near_copies=settings.dedup == "near" or bool(lists),
            benchmarks=benchmarks.index if benchmarks else None,
            classifiers=classifiers,
        )
        documents = dict.fromkeys(file for file, shape in scanner.shapes.items() if isinstance(shape, DocumentKind))
        if limits := {file: line_limits[file.source] for file in documents if line_limits[file.source]}:
            parts = scan(source.again(), scanner.listing_lines(), folder.scratch, [*limits], label="counting lines")
            editors = _stripping(Ledger(parts, filtered, folder.scratch, settings.workers), limits, settings)
            scanner = dataclasses.replace(scanner, editors=scanner.editors | editors)
        parts = scan(source, scanner.measuring(), folder.scratch, read, label="measuring")
        for part, file in zip(parts, files, strict=True) if filtered and source.store else ():
            reading.need_part(part.name, file)
        ledger = Ledger(parts, filtered, folder.scratch, settings.workers)
        if not ledger.records:
            reading.require_kept()
        screening.drop(ledger, settings.similarity)
        verdicts = Verdicts(ledger, files, by_source, benchmarks, scales=scales, annotations=added)
        verdicts.decide(settings, languages)
        if cut := [at for at, file in enumerate(read) if file in documents and passage_words[file.source]]:
            find_passages(source.again(), scanner, verdicts, cut, max(passage_words.values()), folder.scratch)
        return _finish(settings, reading, scanner, verdicts, folder, listed)


def _checked_shape(settings: Settings, texts: dict[str, str], file: InputFile) -> RecordKind:
    shape = shape_of(file, settings, texts.get(file.source))
    if file.is_table and not settings.filter:  # which may remove the column
        Table(file).check_writable()
    return shape


def _stripping(ledger: Ledger, limits: dict[InputFile, int], settings: Settings) -> dict[InputFile, Editor]:
    """Return for each file an editor that strips the lines which at least its limit of documents have."""
    # Copies count as one document: else a text that was crawled three times would lose every line.
    drop_copies(ledger, settings)
    lines = frequent_lines(ledger, min(limits.values()))
    editors = {least: Editor(settings.redactor, lines.hashes[lines.counts >= least]) for least in set(limits.values())}
    return {file: editors[least] for file, least in limits.items()}


def _spare_earlier_data(settings: Settings) -> None:
    out = local_path(settings.out)
    if settings.dry_run and is_ours(out / MANIFEST) and read_manifest(out).get("holds_records"):
        raise DataError(f"{settings.out}: holds data, which a dry run would replace by a report; choose another --out")


def _finish(
    settings: Settings, reading: Reading, scanner: Scanner, verdicts: Verdicts, folder: Folder, listed: Metrics
) -> Metrics:
    survey = survey_of(verdicts, None if settings.dry_run else folder.path(REMOVED))
    metrics = reading.listing.metrics() | listed | survey.metrics(reading, verdicts)
    metrics |= further_metrics(settings, scanner, verdicts, survey)
    texts = write_outputs(verdicts, scanner, settings, folder, shown_records(survey, verdicts))
    warnings = warnings_of(verdicts, survey, settings)
    folder.write_bytes(REPORT, report := report_html(settings, metrics, verdicts, survey, texts, warnings))
    reading.warn_of_rejects()
    for warning in warnings:
        warn(warning)
    if not settings.dry_run:
        _require_kept(metrics, report, local_path(settings.out).resolve())
    details = {
        "rules": {name: {"preset": each.preset, **each.limits} for name, each in verdicts.rules.items()},
        "against": verdicts.benchmarks.files if verdicts.benchmarks else {},
        "filter": settings.filter
        and {Path(settings.filter).name: sha256_of(local_path(settings.locate(settings.filter_file)))},
        "warnings": warnings,
    }
    if scanner.classifiers:
        details["score"] = scanner.classifier_hashes
    if patterns := settings.redact_pattern:  # a pattern may spell out what it masks
        details["redact_pattern"] = {name: sha256(text.encode()).hexdigest() for name, text in sorted(patterns.items())}
    return folder.finish(metrics, reading, details=details, holds_records=not settings.dry_run)


def _require_kept(metrics: Metrics, report: bytes, out: Path) -> None:
    """Stop if no record is left. The report then goes beside the output, until a run keeps something."""
    beside = out.with_name(f"{out.name}-{REPORT}")
    if beside.is_file() and beside.read_bytes().startswith(report[: report.index(b"</title>")]):
        beside.unlink()
    if not metrics["records"]["kept"]:
        if os.path.lexists(beside):
            raise in_the_way(beside)
        beside.write_bytes(report)
        raise DataError(f"no record is left ({records_line(metrics['records'])}), so nothing was written; see {beside}")


JOB = Job(
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    stage=Job(settings=StageSettings, run=run, summary=summary),
    headline=picked("records.kept", "kept_share"),
    shared_folders=(FOLDER, CLASSIFIERS),
    verify=verify.faults,
    own_files=("removed.parquet",),
    card=card_part,
)
