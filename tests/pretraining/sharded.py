"""What the tests of shards share: a reader of each format that knows nothing of tokmill, and tiny tokenizers."""

import json
import struct
from itertools import pairwise

import numpy as np
import tokenizers

from tests.support import write_jsonl

FORMATS = ["npy", "nanogpt", "llmc", "megatron", "datatrove"]
END = 4  # of the small tokenizer


def write_texts(path, texts):
    return write_jsonl(path, [{"text": text} for text in texts])


def reference_ids(tokenizer, texts, format="npy"):
    reference = tokenizers.Tokenizer.from_file(str(tokenizer / "tokenizer.json"))
    reference.encode_special_tokens = True
    encoded = [reference.encode(text).ids for text in texts]
    return [[END, *ids] if format == "llmc" else [*ids, END] for ids in encoded]


def word_tokenizer(path, highest_id):
    """`red` is 1 and `top` is the highest id; the end token is 0."""
    vocabulary = {"<|endoftext|>": 0, "red": 1, "?": 2, "top": highest_id}
    model = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"}
    path.write_text(json.dumps({"pre_tokenizer": {"type": "WhitespaceSplit"}, "model": model}))
    return path


def read_files(folder, format, split="train"):
    """The documents of each file, from the format's published layout."""
    pattern = {"npy": "{}-?????.npy", "nanogpt": "{:.3}*.bin", "datatrove": "{}-*.ds"}.get(format, "{}-*.bin")
    files = []
    for path in sorted((folder / split if (folder / split).is_dir() else folder).glob(pattern.format(split))):
        ids, offsets = _READERS[format](path)
        assert offsets[0] == 0 and offsets[-1] == len(ids)
        files.append([ids[start:end].tolist() for start, end in pairwise(offsets)])
    return files


def read_documents(folder, format, split="train"):
    return [document for file in read_files(folder, format, split) for document in file]


def _offsets(path):
    return np.load(path.with_name(f"{path.stem}-offsets.npy")).tolist()


def _llmc(path):
    magic, version, count, *rest = np.fromfile(path, "<i4", 256).tolist()
    dtype = np.dtype({(20240520, 1): "<u2", (20240801, 7): "<u4"}[magic, version])
    assert not any(rest) and path.stat().st_size == 1024 + dtype.itemsize * count
    return np.fromfile(path, dtype, offset=1024), _offsets(path)


def _megatron(path):
    index = path.with_suffix(".idx").read_bytes()
    magic, version, code, count, entries = struct.unpack_from("<9sQBQQ", index)
    assert (magic, version, entries) == (b"MMIDIDX\0\0", 1, count + 1)
    ids = np.fromfile(path, {8: "<u2", 4: "<i4"}[code])
    numbers = struct.unpack(f"<{count}i{count}q{entries}q", index[34:])
    offsets = [0, *np.cumsum(numbers[:count]).tolist()]
    assert list(numbers[count:]) == [offset * ids.itemsize for offset in offsets[:-1]] + list(range(entries))
    return ids, offsets


def _datatrove(path):
    named, count, _ = path.with_suffix(".ds.metadata").read_text().split("\n")
    ids = np.fromfile(path, f"<u{named.split('|')[1]}")
    assert len(ids) == int(count)
    return ids, [0, *np.fromfile(path.with_suffix(".ds.index"), "<u8").tolist()]


_READERS = {
    "npy": lambda path: (np.load(path), _offsets(path)),
    "nanogpt": lambda path: (np.memmap(path, np.uint16, "r"), _offsets(path)),
    "llmc": _llmc,
    "megatron": _megatron,
    "datatrove": _datatrove,
}
