"""Which records stay, with the faults that other tools have had."""

import base64
import json
import random

import pytest
import yaml

import tokmill
from tests.corpus.clean.cleaning import ENGLISH, POLISH, clean, prose
from tests.support import write_jsonl
from tokmill.core.base.errors import DataError, SettingsError


def chat(*texts, system=None, **fields):
    turns = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
    return {"messages": [{"role": "system", "content": system}] * bool(system) + turns, **fields}


def test_basic_drops_junk_and_nothing_else(tmp_path):
    noise = random.Random(0).randbytes(600)
    junk = {
        "Buy now!\n" * 40: "max_repetition",
        "ha" * 300: "max_repetition",
        "😀" * 100_000: "max_repetition",
        POLISH.encode().decode("cp1252", "replace"): "max_mojibake",
        "Привет, как твои дела сегодня?".encode("cp1251").decode("latin-1"): "max_mojibake",
        POLISH.encode("cp1250").decode("utf-8", "replace"): "max_unreadable",
        base64.encodebytes(noise).decode(): "max_encoded",
        noise.hex(" "): "max_encoded",
        " \n": "empty",
    }
    good = [POLISH, "CZĘŚĆ RÓŻNYCH SPRAW", "ok", "猫が好きです。", "def f(x):\n    return {x: [1, 2]}"]
    good.append(" ".join(prose(at) for at in range(9)) + " itâ€™s itâ€™s")
    done = clean(tmp_path, [*junk, *good])
    assert done.reasons == dict(enumerate(junk.values())) and done.texts == good


def test_likeness_does_not_pass_along_a_chain(tmp_path):
    words = prose(1, 124).split()
    windows = [" ".join(words[start : start + 104]) for start in (0, 10, 20)]
    done = clean(tmp_path, [*windows, windows[1]])
    assert done.texts == windows[::2]
    assert [(each["reason"], each["detail"]) for each in done.removed] == [
        ("near_copy", "in.jsonl:1, similarity 0.818")
    ] * 2


def test_texts_shorter_than_a_shingle(tmp_path):
    assert clean(tmp_path, ["red fox", "blue owl", "red fox", "!!!", "???"]).reasons == {2: "exact_copy"}


@pytest.mark.parametrize(
    ("dedup", "reasons"), [("near", ["near_copy", "exact_copy"]), ("exact", ["exact_copy"]), ("none", [])]
)
def test_case_spacing_and_punctuation_hide_no_copy(tmp_path, dedup, reasons):
    done = clean(tmp_path, [POLISH, POLISH.upper().replace(",", "").replace(" ", " \n"), POLISH], dedup=dedup)
    assert list(done.reasons.values()) == reasons


def test_marks_tell_words_apart(tmp_path):
    assert not clean(tmp_path, ["ma mà má mã mạ mả", "ma ma ma ma ma ma", "कल काम", "कुल कम"]).removed


def test_a_copy_of_a_dropped_record_stays(tmp_path):
    text = prose(2, 200)
    assert clean(tmp_path, [text + "\0" * 99, text]).reasons == {0: "max_unreadable"}


def test_the_held_out_copy_stays(tmp_path):
    one, other = prose(3), prose(4)
    files = {"train.jsonl": [one, other, prose(5)], "validation.jsonl": [one + "!", other], "test.jsonl": [one]}
    done = clean(tmp_path, files)
    kept = {
        split: [r["text"] for r in tokmill.read_records(done.out, split)] for split in ("train", "validation", "test")
    }
    assert kept == {"train": [prose(5)], "validation": [other], "test": [one]}


def test_many_pages_from_one_template_keep_their_own_copies_found(tmp_path):
    pages = [f"{prose(0, 100)} {prose(at, 30)}" for at in range(1, 400)]
    assert clean(tmp_path, [*pages, pages[0] + " more"]).reasons == {399: "near_copy"}


def test_a_shared_system_prompt_or_tool_list_makes_no_copies(tmp_path):
    tools = [{"type": "function", "function": {"name": "f", "description": prose(9, 300)}}]
    first, second = (chat(prose(at, 10), prose(-at, 11), system=prose(8, 300), tools=tools) for at in (1, 2))
    shouted = chat(prose(1, 10).upper(), prose(-1, 11), system=prose(8, 300), tools=tools)
    done = clean(tmp_path, [first, second, first, shouted])
    assert done.kept == [first, second] and done.reasons == {2: "exact_copy", 3: "near_copy"}
    assert done.metrics["sources"]["in"]["conversations"] == 4


def test_conversations_are_copies_across_formats_and_only_if_prompt_and_reply_both_are(tmp_path):
    long = prose(1, 300)
    sharegpt = {"conversations": [{"from": "human", "value": long}, {"from": "gpt", "value": "Yes."}]}
    files = {
        "a.jsonl": [
            chat(long, "Yes."),
            chat(long, "No."),
            chat(long, "Yes.", system="Be brief."),
            {"question": "Why?", "answer": "So."},
        ],
        "b.jsonl": [sharegpt],
        "c.jsonl": [{"prompt": long, "response": "No."}],
    }
    assert [(each["file"], each["detail"]) for each in clean(tmp_path, files).removed] == [
        ("b.jsonl", "a.jsonl:1"),
        ("c.jsonl", "a.jsonl:2"),
    ]


def test_a_further_column_with_wording_tells_records_apart_and_a_label_does_not(tmp_path):
    rows = [
        {
            "question": "Which is true?",
            "answer": "B",
            "choices": choices,
            "id": f"no {at}",
            "made": f"2020-01-0{at} 12:00",
            "set": name,
        }
        for at, (choices, name) in enumerate([(["1", "2"], "a"), (["3", "4"], "a"), (["1", "2"], "b")], 1)
    ]
    assert clean(tmp_path, rows).reasons == {2: "exact_copy"}


@pytest.mark.parametrize("as_turns", [False, True])
def test_pairs_that_share_a_prompt_are_no_copies(tmp_path, as_turns):
    def side(reply):
        return (
            chat(prose(1, 300), reply)["messages"] if as_turns else f"\n\nHuman: {prose(1, 300)}\n\nAssistant: {reply}"
        )

    pairs = [{"chosen": side(prose(2, 9)), "rejected": side(prose(other, 9))} for other in (3, 4, 3)]
    assert clean(tmp_path, pairs).reasons == {2: "exact_copy"}


def test_a_paragraph_in_capitals_keeps_its_language(tmp_path):
    for code in ("pl", "pol", "pol_Latn", "de,PL"):
        done = clean(
            tmp_path,
            {"a.jsonl": [POLISH.upper(), ENGLISH], "b.jsonl": [chat("Co robi młyn?", POLISH, system=ENGLISH * 5)]},
            language=code,
        )
        assert [(each["row"], each["reason"], each["detail"]) for each in done.removed] == [(2, "language", "en")]
    assert done.metrics["languages"] == {"en": 1, "pl": 2}


def test_benchmarks(tmp_path):
    instruction, questions = prose(0, 20), [prose(at, 30) for at in range(1, 6)]
    rows = [{"instruction": instruction, "question": f"{prose(99, 40)} {q}", "answer": "yes it is"} for q in questions]
    rows[4]["choices"] = [prose(7, 9), "https://example.com/a/b/c/d/e/f/g/h/i/j/k/l/m"]
    against = write_jsonl(tmp_path / "quiz.jsonl", rows)
    words = questions[2].split()
    pages = [
        f"{prose(10)} {instruction} {prose(99, 40)} yes it is {rows[4]['choices'][1]}",
        f"{prose(11)} {questions[0]} {questions[1]}",
        f"{prose(12)} {', '.join(words[:16]).upper()}",
        f"{prose(13)} {' '.join(words[:15])}",
        f"{prose(14)} {prose(7, 8)}",
        f"{prose(15)} {prose(7, 9)}",
    ]
    done = clean(tmp_path, {"a.jsonl": pages, "b.jsonl": [chat(questions[3], "No idea.")]}, against=against)
    assert [(each["row"], each["detail"]) for each in done.removed] == [
        (2, "quiz.jsonl:1 question, 100% of its words"),
        (3, "quiz.jsonl:3 question, 53% of its words"),
        (6, "quiz.jsonl:5 choices.0, 100% of its words"),
        (1, "quiz.jsonl:4 question, 100% of its words"),
    ]
    assert done.metrics["benchmarks"] == {"quiz": {"leaked": 5, "items": 6, "too_short": 6, "shared": 5}}
    assert clean(tmp_path, pages, against=against, against_text="question").reasons == {1: "benchmark", 2: "benchmark"}
    with pytest.raises(DataError, match="holds no item"):
        clean(tmp_path, pages, against=against, against_text="answer")


def test_repeated_lines_go_but_not_a_text_that_is_there_three_times(tmp_path):
    article = "\n".join(prose(at, 20) for at in range(20, 30))
    pages = [f"Home | About\n{prose(at)}\n}}\n We use cookies. " for at in range(3)]
    done = clean(
        tmp_path,
        [*pages, "Home | About", article, article, article + "\nmore", "twice\na", "twice\nb\ntwice"],
        repeated_lines=3,
    )
    assert done.texts == [*(f"{prose(at)}\n}}" for at in range(3)), article, "twice\na", "twice\nb\ntwice"]
    assert done.reasons == {3: "only_repeated_lines", 5: "exact_copy", 6: "near_copy"}
    assert done.metrics["repeated_lines"] == {"distinct": 2, "stripped": 6}


def test_english_rules_on_polish_bring_a_warning_and_its_remedy_works(tmp_path, caplog):
    files = {"law.jsonl": [POLISH], "web.jsonl": [ENGLISH, "Too short.", ENGLISH[4:] + " " + prose(1) + "."]}
    done = clean(tmp_path, files, rules="fineweb")
    assert [(e["file"], e["reason"], e["detail"]) for e in done.removed] == [
        ("law.jsonl", "min_stop_words", "0 is below 2"),
        ("web.jsonl", "min_words", "2 is below 50"),
    ]
    assert "min_stop_words drops 100% of law. The stop words are for English, and its language is pl;" in caplog.text
    assert "of web" not in caplog.text
    assert done.metrics["sources"]["law"]["bytes"] == {
        "read": len(POLISH.encode()),
        "kept": 0,
        "min_stop_words": len(POLISH.encode()),
    }

    numbers = {"dup_line_frac": 0.3, "line_punct_thr": 0.1, "new_line_ratio": 0.2}
    numbers |= {"max_avg_word_length": 12, "min_avg_word_length": 3}
    file = numbers | {
        "max_non_alpha_words_ratio": 0.7,
        "top_n_grams": [[2, 0.2]],
        "dup_n_grams": [[5, 0.2]],
        "stopwords": ["a", "po", "no"],
    }
    (tmp_path / "pol_Latn.yml").write_text(yaml.safe_dump(file))
    for rules in (
        "fineweb,law.min_stop_words=off",
        ["fineweb", "law=basic"],
        {"preset": "fineweb", "law": {"stop_words": ["na", "oraz"]}},
        {"preset": "fineweb", "law": tmp_path / "pol_Latn.yml"},
    ):
        assert [each["row"] for each in clean(tmp_path, files, rules=rules).removed] == [2]


def test_word_rules_leave_a_script_without_spaces_alone_and_say_so(tmp_path, caplog):
    text = "".join(map(chr, random.Random(0).sample(range(0x4E00, 0x6000), 90))) + "。"
    assert clean(tmp_path, [text], rules="fineweb").texts == [text]
    assert "written without spaces: 1 of in" in caplog.text


def test_a_value_at_its_limit_stays(tmp_path):
    texts = ["\n".join(["same"] * (1 + repeats) + prose(repeats, 9 - repeats).split()) for repeats in (3, 4)]
    done = clean(tmp_path, texts, rules="none,max_repeated_lines=30%")
    assert [(each["row"], each["detail"]) for each in done.removed] == [(2, "0.4 is above 0.3")]
    assert json.loads((done.out / "manifest.json").read_text())["details"]["rules"] == {
        "in": {"preset": "none", "max_repeated_lines": 0.3}
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rules": "finweb"}, "did you mean 'fineweb'"),
        ({"rules": "min_word=3"}, "unknown limit 'min_word'; did you mean 'min_words'"),
        ({"rules": "max_repeated_lines=30"}, "a share such as 0.3 or 30%"),
        ({"rules": "gopher,max_words=9"}, "nothing could stay"),
        ({"rules": "web.min_words=3"}, "there is no source 'web'"),
        ({"rules": "missing.yml"}, "No such file"),
        ({"language": "polish"}, "does not know 'polish'"),
        ({"language": "tlh"}, "does not know 'tlh'"),
        ({"redact": "phone"}, "one of email, ip, card, iban"),
        ({"against_text": "question"}, "name the benchmark too"),
        ({"filter": "mine.py"}, "must be FILE.py:NAME"),
    ],
)
def test_bad_settings(tmp_path, settings, message):
    with pytest.raises(SettingsError, match=message):
        clean(tmp_path, [ENGLISH], **settings)
    assert not (tmp_path / "out").exists()
