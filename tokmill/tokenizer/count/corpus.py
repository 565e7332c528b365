"""A counted corpus, in memory and in its folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.metrics import Metrics, records_line
from tokmill.core.base.ragged import Texts, offsets_of
from tokmill.core.store.arrays import write_npz
from tokmill.core.store.folder import Folder
from tokmill.core.store.manifest import open_output
from tokmill.tokenizer.bpe.word_counts import WordCounts

COUNTS = "counts.npz"
HELDOUT = "heldout.parquet"
SEEN = "seen.npy"


@dataclass(frozen=True)
class Corpus:
    tables: dict[str, WordCounts]  # by source
    seen: Array  # the sorted hashes of the documents that were counted
    heldout_parquet: bytes
    settings: dict[str, Any]  # of the count, as its manifest records them
    metrics: Metrics


def write_evidence(folder: Folder, corpus: Corpus) -> None:
    """What an honest evaluation needs: text that was not seen, and a way to tell text that was."""
    folder.write_bytes(HELDOUT, corpus.heldout_parquet)
    np.save(folder.path(SEEN), corpus.seen.astype("<u8"))


def write_corpus(folder: Folder, corpus: Corpus) -> dict[str, Any]:
    """Gives the manifest's details."""
    arrays: dict[str, Array] = {}
    for place, table in enumerate(corpus.tables.values()):
        lengths = table.words.lengths.astype("<u4")
        arrays |= {f"text{place}": table.words.values, f"lengths{place}": lengths, f"counts{place}": table.counts}
    write_npz(folder, COUNTS, arrays)
    write_evidence(folder, corpus)
    return {"sources": list(corpus.tables)}


def read_corpus(location: str) -> tuple[Corpus, dict[str, str]]:
    """The corpus, and the hashes of its files."""
    manifest, folder = open_output(location, "count", check_hashes=True), Path(location)
    with np.load(folder / COUNTS) as stored:
        tables = {
            source: WordCounts(Texts(stored[f"text{at}"], offsets_of(stored[f"lengths{at}"])), stored[f"counts{at}"])
            for at, source in enumerate(manifest["details"]["sources"])
        }
    heldout = (folder / HELDOUT).read_bytes()
    corpus = Corpus(tables, np.load(folder / SEEN), heldout, manifest["settings"], manifest["metrics"])
    return corpus, {name: manifest["outputs"][name]["sha256"] for name in (COUNTS, HELDOUT, SEEN)}


def corpus_summary(metrics: Metrics) -> str:
    lines = [
        f"  {name}: {source['documents']:,} documents, {source['bytes']:,} bytes; "
        f"{source['heldout_documents']:,} held out"
        for name, source in metrics["sources"].items()
    ]
    more = [f"  and {len(lines) - 20} more sources"] if len(lines) > 20 else []
    return "\n".join([records_line(metrics["records"]), *lines[:20], *more])
