"""Train a byte-level BPE tokenizer, with the vocabulary and merges that `tokenizers` would learn."""

from dataclasses import dataclass

from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics
from tokmill.core.base.settings import out_setting
from tokmill.core.store.folder import output_folder
from tokmill.tokenizer.count.verify import is_past_the_cap
from tokmill.tokenizer.learn_settings import SizeSettings
from tokmill.tokenizer.learning import tokenizer_summary
from tokmill.tokenizer.training import VariantSettings, train


@dataclass(frozen=True, kw_only=True)
class Settings(SizeSettings, VariantSettings):
    out: str = out_setting()


def run(settings: Settings) -> Metrics:
    with output_folder("train", settings) as folder:
        sizes = (settings.vocab_size,)
        learned, reading, details = train(settings, folder.scratch, sizes, settings.extend, settings.parallel)
        return folder.finish(learned.write(folder, settings.vocab_size), reading, details=details)


JOB = Job(
    name="train", about=__doc__, settings=Settings, run=run, summary=tokenizer_summary, skips_input=is_past_the_cap
)
