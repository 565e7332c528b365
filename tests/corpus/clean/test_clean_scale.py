"""`clean` stores only what its settings need, and its verdicts are the same however the hashes are divided."""

import base64
import json
import random
import re
import time
import tracemalloc

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.corpus.clean import plain_clean as plain
from tests.corpus.clean.cleaning import clean, prose
from tests.support import folder_bytes, write_jsonl
from tokmill.core.base.ragged import Texts
from tokmill.core.engine import parts
from tokmill.core.read import tables
from tokmill.core.store.disk_array import DiskArray
from tokmill.corpus.clean import buckets, dedup, scanning
from tokmill.corpus.signals.decontamination import read_benchmarks
from tokmill.corpus.signals.minhash import words_of


@pytest.mark.parametrize("dedup", ["none", "exact"])
def test_signatures_are_stored_only_for_near_copies(tmp_path, monkeypatch, dedup):
    texts = [*(prose(at) for at in range(300)), prose(0), prose(1) + " more", " \u3000\n"]

    def stored(**settings):
        monkeypatch.setenv("TOKMILL_PARTS", str(store := tmp_path / settings["dedup"]))
        reasons = clean(tmp_path, texts, **settings).reasons
        return reasons, [path.stat().st_size for path in store.glob("*-part")]

    reasons, (size,) = stored(dedup=dedup)
    assert reasons == {302: "empty"} | ({300: "exact_copy"} if dedup == "exact" else {})
    reasons, (with_signatures,) = stored(dedup="near")
    assert reasons == {300: "exact_copy", 301: "near_copy", 302: "empty"}
    assert with_signatures - size > 300 * (256 + 4 * 56)
    assert stored(dedup="near", similarity=0.5)[1] == [with_signatures]


def test_with_no_limit_a_sample_stands_for_the_signals_and_a_first_limit_measures_all(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKMILL_PARTS", str(store := tmp_path / "store"))
    texts, measured, signals_of = [prose(at, 6 + at % 2) for at in range(3200)], [], scanning.signals_of
    monkeypatch.setattr(scanning, "signals_of", lambda *a, **k: measured.append(len(a[0])) or signals_of(*a, **k))
    report = (clean(tmp_path, texts, rules="none").out / "report.html").read_text()
    assert sum(measured) < 200
    assert 2200 < int(re.search(r"from 0: ([\d,]+) kept", report.partition("mojibake")[2])[1].replace(",", "")) < 4200
    assert len(clean(tmp_path, texts, rules="preset=none,min_words=7").reasons) == 1600
    assert not clean(tmp_path, texts, rules="preset=none,max_words=7").reasons
    assert len(list(store.glob("*-part"))) == 2
    rows = clean(tmp_path, texts, rules="none", annotate=["words"]).kept
    assert [row["words"] for row in rows] == [6, 7] * 1600


def test_a_block_list_finds_near_copies_whatever_dedup_is(tmp_path):
    (tmp_path / "block.txt").write_text("https://example.org/a\n")
    records = [{"text": prose(0) + more, "url": f"https://example.org/{more.strip() or 'a'}"} for more in ("", " b")]
    cleaned = clean(tmp_path, [*records, prose(1)], dedup="none", block=[str(tmp_path / "block.txt")])
    assert cleaned.reasons == {0: "blocked", 1: "blocked_copy"}


def divide_finely(monkeypatch, rows):
    monkeypatch.setattr("tokmill.core.store.partitions.ROWS_AT_ONCE", rows)
    monkeypatch.setattr("tokmill.core.store.disk_array._WINDOW", rows)
    monkeypatch.setattr("tokmill.corpus.clean.ledger._BLOCK", rows)
    monkeypatch.setenv("TOKMILL_UNIT_BYTES", "1500")


def crowded():
    """Return texts with exact copies, near ones and chains of those, and one page that comes very often."""
    chance, words = random.Random(0), [prose(seed, 80).split() for seed in range(8)]
    texts = [" ".join(chance.choice(words)[chance.randrange(12) :][:60]) for _ in range(90)]
    texts += [prose(9)] * 25 + [f"{prose(9)} {at}" for at in range(25)]
    return chance.sample(texts, len(texts))


@pytest.mark.parametrize("rows", [7, 300])
def test_copies_equal_the_plain_twin_for_any_partitions(tmp_path, monkeypatch, rows):
    divide_finely(monkeypatch, rows)
    texts = crowded()
    removed = clean(tmp_path, {f"{at:03}.jsonl": texts[at : at + 20] for at in range(0, len(texts), 20)}).removed

    def number(place):
        return int(place[:3]) + int(place.split(",")[0].split(":")[1]) - 1

    found = {number("{file}:{row}".format_map(each)): number(each["detail"]) for each in removed}
    assert [found.get(at) for at in range(len(texts))] == plain.originals(texts, 0.8)


def test_blocked_copies_and_conversations_give_the_same_bytes_for_any_partitions(tmp_path, monkeypatch):
    pages = [{"text": text, "url": f"https://example.org/{at}"} for at, text in enumerate(crowded())]
    chats = [{"prompt": prose(at % 5, 30), "completion": prose(at % 10) + "!" * (at % 3)} for at in range(40)]
    (tmp_path / "block.txt").write_text("".join(f"https://example.org/{at}\n" for at in range(100, 104)))
    files = {"a.jsonl": pages[:70], "b.jsonl": chats[:15], "c.jsonl": pages[70:], "d.jsonl": chats[15:]}
    settings = {"block": [str(tmp_path / "block.txt")]}
    whole = clean(tmp_path, files, annotate=["copies"], **settings)
    assert all(whole.metrics["records"][reason] for reason in ("blocked_copy", "exact_copy", "near_copy"))
    expected = folder_bytes(whole.out)
    divide_finely(monkeypatch, 20)
    assert folder_bytes(clean(tmp_path, files, annotate=["copies"], **settings).out) == expected


@pytest.mark.parametrize("half", [0, 1])
def test_texts_that_share_half_of_their_hash_are_no_copies(tmp_path, monkeypatch, half):
    wide_hashes = Texts.wide_hashes
    monkeypatch.setattr(Texts, "wide_hashes", lambda texts: wide_hashes(texts) * (np.arange(2) == half))
    assert clean(tmp_path, [prose(0), prose(1), prose(0)]).reasons == {2: "exact_copy"}


def test_records_whose_label_is_their_text_are_no_copies_of_each_other(tmp_path):
    assert not clean(tmp_path, [{"text": prose(at), "label": prose(at)} for at in range(3)]).reasons


def test_different_signatures_share_no_band_key():
    signatures = np.random.default_rng(0).integers(0, 2**16, (300_000, 5), np.uint16)  # 32 bits: ten would collide
    buckets._band_keys(signatures, 5, keys := np.empty((len(signatures), 1, 1), np.uint64))
    assert len(set(keys.ravel().tolist())) == len(signatures)


def test_records_past_two_to_the_32_are_paired():
    numbers = [5, 2**31 + 1, 2**33, 2**33 + 1]
    rows = np.array([(7, number * 25 + 3) for number in numbers], [("key", "u8"), ("place", "i8")])
    ((places, earlier),) = buckets._in_buckets([[rows]], 25, to_first=False)
    assert ((places // 25).tolist(), earlier.tolist()) == (numbers[1:], numbers[:-1])


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=25), st.integers(0, 20))
def test_each_linked_record_gets_the_first_of_its_connected_set(pairs, cut):
    sets = []
    for pair in map(set, pairs):
        sets = [each for each in sets if not each & pair] + [pair.union(*(each for each in sets if each & pair))]
    parents = np.full(20, -1)
    dedup._unite(*np.array(pairs, np.int64).reshape(-1, 2).T.copy(), parents)
    assert dedup._flatten(parents[:cut], 0) + dedup._flatten(parents, cut) == sum(map(len, sets))
    assert parents.tolist() == [next((min(each) for each in sets if at in each), -1) for at in range(20)]


def test_a_disk_array_takes_values_in_any_order(tmp_path, monkeypatch):
    divide_finely(monkeypatch, 5000)
    array, at = DiskArray(tmp_path / "array", 300_001, np.int64(-1)), np.random.default_rng(0).permutation(300_001)
    array.scatter((some, 2 * some) for some in np.split(at[:20_000], 20))
    expected = np.full(len(at), -1)
    expected[at[:20_000]] = 2 * at[:20_000]
    assert (array[:] == expected).all()


def test_an_item_and_a_page_that_repeat_one_word_take_time_in_proportion(tmp_path):
    items = write_jsonl(tmp_path / "quiz.jsonl", [{"q": "ha " * 60_000}])
    index = read_benchmarks([str(items)], ()).index
    index.search(words_of(Texts.of(["compiled"])))
    start = time.thread_time()
    held, covered = index.search(words_of(Texts.of(["ha " * 60_000, "ho " * 9, "ha " * 9])))
    assert time.thread_time() - start < 2  # each word against each would take half a minute
    assert (held.lengths.tolist(), covered.tolist()) == ([1, 0, 1], [1, 0, 1])


def test_a_benchmarks_images_are_not_read_and_the_text_beside_them_is(tmp_path, monkeypatch):
    image = {"bytes": b"\x89PNG", "path": "a.png"}
    rows = [
        {"q": prose(at), "image": image, "more": [image], "raw": b"1", "turn": {"bytes": b"", "text": prose(-at - 9)}}
        for at in range(2)
    ]
    pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / "quiz.parquet")
    read, rows_of = set(), tables.rows_of
    monkeypatch.setattr(tables, "rows_of", lambda table, *a: read.update(table.column_names) or rows_of(table, *a))
    assert [item.text for item in read_benchmarks([str(path)], ()).items] == [prose(at) for at in (0, -9, 1, -10)]
    assert read == {"q", "turn"}


def test_an_image_in_base64_is_not_cut_into_words(tmp_path):
    image = base64.b64encode(random.Random(0).randbytes(3_000_000)).decode()
    path = write_jsonl(tmp_path / "quiz.jsonl", [{"q": prose(at), "image": f"{at}{image}"} for at in range(8)])
    read_benchmarks([str(write_jsonl(tmp_path / "small.jsonl", [{"q": prose(0)}]))], ())  # loads the kernels
    tracemalloc.start()
    counts = read_benchmarks([str(path)], (), workers=1).counts
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts == {"quiz": {"items": 8, "too_short": 8, "shared": 0}}
    assert peak < 4 * path.stat().st_size  # the words' array alone would be eight times the text


def test_workers_are_asked_to_write_where_the_store_and_the_input_are_urls(tmp_path, monkeypatch):
    asked, map_on_files = set(), parts.map_on_files
    monkeypatch.setattr(parts, "map_on_files", lambda *given: asked.update(given[2]) or map_on_files(*given))
    monkeypatch.setenv("TOKMILL_PARTS", store := f"memory://{tmp_path.name}/parts")
    with fsspec.open(f"memory://{tmp_path.name}/in/a.jsonl", "w") as file:
        file.write(json.dumps({"text": prose(0)}))
    assert clean(tmp_path, folder := f"memory://{tmp_path.name}/in").texts == [prose(0)]
    assert {place for place in asked if "memory:" in place} == {store, f"{folder}/a.jsonl"}
