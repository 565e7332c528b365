import datetime
import json
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

import tokmill
from tests.core.read.saved import FORMS, save
from tests.corpus.folds.leaks import PARTS, find_leaks, lines_of
from tests.corpus.folds.plain_folds import plain_fold
from tests.resealing import faults_once_resealed
from tests.support import ROOT, folder_bytes, read_json, write_jsonl
from tokmill import DataError, SettingsError

SAMPLE = ROOT / "data/samples/greek/corpus.jsonl"
# Four groups that can be held out, whatever is added to them.
BASE = [{"id": f"{name}0", "work": name, "tier": "pristine", "text": f"only {name}"} for name in "abcd"]
ALWAYS = {"id": "z", "work": "z", "tier": "z", "text": "train"}  # as a train-only record, it leaves no train empty

# Few words, so that runs repeat.
PLAIN = ["ἦν ", "Ην ", "λόγος ", "ΛΟΓΟΣ", "καὶ ", "ὁ, ", "θεός ", "x ", ". ", "·", ";!", "\n\n", "7 "]
BROKEN = ["λό-\nγος ", "θ[ε]ός ", "κα\xadὶ ", "ἦν-\n", "ἦ-\n\nν "]
texts = st.lists(st.sampled_from(PLAIN + BROKEN), max_size=16).map("".join)
corpus = st.lists(
    st.tuples(st.sampled_from([*"abcde", ""]), st.sampled_from(["pristine", "pristine", "bronze"]), texts), max_size=12
).map(lambda rows: BASE + [{"id": f"r{at}", "work": r[0], "tier": r[1], "text": r[2]} for at, r in enumerate(rows)])


def read_fold(folder, fold):
    return {part: [json.loads(line) for line in lines_of(folder, fold, part)] for part in PARTS}


def letters(records):
    return sum(character.isalpha() for record in records for character in record["text"])


@pytest.fixture
def folds(tmp_path):
    def run(rows=BASE, **options):
        return tokmill.folds(write_jsonl(tmp_path / "in.jsonl", rows), out=tmp_path / "out", **{"folds": 4} | options)

    return run


@given(corpus, st.integers(2, 4), st.integers(0, 4), st.sampled_from([0, 8]), st.booleans(), st.sampled_from([1, 300]))
def test_each_fold_and_its_metrics_equal_the_plain_twin(tmp_path_factory, rows, count, ngram, least, tiers, block):
    place, train_only = tmp_path_factory.mktemp("twin"), ["z", *["bronze"] * tiers]
    rows = [*rows, ALWAYS]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tokmill.corpus.folds.records.BLOCK_BYTES", block)
        patch.setattr("tokmill.core.store.partitions.ROWS_AT_ONCE", 16)
        options = {"folds": count, "ngram": ngram, "min_segment": least, "train_only": train_only}
        metrics = tokmill.folds(write_jsonl(place / "in.jsonl", rows), out=place / "out", **options)
    written = [read_fold(place / "out", fold) for fold in range(count)]
    bucket_of = {row["work"] or row["id"]: fold for fold in range(count) for row in written[fold]["test"]}
    filled = [row for row in rows if row["text"]]
    assert metrics["groups"] == len({row["work"] or row["id"] for row in filled if row["tier"] not in train_only})
    assert metrics["groups"] == len(bucket_of)

    for fold, parts in enumerate(written):
        given = {part: [] for part in PARTS}
        for row in filled:
            part = {fold: "test", (fold + 1) % count: "val"}.get(bucket_of.get(row["work"] or row["id"]), "train")
            if part == "train" or row["tier"] not in train_only:
                given[part].append(row)
        assert parts == plain_fold(*given.values(), ngram, least)

        found, ids = metrics[f"fold_{fold}"], {row["id"] for part in PARTS for row in parts[part]}
        assert all(found[part] == {"records": len(parts[part]), "letters": letters(parts[part])} for part in PARTS)
        cleaned = given["train"] + given["val"]
        assert found["touched"] == sum(row["id"] not in ids for row in cleaned)
        share = 1 - letters(parts["train"] + parts["val"]) / letters(cleaned)
        assert found["cut_share"] == pytest.approx(share, abs=1e-6)
        records = Counter(found["records"])
        assert records.pop("read") == len(rows) == records.total()
        assert records["kept"] == len({id.split("#")[0] for id in ids})
        assert records["train_only"] == len(filled) - len(cleaned) - len(given["test"])


@settings(max_examples=30)
@given(corpus, st.sampled_from(list(FORMS)), st.sampled_from([64, 500]), st.integers(1, 3))
def test_dirty_input_is_accounted_for_and_gives_the_same_bytes(tmp_path_factory, rows, form, unit_bytes, workers):
    place, options = tmp_path_factory.mktemp("same"), {"folds": 3, "ngram": 2, "min_segment": 3, "train_only": "z"}
    rows = [*rows, ALWAYS]
    dirty = write_jsonl(place / "dirty.jsonl", [*rows[:2], '{"text": [1]}', "", "{cut", {"text": None}, *rows[2:]])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tokmill.corpus.folds.records.BLOCK_BYTES", 200)
        metrics = tokmill.folds(dirty, out=place / "a", max_bad=2, **options)
        patch.setenv("TOKMILL_UNIT_BYTES", str(unit_bytes))
        tokmill.folds(save(place, form, rows), out=place / "b", workers=workers, **options)
    notes = ("manifest.json", "rejects.jsonl")
    assert folder_bytes(place / "a", notes) == folder_bytes(place / "b", notes)
    kept = sum(bool(row["text"]) for row in rows)
    assert metrics["records"] == {"read": len(rows) + 3, "kept": kept, "bad": 2, "empty": len(rows) + 1 - kept}
    assert tokmill.verify(place / "a")["ok"]


def test_a_shared_sentence_is_cut_and_the_rest_becomes_segments(folds, tmp_path):
    before, after, short = "Mill " * 19 + "ends.", "Rain " * 19 + "ends!", "Rain " * 19 + "end?"
    quoted = "One two three four five six seven eight"
    text = f"{before} {quoted}. {short} {quoted} nine; {after}"
    rows = [BASE[0] | {"text": "ONE, two three. four five six sévén eight"}, BASE[1] | {"text": text, "n": [1]}]
    folds([*rows, *BASE[2:]])
    segments = [rows[1] | {"id": f"b0#seg{at}", "text": text} for at, text in enumerate([before, after])]
    for parts in (read_fold(tmp_path / "out", fold) for fold in range(4)):
        sides = {row["work"]: PARTS.index(part) for part in PARTS for row in parts[part]}
        found = [row for part in PARTS for row in parts[part] if row["work"] == "b"]
        assert found == (segments if sides.get("a", 0) > sides["b"] else rows[1:])


QUOTED = "τὸν ἄρτον τοῦ γεωργοῦ ἐλάμβανον {} οἱ παῖδες."
BREAKS = [
    *(f"καθημε{hyphen}\nρινῶς" for hyphen in "-\xad\u2010\u2011\u2012\u2013\u2212\u2e17\ufe63\uff0d¬"),
    *(f"καθημε{gap}ρινῶς" for gap in ("-\r\n", "-\r", "- \n  ", " -\n", "- ", "-\n\n", "-\n“ ", "-\n15 ", "]-\n[")),
    *(f"καθημε{unseen}ρινῶς" for unseen in "\xad\u200b\u200d\u2060|"),
    *(
        f"καθ{pair[0]}ημε{pair[1]}ρινῶς"
        for pair in ("[]", "()", "{}", "<>", "⟨⟩", "〈〉", "⟦⟧", "⌊⌋", "⸢⸣", "⸂⸃", "‹›")
    ),
    "[κ]α\xadθη̣[[με]]-\nρινῶ<ς>",
]


def kept_of_a_copy(folds, tmp_path, held_out, copy, **options):
    """The texts that train keeps of `copy`, in the fold that tests on `held_out`."""
    folds([BASE[0] | {"text": held_out}, *BASE[1:], ALWAYS | {"text": copy}], train_only="z", min_segment=1, **options)
    parts = next(parts for at in range(4) if (parts := read_fold(tmp_path / "out", at))["test"][0]["id"] == "a0")
    assert parts["test"][0]["text"] == held_out
    return [row["text"] for row in parts["train"] if row["work"] == "z"]


@pytest.mark.parametrize("broken", BREAKS)
def test_a_broken_word_hides_no_quotation_on_either_side(folds, tmp_path, broken):
    for words in (
        (broken, "καθημερινῶς"),
        ("καθημερινῶς", broken),
        (broken, "κα-\nθημερινῶς"),
        (broken, "καθημε ρινῶς"),
    ):
        held_out, copy = map(QUOTED.format, words)
        if " ρινῶς" in copy and not broken.startswith("καθημε"):
            continue  # as written, it has other pieces
        kept = kept_of_a_copy(folds, tmp_path, f"ἀρχή. {held_out}", f"πρό-\nλογος. {copy} τ[έ]λος.")
        assert kept == ["πρό-\nλογος.", "τ[έ]λος."]


@pytest.mark.parametrize(
    ("held_out", "copy", "is_copy"),
    [
        ("a well-known mill", "a well-\nknown mill", True),
        ("a well-known mill", "a well-known mi-\nll", True),
        ("the 3 mills", "the 3 mil-\nls", True),
        ("the 3 mills", "the 3 m<il>ls", True),
        ("किताब पढ़ो", "क[ि]त\xadाब पढ़ो", True),
        ("किताब पढ़ो", "क[ु]त\xadाब पढ़ो", False),
        ("a mill", "a mi, ll", False),
        ("a mill", "a mi\nll", False),
        ("a mill", "a mi - ll", False),
        ("a mill", "a mi—\nll", False),
        ("12 mills", "1-\n2 mills", False),
    ],
)
def test_a_short_copy_is_known_through_its_breaks_and_only_those(folds, tmp_path, held_out, copy, is_copy):
    assert kept_of_a_copy(folds, tmp_path, held_out, copy) == [copy] * (not is_copy)


def test_a_segment_with_too_few_whole_words_for_a_run_is_still_a_copy(folds, tmp_path):
    held_out = [BASE[0] | {"text": "one two three"}, BASE[0] | {"id": "a1", "text": "two mills"}]
    copy = ALWAYS | {"text": "One two three. Two m[il]ls. One two three. The end."}
    folds([*held_out, *BASE[1:], copy], train_only="z", min_segment=1, ngram=3)
    parts = next(parts for at in range(4) if (parts := read_fold(tmp_path / "out", at))["test"] == held_out)
    assert parts["train"][-1] == copy | {"id": "z#seg0", "text": "The end."}


NEW = [{"title": "one work", "text": f"part {name}"} for name in "efg"]


@pytest.mark.parametrize("form", ["jsonl", "null", "csv", "txt", "appended"])
def test_a_part_of_the_input_without_the_group_column_is_refused(tmp_path, form):
    (corpus := tmp_path / "corpus").mkdir()
    write_jsonl(corpus / "old.jsonl", BASE + NEW * (form == "appended"))
    if form == "null":
        pq.write_table(pa.Table.from_pylist([{"work": None, "text": "e"}]), corpus / "new.parquet")
    elif form in ("csv", "txt"):
        (corpus / f"new.{form}").write_text("text\npart e\n")
    elif form != "appended":
        write_jsonl(corpus / "new.jsonl", NEW)
    cause = "old.jsonl:5: has 'title' but no 'work'" if form == "appended" else r"/new\.\w+: has no 'work'"
    with pytest.raises(DataError, match=f"{cause}.*--group ''"):
        tokmill.folds(corpus, out=tmp_path / "out", folds=3)
    assert not (tmp_path / "out").exists()
    assert tokmill.folds(corpus, out=tmp_path / "out", folds=3, group="")["groups"] > len(BASE)


def test_a_record_with_no_group_among_others_stands_alone(folds):
    assert folds([*BASE, {"text": "e"}, {"work": None, "text": "f", "title": "F"}])["groups"] == 6


@pytest.mark.parametrize("job", ["folds", "planes"])
@pytest.mark.parametrize("names", [("train", "test"), ("train", "val"), ("a/train-0", "a/validation-0")])
def test_a_held_out_split_joins_train_only_when_asked(tmp_path, job, names):
    for name, letters in zip(names, ("αβγδ", "εζ"), strict=True):
        rows = [{"work": letter, "tier": "pristine", "text": letter} for letter in letters]
        write_jsonl(tmp_path / f"corpus/{name}.jsonl", rows)

    def run(**options):
        options |= {"folds": 3} if job == "folds" else {}
        return getattr(tokmill, job)(tmp_path / "corpus", out=tmp_path / "out", **options)["records"]["kept"]

    with pytest.raises(DataError, match=f"split, {names[1]}.jsonl, would join train.*--splits train=.*--splits none"):
        run()
    assert (run(splits="train=train"), run(splits="none")) == (4, 6)


def test_a_short_copy_goes_though_it_has_no_run(folds, tmp_path):
    texts = ["猫が好き。", "猫が好き", "猫が好き!", " 猫が好き"]
    metrics = folds([*(row | {"text": text} for row, text in zip(BASE, texts, strict=True)), ALWAYS], train_only="z")
    assert metrics["fold_0"]["records"] == {"read": 5, "kept": 2, "duplicate": 3}
    assert [len(part) for part in read_fold(tmp_path / "out", 0).values()] == [1, 0, 1]


def test_the_seed_decides_the_buckets_and_the_order_of_the_input_does_not(folds, tmp_path):
    rows = [{"work": number % 12, "text": "word " * (20 + number)} for number in range(24)]

    def buckets(rows, seed):
        folds(rows, seed=seed, ngram=0)
        return [{row["work"] for row in read_fold(tmp_path / "out", fold)["test"]} for fold in range(4)]

    assert buckets(rows, 0) == buckets(rows[::-1], 0) != buckets(rows, 1)


def test_every_field_of_a_table_is_kept(tmp_path):
    extra = {"day": datetime.date(2020, 1, 2), "at": datetime.datetime(2020, 1, 2, 3), "raw": b"\xff", "n": 2**60}
    rows = [{"doc": {"body": f"{name} text {name}. shared words".encode(), "tags": [name]}} | extra for name in "abc"]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "in.parquet")
    options = {"folds": 3, "text": "doc.body", "group": "", "ngram": 2, "min_segment": 1}
    tokmill.folds(tmp_path / "in.parquet", out=tmp_path / "out", **options)
    (row,) = read_fold(tmp_path / "out", 0)["test"]
    (name,) = row.pop("doc")["tags"]
    assert row == {
        "day": "2020-01-02",
        "at": "2020-01-02T03:00:00",
        "raw": "/w==",
        "n": 2**60,
        "id": f"#{' abc'.index(name)}",
    }
    assert tokmill.verify(tmp_path / "out")["ok"]


def test_plain_text_has_a_group_a_line_and_says_so(tmp_path, caplog):
    (tmp_path / "in.txt").write_text("red\ngreen\nblue\n")
    assert tokmill.folds(tmp_path / "in.txt", out=tmp_path / "out", folds=3)["groups"] == 3
    assert "no record has a 'work'" in caplog.text and tokmill.verify(tmp_path / "out")["ok"]


def test_a_mistyped_tier_is_named(folds, caplog):
    folds(train_only=["bronce"])
    assert "'bronce', which is no record's tier" in caplog.text


@pytest.mark.parametrize(
    ("rows", "options", "error", "message"),
    [
        (BASE, {"folds": 5}, DataError, "has 4 group.*fewer than the 5 folds"),
        (BASE, {"train_only": ["pristine"]}, DataError, "has 0 group.*outside the train-only tiers"),
        (BASE, {"group": "wrok"}, DataError, "no column 'wrok'; its columns are 'id', 'work'"),
        ([{"text": "a"}], {"train_only": ["bronze"]}, DataError, "no column 'tier'"),
        ([{"text": ""}], {}, DataError, "no usable record"),
        ([*BASE, {"text": "a", "work": ["x"]}], {}, DataError, "in.jsonl:5: 'work' must be text"),
        (BASE, {"folds": 1}, SettingsError, "at least 2"),
        (BASE, {"text": "work"}, SettingsError, "other than id and the group's"),
    ],
)
def test_refusals_leave_nothing(folds, tmp_path, rows, options, error, message):
    with pytest.raises(error, match=message):
        folds(rows, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["in.jsonl"]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda parts: parts["train"][:1], "fold_1: train and val share a group"),
        (lambda parts: [parts["val"][0] | {"tier": "bronze"}], "fold_1: val holds a train-only tier"),
        (lambda parts: [], "fold_1: val does not hold the records that the metrics count"),
        (lambda parts: [*parts["val"], 7], "fold_1: val has a line that is no record"),
    ],
)
def test_verify_finds_a_broken_rule_under_sound_hashes(folds, tmp_path, change, fault):
    folds(train_only=["bronze"])
    lines = "".join(json.dumps(row) + "\n" for row in change(read_fold(tmp_path / "out", 1)))
    (tmp_path / "out/fold_1/val.jsonl.zst").write_bytes(zstandard.compress(lines.encode()))
    assert faults_once_resealed(tmp_path / "out") == fault


def test_the_leak_check_finds_what_is_left_in(tmp_path):
    tokmill.folds(SAMPLE, out=tmp_path)
    assert find_leaks(tmp_path, 10)[0] == []
    tokmill.folds(SAMPLE, out=tmp_path, ngram=0)
    assert {kind for *_, kind in find_leaks(tmp_path, 10)[0]} == {"run"}
    tokmill.folds(SAMPLE, out=tmp_path, group="")
    assert {kind for *_, kind in find_leaks(tmp_path, 10)[0]} == {"group"}


@pytest.mark.corpora
def test_ten_folds_of_the_greek_corpus_leak_nothing(corpora, tmp_path):
    train_only = ["repaired", "bronze"]
    metrics = tokmill.folds(corpora / "greek", out=tmp_path, train_only=train_only)
    leaks, written = find_leaks(tmp_path, 10)
    assert leaks == []

    with zstandard.open(corpora / "greek/corpus.jsonl.zst", "rt", encoding="utf-8") as lines:
        source = {row["id"]: row for row in map(json.loads, lines)}
    tested = [row for parts in written for row in parts["test"]]
    assert len(tested) == len({row["id"] for row in tested})
    assert {row["id"]: row for row in tested} == {
        id: row for id, row in source.items() if row["tier"] not in train_only
    }
    sizes = [sum(len(row["text"]) for row in parts["test"]) for parts in written]
    assert max(sizes) < 1.02 * min(sizes)
    whole = sum(len(row["text"]) for row in source.values())
    for fold, parts in enumerate(written):
        kept = sum(len(row["text"]) for part in PARTS for row in parts[part])
        assert 0.97 < kept / whole < 1 and 0 < metrics[f"fold_{fold}"]["cut_share"] < 0.03


@pytest.mark.parametrize("stop", ["।", "።", "。", "؟", "۔", "։", "។", "။", "།"])
def test_a_shared_sentence_costs_only_itself_in_any_script(folds, tmp_path, stop):
    shared = "one two three four five six seven eight"
    rows = [{"id": w, "work": w, "text": f"before {w}{stop} {shared}{stop} {w} after{stop}"} for w in "abcd"]
    folds(rows, min_segment=1)
    train = read_fold(tmp_path / "out", 0)["train"]
    assert ["before" in row["text"] for row in train] == [True, False] * 2 and "one" not in str(train)


@pytest.mark.parametrize(
    "form", ["What is {} + {}?", "Q: What is the sum of {} and {}? A: Add them up", "πόσα {} καὶ {};", "x {} - {}"]
)
def test_sums_that_differ_only_in_digits_are_no_copies(folds, form):
    rows = [{"text": form.format(at, at + 1000)} for at in range(300)]
    assert folds(rows, group="")["fold_0"]["records"] == {"read": 300, "kept": 300}


def test_a_lopsided_fold_brings_a_warning_and_an_empty_train_is_refused(folds, caplog):
    folds([*BASE, {"work": "a", "text": "long " * 100}])
    assert "the folds are lopsided" in caplog.text
    with pytest.raises(DataError, match="fold_0 would have an empty train"):
        folds([row | {"text": "the same"} for row in BASE])


@pytest.mark.parametrize("ids", [range(4), [None] * 4, [7, None, "x", 8.0]])
def test_ids_are_of_one_type_and_distinct(folds, tmp_path, ids):
    rows = [{"work": w, "text": f"before {w}. so it is. {w} after."} for w in "abcd"]
    folds([row | ({} if id is None else {"id": id}) for row, id in zip(rows, ids, strict=True)], ngram=3, min_segment=1)
    written = [row["id"] for part in read_fold(tmp_path / "out", 0).values() for row in part]
    assert len(set(written)) == len(written) == 7 and pa.array(written).type == pa.string()


@pytest.mark.parametrize(("page", "checked"), [({}, ["play", "work"]), ({"work": "w0"}, ["play"])])
def test_each_source_may_have_its_own_group(tmp_path, page, checked):
    for source, column in (("novels", "work"), ("drama", "play")):
        rows = [{column: f"{column[0]}{at % 4}", "text": f"{source} {at}"} for at in range(20)]
        write_jsonl(tmp_path / f"in/{source}.jsonl", rows)
    write_jsonl(tmp_path / "in/web.jsonl", [page | {"text": f"web {at}"} for at in range(20)])
    options = {"out": tmp_path / "out", "folds": 4, "ngram": 0}
    assert tokmill.folds(tmp_path / "in", group=["novels=work", "drama=play"], **options)["groups"] == 4 + 4 + 20
    for fold in range(4):
        tested = [row["text"].split() for row in read_fold(tmp_path / "out", fold)["test"]]
        assert set(Counter((source, int(at) % 4) for source, at in tested if source != "web").values()) == {5}
    assert read_json(tmp_path / "out/manifest.json")["details"]["group_columns"] == checked
    assert tokmill.verify(tmp_path / "out")["ok"]
    with pytest.raises(DataError, match="work"):
        tokmill.folds(tmp_path / "in", group={"drama": "work"}, **options)
