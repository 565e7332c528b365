"""Count a corpus's words and hold text out: the first half of `train`, from which `learn` can start many times."""

from dataclasses import dataclass

from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics, picked
from tokmill.core.base.settings import out_setting
from tokmill.core.store.folder import output_folder
from tokmill.tokenizer.count.cap import is_past_the_cap
from tokmill.tokenizer.count.corpus import corpus_summary, write_corpus
from tokmill.tokenizer.count.counting import count_corpus
from tokmill.tokenizer.count.settings import CountSettings


@dataclass(frozen=True, kw_only=True)
class Settings(CountSettings):
    out: str = out_setting()


def run(settings: Settings) -> Metrics:
    with output_folder("count", settings) as folder:
        corpus, reading = count_corpus(settings, settings.splitter, folder.scratch, with_sample=True)
        return folder.finish(corpus.metrics, reading, details=write_corpus(folder, corpus))


JOB = Job(
    name="count",
    about=__doc__,
    settings=Settings,
    run=run,
    summary=corpus_summary,
    section="corpora",
    headline=picked("records.kept"),
    own_files=("seen.npy",),
    skips_input=is_past_the_cap,
)
