"""Learn from stored counts so that parallel text takes as many tokens in each source, as `train --parallel` does."""

from dataclasses import dataclass
from typing import Literal

from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics, picked
from tokmill.core.base.settings import out_setting, path_setting, setting
from tokmill.core.store.folder import output_folder
from tokmill.tokenizer.count.corpus import read_corpus
from tokmill.tokenizer.learn_settings import LearnSettings, SizeSettings
from tokmill.tokenizer.learning import learn, start_of, tokenizer_summary
from tokmill.tokenizer.training import PARALLEL_HELP, count_parallel


@dataclass(frozen=True, kw_only=True)
class Settings(SizeSettings, LearnSettings):
    corpus: str = path_setting("a folder that `count` wrote", positional=True)
    parallel: str = path_setting(PARALLEL_HELP)
    objective: Literal["parity"] = setting("parity", "each merge serves the source that is compressed worst so far")
    out: str = out_setting()

    def __post_init__(self) -> None:
        self.check_for_stage()


def run(settings: Settings) -> Metrics:
    with output_folder("learn", settings) as folder:
        corpus, inputs = read_corpus(settings.corpus, with_sample=False)
        start, counted = start_of(corpus, settings), corpus.settings
        parallel, details = count_parallel(
            settings.parallel, start, counted["encoding"], counted["whole_files"], folder.scratch
        )
        learned = learn(start, corpus, settings, settings.vocab_size, parallel)
        return folder.finish(learned.write(folder, settings.vocab_size), inputs=inputs, details=details)


JOB = Job(
    name="parity",
    about=__doc__,
    settings=Settings,
    run=run,
    summary=tokenizer_summary,
    section="parity",
    headline=picked("vocab_size"),
)
