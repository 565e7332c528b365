"""Tokenize prompts and responses, or conversations, for supervised training."""

import dataclasses
import functools
import operator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np

from tokmill.core.base.errors import DataError, printable, warn
from tokmill.core.base.job import Job, Metrics, Plot, added_tokens_line, input_lines, picked, records_line, source_keys
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged
from tokmill.core.encode.sources import load_tokenizer, write_tokenizer_copy
from tokmill.core.encode.spelling import byte_counts
from tokmill.core.encode.tokenizer import CHAT_TEMPLATE, Tokenizer
from tokmill.core.engine import origins
from tokmill.core.engine.ordered import worker_count
from tokmill.core.engine.parts import scan
from tokmill.core.engine.reading import Reading
from tokmill.core.read.files import SPLITS
from tokmill.core.store.arrays import id_dtype, write_csv
from tokmill.core.store.folder import output_folder
from tokmill.core.text.chat_template import TEMPLATES, read_template
from tokmill.corpus.records.keys import groups_by_file
from tokmill.corpus.selection.copies import Seen, seen_by
from tokmill.corpus.selection.fates import Selection
from tokmill.corpus.selection.mixture import SHARES_PLOT, mixture_card_part, share_headline, share_lines, write_shares
from tokmill.posttraining.chat.findings import FINDINGS
from tokmill.posttraining.sft.chosen import Chosen, Scanned, choose
from tokmill.posttraining.sft.layout import layout_of
from tokmill.posttraining.sft.loader import Supervised
from tokmill.posttraining.sft.notes import is_note
from tokmill.posttraining.sft.page import MASKS, masks_page
from tokmill.posttraining.sft.scan import Scanner
from tokmill.posttraining.sft.serving import endings, has_replies, served_files
from tokmill.posttraining.sft.settings import Settings
from tokmill.posttraining.sft.split import Split
from tokmill.posttraining.sft.verify import faults

_BINS = 32
_NOTABLE_PADDING = 2**15  # cells
PLOTS = (Plot("lengths.csv", "tokens", "examples", "Lengths of the training examples"), SHARES_PLOT)


def figures_of(
    splits: dict[str, Split], scanned: Scanned, selection: Selection, settings: Settings, seen: Seen | None
) -> tuple[Metrics, Metrics]:
    """Return the figures of `tokenization.json`, and those of the metrics.

    A record with nothing to train counts in the split that it was read from.
    """
    figures, counted, too_long = {}, {}, scanned.rejected(settings)
    for name, split in splits.items():
        rejected, untrained = too_long[name], scanned.nothing_to_train[name]
        own, audit = split.figures()
        figures[name] = own | {"rejected": rejected}
        counted[name] = own | {"rejected": len(rejected), "nothing_to_train": untrained} | audit
        if name != "train":
            counted[name] |= selection.overlaps(name, seen)
    return figures, counted


def warn_of(counted: Metrics, train: Split, settings: Settings) -> None:
    for name, each in counted.items():
        for key, meaning in FINDINGS.items():
            if meaning and each.get(key):
                warn(f"{each[key]:,} {name} record(s) {meaning}")
    cells = train.rows * train.width
    if settings.format == "npy" and not settings.pack and cells - train.tokens > max(train.tokens, _NOTABLE_PADDING):
        warn(
            f"train's arrays are {1 - train.tokens / cells:.0%} padding, as each row is as wide as the longest "
            f"({train.width:,} tokens); --pack or --format parquet would make them far smaller"
        )


def histogram(lengths: Array, longest: int) -> list[tuple[int, int]]:
    """Return each bin's lowest length and its count. The context sets the bins, so that experiments line up."""
    width = max(1, longest // _BINS)
    return [(place * width, count) for place, count in enumerate(np.bincount(lengths // width).tolist())]


def summary(metrics: Metrics) -> str:
    lines = [input_lines(metrics)]
    lines += [
        f"  {name}: {each['examples']:,} examples, {each['tokens']:,} tokens"
        + (f" ({each['trained_share']:.0%} trained)" if each["tokens"] else "")
        + (f" in {each['rows']:,} rows, {each['fill']:.1%} full" if each.get("rows") else "")
        + f", {each['rejected']:,} too long"
        + (f", {each['turns_dropped']:,} cut to fit" if each["turns_dropped"] else "")
        + (f", {each['turns_apart']:,} of one turn to keep its reasoning" if each["turns_apart"] else "")
        + (f"; {each['special_text']:,} with special-token text" if each["special_text"] else "")
        for name in SPLITS
        if (each := metrics.get(name))
    ]
    trained = {name: each | {"tokens": each["response_tokens"]} for name, each in metrics["sources"].items()}
    if shares := share_lines(trained, metrics.get("limited_by", ())):
        lines += ["  train's trained tokens, by source:", *shares]
    lines.append(added_tokens_line(metrics))
    if metrics["unused_columns"]:
        lines.append(f"  columns that were not used: {printable(', '.join(metrics['unused_columns']))}")
    return "\n".join(lines)


def headline(metrics: Metrics) -> Metrics:
    figures = picked("train.examples", "train.tokens", "train.trained_share", "train.rejected")(metrics)
    return figures | share_headline(metrics["sources"])


def run(settings: Settings) -> Metrics:
    if settings.template_file is not None:  # the manifest then holds its text, not its path
        settings = dataclasses.replace(settings, chat_template=read_template(settings.template_file))
    chose_context, settings = settings.context is not None, dataclasses.replace(settings, context=settings.width - 1)
    reading = Reading(settings, unit_records=settings.chunk, traced=True)
    files = reading.listing.with_train()
    names = source_keys(file.source for file in files["train"])
    if not settings.source_column:
        settings.groups(names.values())  # so that a misspelt source is refused before any work
    tokenizer = load_tokenizer(settings.tokenizer)
    layout = layout_of(settings, bool(tokenizer.chat_templates), tokenizer.special_tokens)
    templates: tuple[str, ...] = ()
    if layout.has_template:
        from tokmill.posttraining.sft.conversations import template_sources  # it needs Jinja

        templates = template_sources(settings, tokenizer)
    dtype = id_dtype(tokenizer.highest_id)
    with output_folder("sft", settings) as folder:
        finds_keys, in_order = settings.holdout > 0 or reading.store is not None, list(chain(*files.values()))
        groups = groups_by_file(reading.files, settings.group)
        while True:
            step = Scanner(settings, tokenizer, layout, templates, groups, finds_keys).step
            scanned = Scanned(scan(reading, step, folder.scratch, in_order), dtype)
            if not (revised := layout.revised(met := scanned.met)):
                break
            layout, reading = revised, reading.again()
        layout.check(met)
        if not chose_context:
            _require_fitting(scanned, reading, settings)
        _require_examples(scanned, len(files["train"]), reading, settings)
        chosen, selection, sources = choose(scanned, settings, reading, folder.scratch)
        reading.warn_of_rejects()

        splits = {name: Split(folder, name, each, settings) for name, each in chosen.items()}
        pad_id, has_chats = tokenizer.pad_id or 0, met["chats"] > 0
        writers = [write for s in splits.values() for write in s.writers(pad_id, masks=has_chats or settings.pack)]
        writers.append(lambda: folder.write_bytes(MASKS, masks_page(tokenizer, chosen)))
        with ThreadPoolExecutor(worker_count(settings.workers)) as pool:  # all the rest may pass train's large array
            written = pool.map(operator.call, writers)
            sizes = chosen["train"].trained_bytes(byte_counts(tokenizer))
            list(written)
        sources = {name: each | {"response_bytes": sizes[name]} for name, each in sources.items()}
        figures, counted = figures_of(splits, scanned, selection, settings, seen_by(tokenizer))
        warn_of(counted, splits["train"], settings)

        about = {"vocab_size": tokenizer.vocab_size, "context": settings.context}
        folder.write_json("tokenization.json", about | {"special_tokens": tokenizer.special_tokens} | figures)
        bins = histogram(chosen["train"].column("lengths"), settings.width)
        write_csv(folder, "lengths.csv", ("tokens", "examples"), bins)
        write_shares(folder, sources)
        end_id, stop = endings(tokenizer, settings, templates, met)
        served = served_files(tokenizer, settings, templates, stop if has_replies(met) else None)
        write_tokenizer_copy(folder, tokenizer, served)
        if has_chats:
            folder.write_bytes(CHAT_TEMPLATE, templates[0].encode())
        details: dict[str, Any] = {"splits": list(splits), "pad_id": pad_id, "end_id": end_id}
        details[origins.DETAIL] = {name: split.origin_files for name, split in splits.items()}
        labels = {*groups.values(), settings.source_column or ""}
        unused = [column for column in layout.planner.unused(met) if not is_note(column, labels)]
        metrics = about | {"records": reading.records()} | reading.listing.metrics() | counted
        metrics |= {"sources": sources, "unused_columns": unused}
        metrics |= {"bos_token": _bos_of(chosen["train"], tokenizer, templates), "end_token": stop}
        metrics |= selection.mixture.metrics if selection.mixture else {}
        return folder.finish(metrics, reading, tokenizer=tokenizer.identity, details=details)


def _bos_of(train: Chosen, tokenizer: Tokenizer, templates: tuple[str, ...]) -> str | None:
    """Return the tokenizer's BOS if the examples start with it, which a chat template decides for itself."""
    bos = tokenizer.added_bos or (tokenizer.named_token("bos") if "bos_token" in "".join(templates) else None)
    first = Ragged.stack(list(train.take(np.arange(1)).blocks("ids"))).values[0]
    return bos if bos and tokenizer.vocabulary[bos] == first else None


def _require_fitting(scanned: Scanned, reading: Reading, settings: Settings) -> None:
    """Stop if the context loses over a tenth of the records, or of the examples unless turns may be dropped."""
    lengths = sorted((each.tokens for long in scanned.too_long.values() for each in long), reverse=True)
    records = reading.records()
    counts = {"records": (records.get("too_long", 0), records["kept"])}
    if settings.too_long == "reject":
        counts["examples"] = len(lengths), len(scanned.table)
    for unit, (lost, kept) in counts.items():
        if lost > (lost + kept) / 10:
            raise DataError(
                f"{settings.input}: {lost:,} of {lost + kept:,} {unit} are too long for the default context of "
                f"{settings.context}; --context {lengths[0] - 1} fits all, and --context "
                f"{lengths[(lost + kept) // 10] - 1} nine in ten. To leave them out, pass --context {settings.context}"
            )


def _require_examples(scanned: Scanned, train_files: int, reading: Reading, settings: Settings) -> None:
    if scanned.file_starts[train_files]:
        return
    if found := [each.tokens for file in scanned.files[:train_files] for each in scanned.too_long[file]]:
        raise DataError(
            f"{settings.input}: no train record fits a context of {settings.context}; "
            f"they have {min(found)} to {max(found)} tokens, so raise context"
        )
    first = reading.rejects[0] if reading.rejects else None
    advice = "each needs a prompt and a response, or a reply by the assistant"
    advice = f"{first['file']}:{first['line']}: {first['reason']}" if first else advice
    raise DataError(f"{settings.input}: no usable record to train on ({records_line(reading.records())}); {advice}")


JOB = Job(
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    plots=PLOTS,
    shared_folders=(TEMPLATES,),
    verify=faults,
    headline=headline,
    own_files=("tokenization.json",),
    card=functools.partial(mixture_card_part, share_of="trained tokens"),
    loader=Supervised,
)
