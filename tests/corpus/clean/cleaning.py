"""What the tests of `clean` share."""

import random
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet

import tokmill
from tests.support import write_jsonl

# Model-written.
POLISH = (
    "Młyn nad rzeką miele zboże na mąkę, a młynarz liczy każdy worek. Wieczorem zapisuje w zeszycie, ile ziarna "
    "przywieźli gospodarze z okolicznych wsi i komu trzeba jeszcze oddać otręby. Zimą woda zamarza, więc koło stoi, "
    "a cała rodzina naprawia sita, pasy oraz dach nad stodołą. Dopiero wiosną znów słychać szum, który nie daje spać "
    "sąsiadom mieszkającym po drugiej stronie starego mostu."
)
ENGLISH = (
    "The mill by the river turns grain into flour and the miller counts every sack. In the evening he writes down how "
    "much wheat the farmers have brought from the nearby villages and who is still owed bran. In winter the water "
    "freezes so that the wheel stands still while his whole family mends the sieves and the roof of the barn."
)


def prose(seed, words=60):
    """Made-up words, which share no run with those of another seed."""
    chance = random.Random(seed)
    return " ".join("".join(chance.choices("aeioubdklmnprst", k=chance.randint(3, 8))) for _ in range(words))


@dataclass
class Cleaned:
    out: Path
    metrics: dict

    @property
    def kept(self):
        return list(tokmill.read_records(self.out))

    @property
    def texts(self):
        return [record["text"] for record in self.kept]

    @property
    def removed(self):
        return pyarrow.parquet.read_table(self.out / "removed.parquet").to_pylist()

    @property
    def reasons(self):
        """By index, for an input of one file."""
        return {record["row"] - 1: record["reason"] for record in self.removed}


def clean(home, records, **settings):
    """`records` is a path, a list of texts or dicts, or such lists by file name."""
    if isinstance(records, list):
        records = write_jsonl(home / "in.jsonl", _rows(records))
    elif isinstance(records, dict):
        for name, held in records.items():
            write_jsonl(home / "in" / name, _rows(held))
        records = home / "in"
    return Cleaned(home / "out", tokmill.clean(records, out=home / "out", **settings))


def _rows(records):
    return [{"text": record} if isinstance(record, str) else record for record in records]
