"""What a run tells of its splits: figures, warnings, the histogram and the summary."""

import numpy as np

from tokmill.core.base.errors import printable, warn
from tokmill.core.base.kernel import Array
from tokmill.core.base.metrics import Metrics, input_lines, picked
from tokmill.core.read.files import SPLITS
from tokmill.corpus.selection.evidence import Seen
from tokmill.corpus.selection.fates import Selection
from tokmill.corpus.selection.shares import share_headline, share_lines
from tokmill.posttraining.chat.findings import FINDINGS
from tokmill.posttraining.sft.chosen import Scanned
from tokmill.posttraining.sft.settings import Settings
from tokmill.posttraining.sft.split import Split

_BINS = 32
_NOTABLE_PADDING = 2**15  # cells


def figures_of(
    splits: dict[str, Split], scanned: Scanned, selection: Selection, seen: Seen | None
) -> tuple[Metrics, Metrics]:
    """Return the figures of `tokenization.json`, and those of the metrics.

    A record that gave no example counts in the split that it was read from.
    """
    figures, counted = {}, {}
    for name, split in splits.items():
        rejected, untrained = scanned.rejected[name], scanned.nothing_to_train[name]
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
        + (f"; {each['special_text']:,} with special-token text" if each["special_text"] else "")
        for name in SPLITS
        if (each := metrics.get(name))
    ]
    trained = {name: each | {"tokens": each["response_tokens"]} for name, each in metrics["sources"].items()}
    if shares := share_lines(trained):
        lines += ["  train's trained tokens, by source:", *shares]
    if metrics["unused_columns"]:
        lines.append(f"  columns that were not used: {printable(', '.join(metrics['unused_columns']))}")
    return "\n".join(lines)


def headline(metrics: Metrics) -> Metrics:
    figures = picked("train.examples", "train.tokens", "train.trained_share", "train.rejected")(metrics)
    return figures | share_headline(metrics["sources"])
