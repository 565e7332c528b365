"""How much text each source of a corpus holds, estimated without reading all of it."""

import itertools

from tokmill.core.base.metrics import metric_key
from tokmill.core.read.files import InputFile
from tokmill.core.read.listing import list_input
from tokmill.core.read.stream import TextStream, naming_faults, open_arrow
from tokmill.core.read.template import TextSettings

_BLOCK_BYTES, _BLOCKS = 2**20, 16


def source_shares(input: str) -> dict[str, float]:
    """Each source's share of the uncompressed training files, to three digits."""
    sources: dict[str, list[InputFile]] = {}
    for file in list_input(TextSettings(input=input)).with_train()["train"]:
        if file.size:
            sources.setdefault(metric_key(file.source), []).append(file)
    sizes = {
        name: sum(file.size for file in files) * _expansion(max(files, key=lambda file: file.size))
        for name, files in sorted(sources.items())
    }
    return {name: float(f"{size / (sum(sizes.values()) or 1):.3g}") for name, size in sizes.items()}


def _expansion(file: InputFile) -> float:
    if file.format == "parquet" and not file.compression:
        import pyarrow.parquet as pq

        with naming_faults(file), open_arrow(file) as raw:
            stored = pq.read_metadata(raw)
        return float(sum(stored.row_group(at).total_byte_size for at in range(stored.num_row_groups)) / file.size)
    if not file.compression:
        return 1.0
    stream = TextStream(file, None, _BLOCK_BYTES)
    return sum(map(len, itertools.islice(stream, _BLOCKS))) / (stream.position or file.size)
