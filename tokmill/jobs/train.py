"""Train a byte-level BPE tokenizer, with the vocabulary and merges that `tokenizers` would learn."""

from dataclasses import dataclass

from tokmill.base.metrics import Metrics
from tokmill.base.settings import out_setting
from tokmill.steps.count import count_corpus
from tokmill.steps.count_settings import CountSettings
from tokmill.steps.learn import LearnSettings, learn_tokenizer, tokenizer_summary
from tokmill.store.folder import output_folder


@dataclass(frozen=True, kw_only=True)
class Settings(CountSettings, LearnSettings):
    out: str = out_setting()


def run(settings: Settings) -> Metrics:
    settings.check_against(settings.special)
    with output_folder("train", settings) as folder:
        corpus, reading = count_corpus(settings)
        return folder.finish(learn_tokenizer(folder, corpus, settings), reading)


summary = tokenizer_summary
