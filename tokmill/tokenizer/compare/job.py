"""Measure tokenizers on the same text, overall and by source, against a baseline."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tokmill.core.base.errors import SettingsError, warn
from tokmill.core.base.filesystem import local_path
from tokmill.core.base.job import CardPart, Job, Metrics, Plot, metric_key, picked, records_line
from tokmill.core.base.markdown import code, table
from tokmill.core.base.settings import out_setting, path_setting, setting
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.engine.reading import Reading
from tokmill.core.read.template import TextSettings
from tokmill.core.store.arrays import write_csv
from tokmill.core.store.folder import output_folder
from tokmill.core.store.manifest import Manifest
from tokmill.tokenizer.compare import premiums
from tokmill.tokenizer.compare.evaluation import SOURCE, Evaluation
from tokmill.tokenizer.output_file import output_file
from tokmill.tokenizer.report.figures import FEWER, cautions, shown, tables
from tokmill.tokenizer.report.page import REPORT, is_report, report_html
from tokmill.tokenizer.revisions import load_at, split_revision

_MANY_SOURCES = 1000
_NAME_AND_PATH = re.compile(r"([^=/]+)=(.+)", re.DOTALL)

PLOTS = (
    Plot("fertility.csv", "tokens_per_word", "source", "Fertility by source", "bar_horizontal"),
    Plot("lengths.csv", "length", "documents", "Lengths of the documents, in tokens"),
)


@dataclass(frozen=True, kw_only=True)
class Shared(premiums.PremiumSettings, TextSettings):
    source_column: str = setting(
        SOURCE, "the column that names each record's source; without it, or if '', its file or folder does"
    )


@dataclass(frozen=True, kw_only=True)
class Settings(Shared):
    parallel: str | None = setting(None, premiums.PARALLEL_HELP, path=True)
    tokenizer: tuple[str, ...] = path_setting(
        "a tokenizer.json, a folder with one, either as PATH@REV in a commit or an experiment, a Hub id or a tiktoken "
        "name; NAME=TOKENIZER names it. May be repeated"
    )
    baseline: str = setting("gpt2", "the tokenizer to measure against, or the name of one of the others", path=True)
    html: str | None = setting(None, "write a report to this file", recorded=False, param=False)
    out: str | None = out_setting(None, "a folder to write, with the report, the plots' tables and a manifest")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.tokenizer:
            raise SettingsError("tokenizer is empty; name at least one")


@dataclass(frozen=True, kw_only=True)
class StageSettings(Shared):
    tokenizer: str = path_setting("a tokenizer.json, or a folder with one")  # as each dep must be one path
    baseline: str = path_setting("the tokenizer to measure against, such as data/pretrained/gpt2")
    out: str = out_setting()


def summary(metrics: Metrics) -> str:
    return f"{records_line(metrics['records'])}\n{tables(metrics)}"


def run(settings: Settings | StageSettings) -> Metrics:
    html = getattr(settings, "html", None)
    if html and settings.out and Path(html).resolve().is_relative_to(Path(settings.out).resolve()):
        raise SettingsError(f"html lies within out, which gets a {REPORT} anyway; leave html out, or put it elsewhere")
    premiums.check_reference(settings.reference, settings.parallel)
    reading = Reading(settings)
    with contextlib.ExitStack() as outputs:
        page = None if html is None else outputs.enter_context(output_file(html, "--html", is_report))
        folder = None if settings.out is None else outputs.enter_context(output_folder("compare", settings))
        named = [settings.tokenizer] if isinstance(settings, StageSettings) else settings.tokenizer
        tokenizers, baseline = load_named(named, settings.baseline)
        evaluation = Evaluation(tokenizers, workers=settings.workers)
        evaluation.read(reading, settings.text, settings.source_column)
        reading.require_kept("check the file and the column or, for held-out text, raise holdout")
        metrics: Metrics = evaluation.metrics(baseline) | {"records": reading.records()}
        details = {"baseline": baseline, "tokenizers": {name: each.identity for name, each in tokenizers.items()}}
        if (parallel := settings.parallel) is not None:
            details["parallel"] = premiums.add_premiums(metrics, tokenizers, parallel, settings.reference, settings)
        metrics |= reading.listing.metrics() if settings.whole_files else {}
        for caution in cautions(metrics):
            warn(caution)
        if (count := len(metrics["tokenizers"][baseline]["sources"])) > _MANY_SOURCES:
            where = f"column {settings.source_column!r}" if settings.source_column else "files and folders"
            warn(f"the input's {where} gave {count:,} sources, each with its own figures; see --source-column")
        report = b""
        if page or folder:
            report = report_html(metrics, baseline, evaluation.sentences(), evaluation.superwords())
        if page:
            page.write_bytes(report)
        if folder:
            folder.write_bytes(REPORT, report)
            write_csv(folder, "fertility.csv", ("source", "tokens_per_word"), _fertility_bars(metrics))
            write_csv(folder, "lengths.csv", ("length", "documents"), evaluation.histogram(next(iter(tokenizers))))
            folder.finish(metrics, reading, details=details)
    return metrics


@dataclass(frozen=True)
class _Named:
    name: str
    chosen: bool  # by the user
    tokenizer: Tokenizer


def load_named(arguments: Sequence[str], baseline: str) -> tuple[dict[str, Tokenizer], str]:
    """Return the tokenizers, each under a name of its own, and the name of the baseline."""
    entries = [_named(argument) for argument in arguments]
    base = next((entry for entry in entries if entry.chosen and entry.name == _key(baseline)), None)
    if base is None and not Path(baseline).exists() and baseline != "gpt2":
        base = next((entry for entry in entries if entry.name == _key(baseline)), None)
    entries.append(base or _named(baseline))

    claims = Counter(name for name, _ in {(entry.name, entry.tokenizer.fingerprint) for entry in entries})
    tokenizers: dict[str, Tokenizer] = {}
    for entry in entries:
        name = entry.name if entry.chosen or claims[entry.name] == 1 else _with_parent(entry)
        if tokenizers.setdefault(name, entry.tokenizer).fingerprint != entry.tokenizer.fingerprint:
            raise SettingsError(
                f"{tokenizers[name].label} and {entry.tokenizer.label} are both called {entry.name!r}; "
                "tell them apart with --tokenizer NAME=PATH"
            )
    return tokenizers, name


def _named(argument: str) -> _Named:
    paths = local_path(argument), *(split_revision(argument) or ())[:1]
    if not any(path.exists() for path in paths) and (named := _NAME_AND_PATH.fullmatch(argument)):
        return _Named(_key(named[1]), True, _load(named[2]))
    tokenizer = _load(argument)
    return _Named(_key(tokenizer.name), False, tokenizer)


def _load(named: str) -> Tokenizer:
    return load_at(*at_revision) if (at_revision := split_revision(named)) else load_tokenizer(named)


def _with_parent(entry: _Named) -> str:
    """Return a name with its parent folder: data/extensions/polish -> 'extensions/polish'."""
    tokenizer = entry.tokenizer
    at_revision = split_revision(tokenizer.label)
    parent = (at_revision[0] if at_revision else tokenizer.folder or Path(tokenizer.label)).parent.name
    return _key(f"{parent}/{entry.name}") if parent else entry.name


def _key(name: str) -> str:
    return metric_key(name.encode(errors="backslashreplace").decode())  # a folder's name may be no UTF-8


def _fertility_bars(metrics: Metrics) -> list[tuple[str, float]]:
    """Return a bar for each source and tokenizer. DVC's own colours go to the revisions that it compares."""
    return sorted(
        (f"{source}: {name}", figures["tokens_per_word"])
        for name, tokenizer in metrics["tokenizers"].items()
        for source, figures in tokenizer["sources"].items()
        if figures["tokens_per_word"] is not None
    )


def headline(metrics: Metrics) -> Metrics:
    measured = next(iter(metrics["tokenizers"].values()))
    lengths = picked("tokens_per_word", "bytes_per_token")(measured)
    return lengths | {"times_fewer": measured[FEWER]} | premiums.premium_headline(measured)


def card_part(folder: str, manifest: Manifest) -> CardPart:
    figures, documents = manifest["metrics"]["tokenizers"], manifest["metrics"]["text"]["documents"]
    hashes = {name: identity["sha256"] for name, identity in manifest["details"]["tokenizers"].items()}
    sources = next(iter(figures.values()))["sources"]
    rows = [[code(source), *(_card_cell(each["sources"][source]) for each in figures.values())] for source in sources]
    header = ["Source", *(f"{code(name)} ({hashes[name][:8]})" for name in figures)]
    paragraphs = [
        f"Bytes per token (and fertility, in tokens per word) on the {documents:,} documents of {code(folder)}:",
        table(header, [*rows, ["all", *map(_card_cell, figures.values())]], range(1, len(header))),
    ]
    for name, each in figures.items():
        if seen := each.get("seen_documents"):
            paragraphs.append(f"{code(name)} was trained on {seen:,} of them, which flatters it.")
    return CardPart(sections={"Tokenizer": paragraphs}, measured=list(hashes.values()))


def _card_cell(figures: Metrics) -> str:
    return f"{shown(figures['bytes_per_token'], '.3f')} ({shown(figures['tokens_per_word'], '.3f')})"


JOB = Job(
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    stage=Job(settings=StageSettings, run=run, summary=summary),
    plots=PLOTS,
    headline=headline,
    card=card_part,
    is_measurement=True,
    shared_folders=(premiums.FOLDER,),
)
