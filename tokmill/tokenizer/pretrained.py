"""Save a Hub or tiktoken tokenizer as a folder, which other jobs can depend on."""

from dataclasses import dataclass

from tokmill.core.base.job import Job, Metrics
from tokmill.core.base.settings import REQUIRED, out_setting, setting
from tokmill.core.encode.sources import load_published
from tokmill.core.store.folder import output_folder


@dataclass(frozen=True, kw_only=True)
class Settings:
    source: str = setting(
        REQUIRED, "a Hub id (owner/name[@revision]), gpt2, cl100k_base or o200k_base", positional=True
    )
    out: str = out_setting()


def run(settings: Settings) -> Metrics:
    with output_folder("pretrained", settings) as folder:
        tokenizer = load_published(settings.source)
        folder.write_files(tokenizer.files)
        details = {"commit": tokenizer.commit} if tokenizer.commit else None
        return folder.finish({"vocab_size": tokenizer.vocab_size}, tokenizer=tokenizer.identity, details=details)


def summary(metrics: Metrics) -> str:
    return f"{metrics['vocab_size']:,} tokens"


JOB = Job(about=__doc__, settings=Settings, run=run, summary=summary)
