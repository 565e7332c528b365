"""CORPORA OUT KIND MB [PATH]: so many MB of JSON Lines whose texts no other benchmark has, or a model of that size.

Each text is phrases of a few words, drawn at random from real text of one language. One phrase in ten is glued to the
one before, so new words keep coming. The kinds are `pages` in six languages, `chats`, `pairs`, `greek` and `model`.
For `pages`, PATH is a folder to write their parallel text to. For `model`, it is the tokenizer.json.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SHARES = {"eng_Latn": 0.5, "rus_Cyrl": 0.1, "hin_Deva": 0.1, "jpn_Jpan": 0.1, "tur_Latn": 0.1, "vie_Latn": 0.1}
FILE_BYTES = 50e6

corpora, out, kind, size = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], float(sys.argv[4]) * 1e6
chance = np.random.default_rng(0)


def read(name):
    return pa.input_stream(str(corpora / name)).read().decode()


def records(name):
    return [json.loads(line) for line in read(name).split("\n") if line]


def drawn(texts, phrases):
    """Yield texts without end, of about so many phrases in the median, and some ten times as long."""
    found = re.findall(r"(?s).{20,40}?(?=\s)|.{1,30}", "\n".join(texts))
    pool = pa.array([phrase if at % 10 else phrase.lstrip() for at, phrase in enumerate(found)])
    while True:
        ends = np.cumsum([0, *(1 + chance.lognormal(np.log(phrases), 1, 500).astype(int))])
        lists = pa.ListArray.from_arrays(ends, pool.take(chance.integers(len(pool), size=ends[-1])))
        yield from pc.utf8_trim_whitespace(pc.binary_join(lists, "")).to_pylist()


def pages(language):
    if language == "eng_Latn":
        real = [record["text"] for record in records("web/pages.jsonl.zst")]  # with their menus, unlike `main`
    else:
        real = [record["text"] for record in records("web/languages.jsonl.zst") if record["language"] == language]
    real.append(read(f"flores/{language}.txt.zst"))
    for at, (text, title) in enumerate(zip(drawn(real, 60), drawn(real, 1), strict=True)):
        label = int(language == "eng_Latn")
        yield {"id": f"{language}/{at}", "text": text, "title": title or "None", "label": label, "overall": at % 7 + 1}


def exchanges():
    rows = [*records("formats/instruction_context_response.jsonl"), *records("web/gsm8k_train.jsonl.zst")]
    asked = drawn([row.get("instruction") or row["question"] for row in rows], 6)
    answered = drawn([row.get("response") or row["answer"] for row in rows], 15)
    return ((f"{question}?", f"{next(answered)}.", f"{next(answered)}!") for question in asked)


def chats():
    for at, (question, answer, _) in enumerate(source := exchanges()):
        said = [question, answer, *(text for _ in range(at % 3) for text in next(source)[:2])]
        yield {"messages": [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)]}


def pairs():
    return ({"question": question, "chosen": good, "rejected": bad} for question, good, bad in exchanges())


def greek():
    real = [record["text"] for record in records("greek/corpus.jsonl.zst")[::4]]
    for at, text in enumerate(drawn(real, 25)):
        yield {"id": str(at), "work": str(at % 997), "source": "drawn", "tier": "pristine", "text": text}


def write(folder, rows, size):
    folder.mkdir(parents=True)
    for start in np.arange(0, size, FILE_BYTES):
        with open(folder / f"part-{start / FILE_BYTES:03.0f}.jsonl", "wb") as file:
            while file.tell() < min(FILE_BYTES, size - start):
                file.write(json.dumps(next(rows), ensure_ascii=False).encode() + b"\n")


def write_model(tokenizer):
    """A model of which a fifth is the table of embeddings."""
    from safetensors.numpy import save_file

    out.mkdir(parents=True)
    (out / "tokenizer.json").write_bytes(tokenizer.read_bytes())
    rows = len(json.loads(tokenizer.read_bytes())["model"]["vocab"])
    table = chance.standard_normal((rows, max(1, round(size / 5 / 4 / rows))), np.float32)
    layers = {f"model.layers.{number}.mlp.up_proj.weight": table.reshape(rows // 2, -1).copy() for number in range(4)}
    save_file({"model.embed_tokens.weight": table} | layers, out / "model.safetensors", {"format": "pt"})
    (out / "config.json").write_text(json.dumps({"model_type": "llama", "vocab_size": rows}))


if kind == "model":
    write_model(Path(sys.argv[5]))
elif kind == "pages":
    (parallel := Path(sys.argv[5])).mkdir(parents=True, exist_ok=True)
    for language, share in SHARES.items():
        write(out / language, pages(language), share * size)
        (parallel / f"{language}.txt").write_text(read(f"flores/{language}.txt.zst")[:50_000], "utf-8")
else:
    write(out, {"chats": chats, "pairs": pairs, "greek": greek}[kind](), size)
