"""A table that is written again holds the values of its rows, and no others."""

import json
from datetime import datetime

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import tokmill
from tests.corpus.clean.cleaning import clean, prose
from tokmill.core.base.errors import DataError
from tokmill.corpus.records import tables

NARROW = pa.dictionary(pa.int8(), pa.string())
NESTINGS = {
    "column": (NARROW, lambda value: value),
    "ordered": (pa.dictionary(pa.int8(), pa.string(), ordered=True), lambda value: value),
    "list": (pa.list_(NARROW), lambda value: [value, None]),
    "fixed list": (pa.list_(NARROW, 1), lambda value: [value]),
    "map": (pa.map_(pa.string(), NARROW), lambda value: [("key", value)]),
    "required": (pa.struct([pa.field("a", NARROW, nullable=False)]), lambda value: {"a": value}),
    "deep": (pa.large_list(pa.struct({"a": NARROW, "n": pa.int8()})), lambda value: [{"a": value, "n": 1}]),
}


def dictionaries(path):
    """The values of each dictionary of each row group."""

    def within(array):
        if pa.types.is_dictionary(array.type):
            return [array.dictionary.to_pylist()]
        if pa.types.is_struct(array.type):
            return [found for member in array.flatten() for found in within(member)]
        return within(array.values) if array.type.num_fields else []

    return [found for column in pq.read_table(path).columns for chunk in column.chunks for found in within(chunk)]


def mapped(function, home):
    tokmill.map_records(function, home / "in.parquet", out=home / "mapped")
    return home / "mapped/in.parquet"


@pytest.mark.parametrize(("kind", "wrap"), NESTINGS.values(), ids=NESTINGS)
def test_a_dictionary_holds_only_what_is_written(tmp_path, kind, wrap):
    tags = pa.array(list(map(wrap, ["first", "kept", "last"])), kind)
    pq.write_table(pa.table({"text": ["", "words", ""], "tag": tags}), tmp_path / "in.parquet")
    cleaned = clean(tmp_path, tmp_path / "in.parquet").out / "in.parquet"
    for path in (cleaned, mapped(lambda row: bool(row["text"]), tmp_path)):
        assert dictionaries(path) == [["kept"]] and pq.read_schema(path).field("tag").type == kind
        assert pq.read_table(path)["tag"].to_pylist() == [wrap("kept")]
        assert b"first" not in path.read_bytes() and b"last" not in path.read_bytes()  # as statistics are written


def test_masking_with_int8_indices(tmp_path):
    texts = pa.array([f"{prose(at, 5)} a{at}@example.com" for at in range(120)], NARROW)
    pq.write_table(pa.table({"text": texts}), tmp_path / "in.parquet")
    path = clean(tmp_path, tmp_path / "in.parquet", redact="email").out / "in.parquet"
    assert dictionaries(path) == [[f"{prose(at, 5)} <EMAIL>" for at in range(120)]]
    assert pq.read_schema(path).types == [NARROW]


def test_more_values_than_int8_can_number(tmp_path):
    texts = [f"text {at}" for at in range(300)]
    with pq.ParquetWriter(tmp_path / "in.parquet", pa.schema({"text": NARROW})) as writer:
        for start in range(0, 300, 100):
            writer.write_table(pa.table({"text": pa.array(texts[start : start + 100], NARROW)}))
    assert clean(tmp_path, tmp_path / "in.parquet").texts == texts
    path = mapped(lambda row: {"text": row["text"].upper()}, tmp_path)
    assert dictionaries(path) == [[text.upper() for text in texts]]


def test_row_groups_do_not_repeat_a_dictionary(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_GROUP_BYTES", 2000)
    texts = [f"text {at}" for at in range(5000)]
    pq.write_table(pa.table({"text": pa.array(texts).dictionary_encode()}), tmp_path / "in.parquet")
    found = dictionaries(mapped(lambda row: True, tmp_path))
    assert len(found) > 5 and [text for group in found for text in group] == texts


def test_an_order_of_categories_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_GROUP_BYTES", 1)
    indices = pa.array([3] * 300 + [None, 2, 1, 0], pa.int8())
    grades = pa.DictionaryArray.from_arrays(indices, ["low", "gone", "fair", "high"], ordered=True)
    pq.write_table(pa.table({"grade": grades}), tmp_path / "in.parquet")
    path = mapped(lambda row: row["grade"] != "gone", tmp_path)
    assert dictionaries(path) == [["low", "fair", "high"]] * 2
    assert pq.read_table(path)["grade"].to_pylist() == ["high"] * 300 + [None, "fair", "low"]


def test_a_dictionary_does_not_make_a_record_too_large(tmp_path):
    texts = pa.array([prose(at) for at in range(50)]).dictionary_encode()
    pq.write_table(pa.table({"text": texts}), tmp_path / "in.parquet")
    assert len(list(tokmill.read_records(tmp_path / "in.parquet", max_record=2000))) == 50


def test_metadata_holds_nothing_that_was_masked_or_removed(tmp_path):
    features = {"by": {"_type": "ClassLabel", "names": ["ann@example.com"]}, "text": {"_type": "Value"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}}), "licence": "CC0"}
    fields = [pa.field("text", NARROW, metadata={"values": "a;gone"}), pa.field("by", pa.int8(), metadata=metadata)]
    pq.write_table(pa.table({"text": ["a"], "by": [0]}, pa.schema(fields, metadata)), tmp_path / "in.parquet")
    schema = pq.read_schema(clean(tmp_path, tmp_path / "in.parquet", redact="email").out / "in.parquet")
    assert schema.metadata == schema.field("by").metadata == {b"licence": b"CC0"} and not schema.field("text").metadata
    about = pq.read_schema(mapped(lambda row: {"text": row["text"]}, tmp_path)).metadata[b"huggingface"]
    assert list(json.loads(about)["info"]["features"]) == ["text"]


@pytest.mark.parametrize(
    "column",
    [
        pa.array([{}], pa.struct([])),
        pa.array([[{}]], pa.list_(pa.struct([]))),
        pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1]), pa.array(["a"])]),
        pa.RunEndEncodedArray.from_arrays([1], ["a"]),
    ],
    ids=lambda column: str(column.type),
)
def test_a_type_that_parquet_lacks_is_refused_and_can_be_removed(tmp_path, column):
    pyarrow.feather.write_feather(pa.table({"text": ["words"], "odd": column}), path := tmp_path / "in.arrow")
    with pytest.raises(DataError, match=r"in\.arrow: the column 'odd' cannot be written"):
        clean(tmp_path, path)
    with pytest.raises(DataError, match=r"in\.arrow: the column 'odd' cannot be written"):
        tokmill.map_records(lambda row: True, path, out=tmp_path / "mapped")
    tokmill.map_records(lambda row: {"text": row["text"]}, path, out=tmp_path / "mapped")
    assert clean(tmp_path, tmp_path / "mapped").kept == [{"text": "words"}]


def test_dictionaries_of_arrow_files(tmp_path):
    def cleaned(tag):
        pyarrow.feather.write_feather(pa.table({"text": ["", "words"], "tag": tag}), tmp_path / "in.arrow")
        return clean(tmp_path, tmp_path / "in.arrow").out / "in.parquet"

    assert dictionaries(cleaned(pa.array(["a", "b"], pa.string_view()).dictionary_encode())) == [["b"]]
    assert pq.read_table(cleaned(pa.array([1, 2]).dictionary_encode()))["tag"].to_pylist() == [2]
    with pytest.raises(DataError, match="the column 'tag' cannot be written"):
        cleaned(pa.array([["a"], ["b"]], pa.list_view(NARROW)))


def test_a_json_column_is_held_to_max_depth(tmp_path):
    pq.write_table(pa.table({"more": pa.array(["[" * 500 + "]" * 500], pa.json_())}), tmp_path / "in.parquet")
    with pytest.raises(DataError, match="nested too deeply"):
        mapped(lambda row: True, tmp_path)
    assert tokmill.map_records(lambda row: True, tmp_path / "in.parquet", out=tmp_path / "out", max_depth=500)[
        "written"
    ]


def test_new_times_may_differ_in_their_offsets(tmp_path):
    times = ["2024-01-05T10:00+01:00", "2024-07-05T10:00+02:00"]
    pq.write_table(pa.table({"text": times}), tmp_path / "in.parquet", row_group_size=1)
    path = mapped(lambda row: row | {"at": datetime.fromisoformat(row["text"])}, tmp_path)
    assert pq.read_table(path)["at"].to_pylist() == list(map(datetime.fromisoformat, times))
