"""Extend a byte-level BPE with merges learned from a corpus, as `train --extend` does.

It starts from the text, not from stored counts, as the extended tokenizer decides how words are split.
"""

from dataclasses import dataclass

from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics, picked
from tokmill.core.base.settings import out_setting, path_setting
from tokmill.core.store.folder import output_folder
from tokmill.tokenizer.learn_settings import SizeSettings
from tokmill.tokenizer.learning import tokenizer_summary
from tokmill.tokenizer.training import EXTEND_HELP, TrainSettings, check_extendable, train


@dataclass(frozen=True, kw_only=True)
class Settings(SizeSettings, TrainSettings):
    extend: str = path_setting(EXTEND_HELP)
    out: str = out_setting()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_extendable(self)
        self.check_for_stage()


def run(settings: Settings) -> Metrics:
    with output_folder("train", settings) as folder:
        learned, reading, details = train(settings, folder.scratch, (settings.vocab_size,), settings.extend)
        return folder.finish(learned.write(folder, settings.vocab_size), reading, details=details)


JOB = Job(
    name="extend",
    about=__doc__,
    settings=Settings,
    run=run,
    summary=tokenizer_summary,
    section="extensions",
    headline=picked("vocab_size"),
)
