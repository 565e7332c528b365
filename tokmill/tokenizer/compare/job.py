"""Measure tokenizers on the same text, overall and by source, against a baseline."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from tokmill.core.base.errors import SettingsError, warn
from tokmill.core.base.job import Job, Plot, Stage
from tokmill.core.base.metrics import Metrics, picked, records_line
from tokmill.core.engine.reading import Reading
from tokmill.core.store.arrays import write_csv
from tokmill.core.store.folder import output_folder
from tokmill.tokenizer.compare.data_card import card_part
from tokmill.tokenizer.compare.evaluation import Evaluation
from tokmill.tokenizer.compare.naming import load_named
from tokmill.tokenizer.compare.settings import Settings, StageSettings
from tokmill.tokenizer.output_file import output_file
from tokmill.tokenizer.report.cautions import cautions
from tokmill.tokenizer.report.figures import FEWER
from tokmill.tokenizer.report.page import REPORT, is_report, report_html
from tokmill.tokenizer.report.terminal import tables

_MANY_SOURCES = 1000

PLOTS = (
    Plot("fertility.csv", "tokens_per_word", "source", "Fertility by source", "bar_horizontal"),
    Plot("lengths.csv", "length", "documents", "Lengths of the documents, in tokens"),
)


def run(settings: Settings) -> Metrics:
    return _compare(settings, settings.tokenizer, settings.html)


def run_stage(settings: StageSettings) -> Metrics:
    return _compare(settings, [settings.tokenizer], None)


def summary(metrics: Metrics) -> str:
    return f"{records_line(metrics['records'])}\n{tables(metrics)}"


def _compare(settings: Settings | StageSettings, arguments: Sequence[str], html: str | None) -> Metrics:
    if html and settings.out and Path(html).resolve().is_relative_to(Path(settings.out).resolve()):
        raise SettingsError(f"html lies within out, which gets a {REPORT} anyway; leave html out, or put it elsewhere")
    reading = Reading(settings)
    with contextlib.ExitStack() as outputs:
        page = None if html is None else outputs.enter_context(output_file(html, "--html", is_report))
        folder = None if settings.out is None else outputs.enter_context(output_folder("compare", settings))
        tokenizers, baseline = load_named(arguments, settings.baseline)
        evaluation = Evaluation(tokenizers, workers=settings.workers)
        evaluation.read(reading, settings.text, settings.source_column)
        reading.require_kept()
        metrics: Metrics = evaluation.metrics(baseline) | {"records": reading.records()}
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
            write_csv(folder, "fertility.csv", ("source", "tokens_per_word"), _fertility(metrics))
            write_csv(folder, "lengths.csv", ("length", "documents"), evaluation.histogram(next(iter(tokenizers))))
            identities = {name: tokenizer.identity for name, tokenizer in tokenizers.items()}
            folder.finish(metrics, reading, details={"baseline": baseline, "tokenizers": identities})
    return metrics


def _fertility(metrics: Metrics) -> list[tuple[str, float]]:
    """A bar for each source and tokenizer. DVC's own colours go to the revisions that it compares."""
    return sorted(
        (f"{source}: {name}", figures["tokens_per_word"])
        for name, tokenizer in metrics["tokenizers"].items()
        for source, figures in tokenizer["sources"].items()
        if figures["tokens_per_word"] is not None
    )


def headline(metrics: Metrics) -> Metrics:
    measured = next(iter(metrics["tokenizers"].values()))
    return picked("tokens_per_word", "bytes_per_token")(measured) | {"times_fewer": measured[FEWER]}


JOB = Job(
    name="compare",
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    section="comparisons",
    stage=Stage(StageSettings, run_stage, summary),
    plots=PLOTS,
    headline=headline,
    card=card_part,
    is_measurement=True,
)
