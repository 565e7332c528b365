"""Count a corpus's words and hold text out: the first half of `train`, from which `learn` can start many times."""

from dataclasses import dataclass

from tokmill.base.metrics import Metrics
from tokmill.base.settings import out_setting
from tokmill.steps.corpus import corpus_summary, write_corpus
from tokmill.steps.count import count_corpus
from tokmill.steps.count_settings import CountSettings
from tokmill.store.folder import output_folder


@dataclass(frozen=True, kw_only=True)
class Settings(CountSettings):
    out: str = out_setting()


def run(settings: Settings) -> Metrics:
    with output_folder("count", settings) as folder:
        corpus, reading = count_corpus(settings, settings.splitter)
        return folder.finish(corpus.metrics, reading, details=write_corpus(folder, corpus))


summary = corpus_summary
