"""Say whether a dataset is ready for TRL's SFT, DPO, GRPO and KTO trainers, and how to make it so."""

import dataclasses
import os

from tokmill.core.base.job import Job, Metrics, Stage, records_line
from tokmill.posttraining.inspect.hub import examine_sample
from tokmill.posttraining.inspect.report import figures, report_of, report_text, verdict_word
from tokmill.posttraining.inspect.settings import Settings, StageSettings


def run(settings: Settings) -> Metrics:
    """Return the report on a Hub dataset or a local one. Only a local one imports Arrow and NumPy."""
    measure = None
    if settings.tokenizer is not None:
        from tokmill.posttraining.inspect.lengths import measurer

        measure = measurer(settings.tokenizer)
    if settings.is_on_hub:
        return report_of(settings, examine_sample(settings, measure))

    from tokmill.posttraining.inspect.local import examine_whole, open_split

    return report_of(settings, examine_whole(settings, open_split(settings), measure))


def run_stage(settings: StageSettings) -> Metrics:
    from tokmill.core.store.folder import output_folder
    from tokmill.posttraining.inspect.local import examine_whole, open_split

    if os.path.isabs(settings.dataset):  # the report names it, and no output holds an absolute path
        settings = dataclasses.replace(settings, dataset=os.path.relpath(settings.dataset))
    reading = open_split(settings, settings.out)
    with output_folder("inspect", settings) as folder:
        report = report_of(settings, examine_whole(settings, reading))
        folder.write_json("report.json", report)
        folder.write_bytes("report.txt", f"{report_text(report)}\n".encode(errors="backslashreplace"))
        return folder.finish(figures(report), reading)


def stage_summary(metrics: Metrics) -> str:
    verdicts = (f"{method}: {verdict_word(each)}" for method, each in metrics["compatibility"].items())
    return f"{records_line(metrics['records'])}\n{'; '.join(verdicts)}"


def headline(metrics: Metrics) -> Metrics:
    return {"ready_for": sum(verdict["ready"] for verdict in metrics["compatibility"].values())}


JOB = Job(
    about=__doc__,
    settings=Settings,
    run=run,
    summary=report_text,
    stage=Stage(StageSettings, run_stage, stage_summary),
    headline=headline,
)
