"""The same records, saved in every format that the reader knows."""

import bz2
import csv
import gzip
import io
import json
import lzma

import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

COMPRESSORS = {".zst": zstandard.compress, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


def _lines(rows, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in rows).encode()


def _csv(rows, **options):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), **options)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def _table(rows, write):
    stored = io.BytesIO()
    write(pa.Table.from_pylist(rows), stored)
    return stored.getvalue()


def _arrow(new_writer):
    def write(table, stored):
        with new_writer(stored, table.schema) as writer:
            writer.write_table(table, max_chunksize=3)

    return lambda rows: _table(rows, write)


# Each name's suffix is what follows its dash.
FORMS = {
    "lines-.jsonl": lambda rows: _lines(rows, ensure_ascii=False),
    "escaped-.jsonl": _lines,
    "pretty-.jsonl": lambda rows: _lines(rows, indent=2),
    "windows-.jsonl": lambda rows: ("\ufeff" + _lines(rows).decode().replace("\n", "\r\n\r\n").strip()).encode(),
    "wide-.jsonl": lambda rows: _lines(rows, ensure_ascii=False).decode().encode("utf-16"),
    "shouting-.jsonl": lambda rows: _lines([{f" {key.upper()}": row[key] for key in reversed(row)} for row in rows]),
    "array-.json": lambda rows: json.dumps(rows, ensure_ascii=False).encode(),
    "indented-.json": lambda rows: json.dumps(rows, indent=1).encode(),
    "commas-.csv": _csv,
    "semicolons-.csv": lambda rows: _csv(rows, delimiter=";", quoting=csv.QUOTE_ALL),
    "tabs-.tsv": lambda rows: _csv(rows, delimiter="\t"),
    "groups-.parquet": lambda rows: _table(rows, lambda table, stored: pq.write_table(table, stored, row_group_size=4)),
    "file-.arrow": _arrow(pa.ipc.new_file),
    "stream-.arrow": _arrow(pa.ipc.new_stream),
    **{
        f"packed-.jsonl{suffix}": lambda rows, pack=pack: pack(_lines(rows[:1])) + pack(_lines(rows[1:]))
        for suffix, pack in COMPRESSORS.items()
    },
}


def save(folder, form, rows):
    path = folder / f"data{form.split('-')[1]}"
    folder.mkdir(parents=True, exist_ok=True)
    path.write_bytes(FORMS[form](rows))
    return path
