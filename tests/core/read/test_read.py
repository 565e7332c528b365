"""The reader: every format gives the same records, and every fault is named."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.read.reading import TEXT, file, read, texts
from tests.core.read.saved import COMPRESSORS, FORMS, save
from tests.support import write_jsonl
from tokmill.core.base.errors import DataError
from tokmill.core.base.settings import build
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Columns, Rows
from tokmill.core.read.settings import ReadSettings

ROWS = [{"id": "007", "text": ' zażółć, "gęślą"\njaźń; '}, {"id": "2", "text": "1e3"}, {"id": "3", "text": "NA"}]
TEXTS = [row["text"] for row in ROWS]
unit_sizes = st.sampled_from([1, 7, 64, 2**22])


@pytest.mark.parametrize("form", FORMS)
@given(
    given_texts=st.lists(st.text() | st.text('{}[]",;\t\n\r\\ '), min_size=1, max_size=9),
    unit_bytes=unit_sizes,
    unit_records=st.sampled_from([1, 2, None]),
)
def test_every_form_gives_the_same_texts(form, given_texts, unit_bytes, unit_records, tmp_path):
    path = save(tmp_path, form, [{"id": str(at), "text": text} for at, text in enumerate(given_texts)])
    quoting = "minimal" if form.endswith(".tsv") else None  # its lines could each be a row
    found, reading = read(path, unit_bytes=unit_bytes, unit_records=unit_records, quoting=quoting)
    assert found == given_texts
    assert reading.records() == {"read": len(found), "kept": len(found)}


BAD_LINES = [b'{"text": "cut', b"[1, 2]", b"words", b'{"text": 5}', b'{"text": "\xff"}', rb'{"text": "x\ud83dy"}']
BAD_LINES += [b'{"text": "a"}{"text": "b"}', b'{"text": "a",', rb'{"text": "a", "other": "\udc00"}']
GOOD_LINES = [b'{"id": "1", "text": "good"}', b'{"text": "good", "score": NaN}', b'{"Text": "good", "id": 4}']


@given(st.lists(st.sampled_from([*BAD_LINES, *GOOD_LINES, b"", b" "]), max_size=20), unit_sizes)
def test_each_bad_line_is_one_reject_with_its_number(tmp_path, lines, unit_bytes):
    lines = [GOOD_LINES[0], *lines]
    found, reading = read(write_jsonl(tmp_path / "a.jsonl", lines), unit_bytes=unit_bytes, max_bad=99)
    assert found == ["good" for line in lines if line in GOOD_LINES]
    assert [reject["line"] for reject in reading.rejects] == [n for n, line in enumerate(lines, 1) if line in BAD_LINES]
    assert reading.records()["read"] == sum(bool(line.strip()) for line in lines)


@pytest.mark.parametrize("form", FORMS)
@given(data=st.data())
def test_damage_gives_records_or_a_message_and_never_a_crash(form, data, tmp_path):
    path = save(tmp_path, form, ROWS * 3)
    stored = bytearray(path.read_bytes())
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(stored)))
        stored[at : at + data.draw(st.sampled_from([0, 1, 1, 4, 999]))] = data.draw(st.binary(max_size=4))
    path.write_bytes(stored)
    try:
        found, reading = read(path, data.draw(st.sampled_from([TEXT, Rows()])), data.draw(unit_sizes), max_bad=99)
    except DataError as error:
        assert str(path) in str(error)
    else:
        assert reading.records()["read"] == len(found) + len(reading.rejects)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text":"a"}\n{"text":"x\\ud83dy"}\n', r"a.jsonl:2: .*lone surrogate.*--max-bad"),
        ("a.jsonl", '{"text":"a"}\n\n{"text":"b', r"a.jsonl:3: broken JSON"),
        ("a.jsonl", '```json\n{"text":"a"}\n```', r"a.jsonl:1: .*Markdown fence"),
        ("a.jsonl", '// notes\n{"text":"a"}', r"a.jsonl:1: .*a comment"),
        ("a.jsonl", '{"text":"a",}', r"a.jsonl:1: .*a comma too many"),
        ("a.json", "[{'text': 'a'}]", r"a.json:1: .*double quotes"),
        ("a.jsonl", '{"body":"a","n":1}', r"no column 'text'; its columns are 'body', 'n'"),
        ("a.jsonl", '{"Text":"a","TEXT":"b"}', r"a.jsonl:1: both 'Text' and 'TEXT'"),
        ("a.jsonl", '{"text":"a"}'.encode("utf-16-le"), "--encoding utf-16-le"),
        ("a.jsonl", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.parquet", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.parquet", "", "cut short or corrupt"),
        ("a.jsonl.zst", '{"text":"a"}', "not zstd data"),
        ("a.json", '[{"text":"a"},\n{"text":"b"}', r"a.json:2: .*cut short"),
        ("a.json", '[{"text":"a"}\n{"text":"b"}]', r"a.json:2: broken JSON array"),
        ("a.csv", b"PK\x03\x04\x14\0", "Excel"),
        ("a.csv", 'id,text\n1,"open\n2,b\n', r"a.csv:2: a quote opens here"),
        ("a.csv", "id,text\n1,a\n2,b,c\n", r"a.csv:3: the row has 3 cells but the header has 2"),
        ("a.csv", "text,text\na,b\n", "two columns are named 'text'"),
        ("a.csv", "id;body\n1;a\n", "its columns are 'id', 'body'"),
        ("a.txt", "a\nżółć".encode("cp1250"), r"a.txt:2: .*--encoding"),
        ("a.docx", "", "unknown kind of file"),
    ],
)
def test_a_fault_is_named(tmp_path, name, content, message):
    with pytest.raises(DataError, match=message):
        read(file(tmp_path, name, content))


@pytest.mark.parametrize(
    "form", [*(f"packed-.jsonl{suffix}" for suffix in COMPRESSORS), "groups-.parquet", "stream-.arrow"]
)
@pytest.mark.parametrize("kept", [lambda size: size * 3 // 4, lambda size: size - 8])
def test_a_cut_file_stops_the_job_whatever_max_bad_allows(tmp_path, form, kept):
    path = save(tmp_path, form, [{"text": f"row {number}"} for number in range(5000 if "packed" in form else 50)])
    path.write_bytes(path.read_bytes()[: kept(path.stat().st_size)])
    with pytest.raises(DataError, match=f"{path.name}: cut short or corrupt"):
        read(path, max_bad=10**6)


@pytest.mark.parametrize(
    "content",
    [
        "Export of notes\n\nid,text\n1,a b\n2,c\n",
        "Export, 2026;;\n;;\n ID ; Text ;\n1;a b;\n;;\n2;c;\n",
        "sep=|\nid|text\r\n1|a b\r\n2|c",
        "id,text\r1,a b\r2,c\r",
        "text\na b\n\nc\n",
        'id,text,note\r1,a b,"two\nlines"\r2,c,\r',
        'id, "text"\n1, "a b"\n2, c\n',
    ],
)
def test_spreadsheets_are_read_as_people_save_them(tmp_path, content):
    path = file(tmp_path, "a.csv", content)
    assert texts(path) == ["a b", "c"]
    assert len(read(path, Rows())[0]) == 2


def test_a_tsv_with_no_quoting_keeps_its_quotes(tmp_path):
    assert texts(file(tmp_path, "a.tsv", 'id\ttext\n1\t"Yes," he said\n')) == ['"Yes," he said']


def test_plain_text_is_a_document_a_line_or_a_file(tmp_path):
    path = file(tmp_path, "a.txt", "\ufeff a \r\n \t\r\nb\u2028c\x0bd\n\n007")
    assert texts(path, unit_bytes=3) == [" a ", "b\u2028c\x0bd", "007"]
    assert texts(path, whole_files=True) == [" a \r\n \t\r\nb\u2028c\x0bd\n\n007"]


@pytest.mark.parametrize(("encoding", "text"), [("cp1250", "zażółć"), ("iso8859-7", "λόγος"), ("utf-16", "żλ")])
def test_legacy_encodings(tmp_path, encoding, text):
    assert texts(file(tmp_path, "a.txt", text.encode(encoding)), encoding=encoding) == [text]


def test_a_pretty_printed_record_that_is_broken_is_one_reject(tmp_path):
    broken = json.dumps({"text": "b", "list": [{"a": 1}, {"a": 2}]}, indent=2).replace('"b"', "b")
    found, reading = read(write_jsonl(tmp_path / "a.jsonl", [{"text": "a"}, broken, {"text": "c"}]), max_bad=1)
    assert (found, reading.rejects[0]["line"]) == (["a", "c"], 2)


def test_parquet_nulls_dictionaries_and_bytes(tmp_path):
    column = pa.array([b"a", None, b"\xff", b"a"])
    for kind in (column, column.view(pa.string()), column.view(pa.string()).dictionary_encode()):
        pq.write_table(pa.table({"text": kind}), tmp_path / "a.parquet")
        found, reading = read(tmp_path / "a.parquet", max_bad=1)
        assert (found, reading.rejects[0]["line"]) == (["a", "", "a"], 3)


@pytest.mark.parametrize("form", FORMS)
def test_the_record_limit_names_its_setting(tmp_path, form):
    path = save(tmp_path, form, [{"id": "1", "text": "a"}, {"id": "2", "text": "b" * 3000}])
    assert len(texts(path, max_record=4000)) == 2
    with pytest.raises(DataError, match="max_record"):
        read(path, max_record=2000, max_bad=9)


@pytest.mark.parametrize("around", ["{}\n", "[{}]"])
@pytest.mark.parametrize("depth", [200, 100_000])
def test_the_depth_limit_names_its_setting(tmp_path, around, depth):
    def nested(levels):
        record = '{"id": "1", "text": "' + "[" * 300 + '", "deep": ' + "[" * levels + "]" * levels + "}"
        return file(tmp_path, "a.json", around.format(record))

    assert len(texts(nested(199))) == 1
    with pytest.raises(DataError, match="max_depth"):
        read(nested(depth))


def test_a_job_that_loses_a_record_cannot_report(tmp_path):
    reading = Reading(ReadSettings(input=str(write_jsonl(tmp_path / "a.txt", ["a", "b"]))))
    list(reading.map(lambda batch: batch.count("kept", len(batch) - 1), TEXT))
    with pytest.raises(AssertionError, match="2 records were read"):
        reading.records()


def test_a_space_follows_each_separator_but_for_those_before_a_quote(tmp_path):
    assert texts(file(tmp_path, "a.csv", 'id, text\n1, one\n2,"two, three"\n3, "four"\n')) == [
        "one",
        "two, three",
        "four",
    ]


@pytest.mark.parametrize("name", ["Long Text", "longText", "LONG-TEXT"])
@pytest.mark.parametrize("form", ["lines-.jsonl", "groups-.parquet"])
def test_a_name_of_two_words_is_found_however_they_are_joined(tmp_path, form, name):
    path = save(tmp_path, form, [{"text": "a", name: "b", "_id": "c"}])
    reading = Reading(build(ReadSettings, {"input": path}))
    (batch,) = reading.batches(Columns(("long_text",), ("id",)))
    assert [column.tolist() for column in batch.columns.values()] == [["b"], [""]]


def test_a_look_at_the_data_hashes_no_file(tmp_path):
    reading = Reading(build(ReadSettings, {"input": write_jsonl(tmp_path / "a.jsonl", ROWS)}))
    assert sum(map(len, reading.batches(TEXT))) == len(ROWS) and reading.inputs() == {}
