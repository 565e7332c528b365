"""Train a byte-level BPE tokenizer, with the vocabulary and merges that `tokenizers` would learn."""

from dataclasses import dataclass

from tokmill.base.metrics import Metrics
from tokmill.base.settings import out_setting
from tokmill.steps.learn import SizeSettings, tokenizer_summary
from tokmill.steps.train import VariantSettings, train
from tokmill.store.folder import output_folder


@dataclass(frozen=True, kw_only=True)
class Settings(SizeSettings, VariantSettings):
    out: str = out_setting()


def run(settings: Settings) -> Metrics:
    with output_folder("train", settings) as folder:
        learned, reading, details = train(settings, (settings.vocab_size,), settings.extend, settings.parallel)
        return folder.finish(learned.write(folder, settings.vocab_size), reading, details=details)


summary = tokenizer_summary
