"""Train at several vocabulary sizes, and measure each on the held-out text.

A smaller BPE is a prefix of a larger one, so the corpus is counted once and the merges are learned once.
Only superwords are learned again for each size. Given a folder that `count` wrote, it learns from those counts.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokmill.core.base.errors import DataError, SettingsError, warn
from tokmill.core.base.filesystem import local_path
from tokmill.core.base.job import Job, Metrics, Plot, input_lines, picked
from tokmill.core.base.settings import REQUIRED, describe, out_setting, path_setting, setting
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.read.settings import ReadOptions
from tokmill.core.store.arrays import write_csv
from tokmill.core.store.folder import Folder, output_folder
from tokmill.core.store.manifest import MANIFEST, is_ours, read_manifest
from tokmill.tokenizer.compare import premiums
from tokmill.tokenizer.compare.evaluation import Evaluation
from tokmill.tokenizer.count.corpus import write_seen
from tokmill.tokenizer.count.totals import is_past_the_cap
from tokmill.tokenizer.learn import Learned, LearnSettings, from_counts
from tokmill.tokenizer.report.figures import extension_table, size_table
from tokmill.tokenizer.report.page import REPORT, report_html
from tokmill.tokenizer.train import VariantSettings, heldout_file, train

_BASE = "base"
_SIZES_HELP = "the sizes to try, such as 4096,8192,16384"
_TEST_HELP = "other parallel text, on which to measure the premiums that parity has balanced on parallel"
_CURVE = "curve.csv"
_OF_LEARNING = ("added", "pruned", "rare_tokens", "unreachable_tokens")
_COLUMNS = ("vocab_size", "tokens_per_word", "bytes_per_token", "tokens")

PLOTS = (Plot(_CURVE, "vocab_size", "tokens_per_word", "Held-out fertility by vocabulary size"),)


@dataclass(frozen=True, kw_only=True)
class Settings(premiums.PremiumSettings, VariantSettings):
    vocab_sizes: tuple[int, ...] = setting((), _SIZES_HELP, least=1, most=2**24)
    add: tuple[int, ...] = setting(
        (), "with extend: the numbers of tokens to add, in the place of vocab_sizes", least=0, most=2**24
    )
    parallel: str | None = setting(None, f"for objective parity, and {premiums.PARALLEL_HELP}", path=True)
    parallel_test: str | None = setting(None, _TEST_HELP, path=True)
    out: str = out_setting()

    def __post_init__(self) -> None:
        super().__post_init__()
        premiums.check_reference(self.reference, self.parallel_test or self.parallel)
        if self.add and (self.vocab_sizes or self.extend is None):
            raise SettingsError("add goes with extend, and takes the place of vocab_sizes; set one of the two")
        _check_sizes(self.add or self.vocab_sizes)

    def sizes_from(self, base: int) -> tuple[int, ...]:
        """Return the sizes in order, given the number of ids that they keep of an extended tokenizer."""
        return tuple(sorted({*self.vocab_sizes, *(base + count for count in self.add)}))


@dataclass(frozen=True, kw_only=True)
class _Sizes:
    vocab_sizes: tuple[int, ...] = setting(REQUIRED, _SIZES_HELP, least=1, most=2**24)


@dataclass(frozen=True, kw_only=True)
class _FromCounts(premiums.PremiumSettings, _Sizes, LearnSettings):  # in this order, manifests keep theirs
    corpus: str = path_setting("a folder that `count` wrote")
    parallel_test: str | None = setting(None, _TEST_HELP, recorded=False)
    out: str = out_setting()

    def __post_init__(self) -> None:
        _check_sizes(self.vocab_sizes)
        premiums.check_reference(self.reference, self.parallel_test or self.parallel)

    def check_for_stage(self) -> None:
        LearnSettings.check_for_stage(self)
        super().check_for_stage()


def _check_sizes(sizes: tuple[int, ...]) -> None:
    if not sizes:
        raise SettingsError("vocab_sizes is empty; list the sizes to try, such as 4096,8192")


def run(settings: Settings) -> Metrics:
    counts = local_path(settings.input)
    with heldout_file(settings, settings.out) as heldout:
        if is_ours(counts / MANIFEST) and (manifest := read_manifest(counts))["job"] == "count":
            return run_stage(_for_counts(settings, manifest["settings"]), heldout)
        with output_folder("sweep", settings) as folder:
            learned, reading = train(settings, folder, settings.sizes_from)
            base = load_tokenizer(settings.extend) if settings.extend else None
            return folder.finish(_write(folder, learned, settings, heldout, base), reading)


def run_stage(settings: _FromCounts, heldout: Path | None = None) -> Metrics:
    with output_folder("sweep", settings) as folder:
        learned, inputs = from_counts(settings, sorted(set(settings.vocab_sizes)), folder)
        return folder.finish(_write(folder, learned, settings, heldout), inputs=inputs)


def summary(metrics: Metrics) -> str:
    table = extension_table(metrics, _BASE) if _BASE in metrics["tokenizers"] else size_table(metrics)
    return f"{input_lines(metrics)}\n{table}"


def _for_counts(settings: Settings, counted: dict[str, Any]) -> _FromCounts:
    """Return the settings of learning. Refuse any other that asks for more than the stored counts are."""
    learning = {name: getattr(settings, name) for name in describe(_FromCounts) if name != "corpus"}
    for name, field in describe(Settings).items():
        value = getattr(settings, name)
        is_met = value == field.default or json.loads(json.dumps(value)) == counted.get(name, field.default)
        if not is_met and name not in (*learning, "input", "workers", "save_heldout"):
            raise SettingsError(
                f"{settings.input}: is counted already, so {name} cannot apply; leave it out, or sweep the text itself"
            )
    return _FromCounts(corpus=os.fspath(local_path(settings.input)), **learning)


def _write(
    folder: Folder,
    learned: Learned,
    settings: Settings | _FromCounts,
    heldout: Path | None,
    base: Tokenizer | None = None,
) -> Metrics:
    corpus = learned.corpus
    named, options = (settings.input, settings) if isinstance(settings, Settings) else (settings.corpus, ReadOptions())
    if not any(source["heldout_documents"] for source in corpus.metrics["sources"].values()):
        raise DataError(f"{named}: no document is held out, so no size can be measured; raise holdout")
    write_seen(folder, corpus)
    if heldout:
        heldout.write_bytes(corpus.heldout_parquet)
    tokenizers, learning = {_BASE: base} if base else {}, {}
    for size in learned.sizes:
        name = str(size)
        files, learning[name] = learned.files(size)
        folder.write_files(files, f"{name}/")
        tokenizers[name] = Tokenizer(name, files, f"the tokenizer of {size:,}")

    evaluation, baseline = Evaluation(tokenizers, detailed=False, workers=options.workers), next(iter(tokenizers))
    evaluation.read_heldout(corpus.heldout_parquet)
    metrics = evaluation.metrics(baseline)
    if parallel := settings.parallel_test or settings.parallel:
        folder.details["premiums_on"] = premiums.add_premiums(
            metrics, tokenizers, parallel, settings.reference, options
        )
        if settings.objective == "parity" and parallel == settings.parallel:
            warn(
                "the premiums are of the text that parity balanced, which flatters them; name another as parallel_test"
            )
    for name, figures in learning.items():
        metrics["tokenizers"][name] |= {key: figures[key] for key in _OF_LEARNING if key in figures}
        if base and (each := _parameters_a_token(base)):
            metrics["tokenizers"][name]["parameters_added"] = each * (figures["added"] - figures["pruned"])
    folder.write_bytes(REPORT, report_html(metrics, baseline, [], evaluation.superwords()))  # it quotes no document
    rows = [[figures[column] for column in _COLUMNS] for figures in metrics["tokenizers"].values()]
    write_csv(folder, _CURVE, _COLUMNS, rows)
    return metrics | corpus.metrics


def _parameters_a_token(base: Tokenizer) -> int | None:
    """Return the weights that each id costs a model, if its config.json lies beside the tokenizer."""
    whole = base.model_config
    config = whole | (whole.get("text_config") or {})
    width = config.get("hidden_size") or config.get("n_embd") or config.get("d_model")
    return width * (1 if config.get("tie_word_embeddings", True) else 2) if isinstance(width, int) else None


def headline(metrics: Metrics) -> Metrics:
    *_, largest = metrics["tokenizers"].values()
    return picked("vocab_size", "tokens_per_word")(largest) | premiums.premium_headline(largest)


JOB = Job(
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    stage=Job(settings=_FromCounts, run=run_stage, summary=summary),
    plots=PLOTS,
    headline=headline,
    shared_folders=(premiums.FOLDER,),
    skips_input=is_past_the_cap,
)
