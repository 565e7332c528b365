"""Tokenize prompts and responses, or conversations, for supervised training."""

import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from tokmill.core.base.errors import DataError, warn
from tokmill.core.base.job import Job, Plot, Stage
from tokmill.core.base.kernel import Array
from tokmill.core.base.metrics import Metrics, picked, records_line
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.encode.tokenizer import CHAT_TEMPLATE, Tokenizer
from tokmill.core.encode.tokenizer_copy import write_tokenizer_copy
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Rows
from tokmill.core.read.files import SPLITS, by_split
from tokmill.core.store.arrays import id_dtype, write_csv
from tokmill.core.store.folder import output_folder
from tokmill.posttraining.sft.layout import AS_COMPLETION, NAMES, Layout, Mapped, find_layout
from tokmill.posttraining.sft.pairs import PairEncoder
from tokmill.posttraining.sft.rules import faults
from tokmill.posttraining.sft.scan import scan
from tokmill.posttraining.sft.settings import Settings, StageSettings
from tokmill.posttraining.sft.split import Split

if TYPE_CHECKING:
    from tokmill.posttraining.sft.conversations import ConversationEncoder

PLOTS = (Plot("lengths.csv", "tokens", "examples", "Lengths of the training examples"),)

_BINS = 32
_WARNINGS = {
    "copies_in_train": "are also in train, so a loss on them says little",
    "no_end_token": "train no special token in their last reply, so a model may not learn to stop; check the template",
    "reasoning_dropped": "have reasoning in their last reply that the chat template leaves out, so it is not trained",
    "tools_dropped": "have tool schemas that the chat template leaves out; chatml renders them",
}


def run(settings: Settings) -> Metrics:
    if settings.template_file is not None:  # the manifest then holds its text, not its path
        from tokmill.posttraining.sft.templates import read_template

        settings = dataclasses.replace(settings, chat_template=read_template(settings.template_file))
    reading = Reading(settings, unit_records=settings.chunk)
    files = by_split(reading.files)
    if "train" not in files:
        raise DataError(f"{settings.input}: has {' and '.join(files)} but no train split; add one, or name one file")
    tokenizer = load_tokenizer(settings.tokenizer)
    layout = find_layout(settings, files["train"])
    encoder, pad_id = _encoder(settings, tokenizer, layout), tokenizer.pad_id or 0
    masks = settings.pack or settings.format == "parquet" or not isinstance(encoder, PairEncoder)
    work = functools.partial(scan, encoder, settings, masks)
    with output_folder("sft", settings) as folder:
        splits = {name: Split(folder, name, settings, id_dtype(tokenizer.highest_id), masks) for name in files}
        figures, audits, written = {}, {}, {}
        with ThreadPoolExecutor(len(splits)) as writers:  # one split is written while the next is read
            for name, split in splits.items():
                for done in reading.map(work, Rows(layout.needed, NAMES), files[name], label=name):
                    split.add(done.value, done.first)
                if name == "train":
                    _require_examples(split, reading, settings)
                written[name] = writers.submit(split.write, pad_id)
        for name, split in splits.items():
            figures[name], audits[name] = written[name].result()
            if name != "train":
                copies = np.isin(split.column("hashes"), splits["train"].column("hashes"))
                audits[name]["copies_in_train"] = int(copies.sum())
        reading.require_kept()
        _warn_of(audits)

        about = {"vocab_size": tokenizer.vocab_size, "context": settings.context}
        folder.write_json("tokenization.json", about | {"special_tokens": tokenizer.special_tokens} | figures)
        histogram = _histogram(splits["train"].column("lengths"), settings.context + 1)
        write_csv(folder, "lengths.csv", ("tokens", "examples"), histogram)
        write_tokenizer_copy(folder, tokenizer)
        if not isinstance(encoder, PairEncoder):
            folder.write_bytes(CHAT_TEMPLATE, encoder.sources[0].encode())
        counted = {name: each | {"rejected": len(each["rejected"])} | audits[name] for name, each in figures.items()}
        end_id = encoder.end_id if isinstance(encoder, PairEncoder) else None
        details = {"splits": list(splits), "pad_id": pad_id, "end_id": end_id}
        metrics = about | {"records": reading.records()} | counted
        return folder.finish(metrics, reading, tokenizer=tokenizer.identity, details=details)


def summary(metrics: Metrics) -> str:
    lines = [
        f"  {name}: {each['examples']:,} examples, {each['tokens']:,} tokens"
        + (f" ({each['trained_share']:.0%} trained)" if each["tokens"] else "")
        + (f" in {each['rows']:,} rows, {each['fill']:.1%} full" if each.get("rows") else "")
        + f", {each['rejected']:,} too long"
        + (f"; {each['special_text']:,} with special-token text" if each["special_text"] else "")
        for name in SPLITS
        if (each := metrics.get(name))
    ]
    return "\n".join([records_line(metrics["records"]), *lines])


def _encoder(settings: Settings, tokenizer: Tokenizer, layout: Layout) -> "PairEncoder | ConversationEncoder":
    is_mapped, has_own = isinstance(layout, Mapped), CHAT_TEMPLATE in tokenizer.files
    has_own = has_own or bool(tokenizer.config.get("chat_template"))
    if not layout.is_text and (settings.chat_template or layout.holds_turns or (is_mapped and has_own)):
        from tokmill.posttraining.sft.conversations import ConversationEncoder  # only they need Jinja
        from tokmill.posttraining.sft.templates import template_sources

        return ConversationEncoder(settings, tokenizer, layout, template_sources(settings, tokenizer))
    if layout.is_text:
        warn(f"there are no prompts or turns, so all of {layout.needed[0]!r} is trained on, with no chat template")
    elif is_mapped:
        warn("with no chat template, each reply follows its prompt with nothing between; see --chat-template chatml")
    elif has_own and not any(token in layout.first_prompt for token in tokenizer.special_tokens):
        warn(f"the prompts have no role markers, and the tokenizer's chat template is not applied; {AS_COMPLETION}")
    return PairEncoder(settings, tokenizer, layout, tokenizer.end_id(settings.end_token))


def _require_examples(train: Split, reading: Reading, settings: Settings) -> None:
    if len(train.column("lengths")):
        return
    if found := [record["tokens"] for record in train.rejected]:
        raise DataError(
            f"{settings.input}: no train record fits a context of {settings.context}; "
            f"they have {min(found)} to {max(found)} tokens, so raise context"
        )
    first = reading.rejects[0] if reading.rejects else None
    advice = "each needs a prompt and a response, or a reply by the assistant"
    reading.require_kept(f"{first['file']}:{first['line']}: {first['reason']}" if first else advice)


def _warn_of(audits: dict[str, Metrics]) -> None:
    for name, audit in audits.items():
        for key, meaning in _WARNINGS.items():
            if audit.get(key):
                warn(f"{audit[key]:,} {name} record(s) {meaning}")


def _histogram(lengths: Array, longest: int) -> list[tuple[int, int]]:
    """Each bin's lowest length and its count. The bins follow from the context, so that experiments line up."""
    width = max(1, longest // _BINS)
    return [(place * width, count) for place, count in enumerate(np.bincount(lengths // width).tolist())]


JOB = Job(
    name="sft",
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    section="sft",
    stage=Stage(StageSettings, run, summary),
    plots=PLOTS,
    rules=faults,
    headline=picked("train.examples", "train.tokens", "train.trained_share", "train.rejected"),
)
