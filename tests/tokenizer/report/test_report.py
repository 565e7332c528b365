import shutil

import pytest

import tokmill
from tests.support import SENTENCES, write_jsonl
from tokmill.tokenizer.report.figures import shown
from tokmill.tokenizer.report.page import displayed

SCRIPT = '</script><img src="x" onerror="alert(1)">'
HEBREW = "הטחנה טוחנת קמח"


def test_a_token_shows_what_would_be_unseen():
    assert displayed(b" a\xe7\x8c") == [("space", " "), ("text", "a"), ("bytes", "E7 8C")]
    assert displayed("\u202e\n\ufffd".encode()) == [("code", "U+202E \\n"), ("text", "\ufffd")]


def test_a_share_is_not_rounded_to_none_or_all():
    assert [shown(share, ".1%") for share in (0, 1e-5, 0.99999, 1, None)] == ["0.0%", "<0.1%", ">99.9%", "100.0%", "–"]


@pytest.mark.full
def test_the_report_in_chromium(tmp_path, small_tokenizer):
    from playwright.sync_api import sync_playwright

    texts = {SCRIPT: SCRIPT, "hebrew": HEBREW, "cat": "猫\u202e", "long" * 40: "x" * 400, "english": SENTENCES[0]}
    corpus = write_jsonl(tmp_path / "text.jsonl", [{"source": name, "text": text} for name, text in texts.items()])
    tokmill.train(corpus, out=tmp_path / "whole", vocab_size=600, min_frequency=1, holdout=0, pattern=r"[^ ]+| ")
    report = tmp_path / "report.html"
    metrics = tokmill.compare(corpus, tokenizer=f"<b>&={tmp_path / 'whole'}", baseline=small_tokenizer, html=report)

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.goto(report.as_uri())

        assert page.title() == "Tokenizer comparison" and page.locator("script, img").count() == 0
        assert page.locator("#ranking .name").all_inner_texts() == ["<b>&", "small"]
        assert f"{metrics['tokenizers']['<b>&']['fewer_tokens_than_baseline_low']:.3f}" in page.inner_text("#ranking")
        assert page.locator("#sources h3").all_inner_texts() == sorted(texts)
        assert page.locator("#curve circle").count() == 2
        assert "was trained on 5 of these documents" in page.inner_text("header")
        assert {"</script><img", "הטחנה", "E7", "猫U+202E"} <= set(page.locator(".token").all_text_contents())
        words = page.locator(".tokens[dir=rtl]").first.locator(".token")
        assert "".join(words.all_text_contents()) == HEBREW
        assert words.first.bounding_box()["x"] > words.last.bounding_box()["x"]
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width
        assert (requests, complaints) == ([report.as_uri()], [])
