"""Learn a tokenizer from the counts that `count` stored, without reading the corpus again."""

from dataclasses import dataclass

from tokmill.core.base.job import Job, Stage
from tokmill.core.base.metrics import Metrics, picked
from tokmill.core.base.settings import out_setting, path_setting
from tokmill.core.store.folder import output_folder
from tokmill.tokenizer.count.corpus import read_corpus
from tokmill.tokenizer.learn_settings import LearnSettings, SizeSettings
from tokmill.tokenizer.learning import learn, start_of, tokenizer_summary


@dataclass(frozen=True, kw_only=True)
class Settings(SizeSettings, LearnSettings):
    corpus: str = path_setting("a folder that `count` wrote", positional=True)
    out: str = out_setting()


@dataclass(frozen=True, kw_only=True)
class StageSettings(Settings):
    def __post_init__(self) -> None:
        self.check_for_stage()


def run(settings: Settings) -> Metrics:
    with output_folder("learn", settings) as folder:
        corpus, inputs = read_corpus(settings.corpus, with_sample=settings.superwords > 0)
        learned = learn(start_of(corpus, settings), corpus, settings, settings.vocab_size)
        return folder.finish(learned.write(folder, settings.vocab_size), inputs=inputs)


JOB = Job(
    name="learn",
    about=__doc__,
    settings=Settings,
    run=run,
    summary=tokenizer_summary,
    section="tokenizers",
    stage=Stage(StageSettings, run, tokenizer_summary),
    headline=picked("vocab_size"),
)
