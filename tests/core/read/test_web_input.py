import gzip
import random
import re
import subprocess
import sys

import pytest
import zstandard

import tokmill
from benchmarks.peers.extract import mean_f1
from tests.crawls import DATE, page, record, request, response, write_archive
from tests.marks import examples, files_holding, words
from tests.support import write_jsonl
from tokmill.core.engine.processes import Processes
from tokmill.core.engine.reading import Reading
from tokmill.core.read import web_pages
from tokmill.core.read.batch import Rows
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.web_archives import library_versions

POLISH = "Zażółć gęślą jaźń, bo późną nocą żółwie śpią pod mostem. " * 8 + "Koniec"
RUSSIAN = "Поздно вечером старый смотритель маяка записывал в тетрадь названия кораблей. " * 8 + "Конец"


def crawl(path, pages=12):
    rng = random.Random(path.name)
    records = [record("warcinfo", b"software: test\r\n")]
    for number in range(pages):
        records += [
            request(),
            response(page(words(rng, 60)), url=f"https://example.com/{number}", id=f"<urn:{number}>"),
        ]
    return write_archive(path, [*records, response("", "Location: /", "301 Moved")])


@pytest.mark.parametrize("name", ["a.warc", "a.warc.gz", "a.warc.zst"])
def test_a_page_is_its_main_text_with_url_date_and_id(tmp_path, name):
    path = write_archive(
        tmp_path / name, [request(), response(page(POLISH), url="<http://a.pl/x>"), record("metadata")]
    )
    if name.endswith(".zst"):
        path.write_bytes(zstandard.compress(path.read_bytes()))
    records = tokmill.read_records(path)
    assert list(records) == [{"text": POLISH, "url": "http://a.pl/x", "date": DATE, "id": "<urn:uuid:1>"}]
    assert records.counts == {"read": 3, "kept": 1, "metadata": 1, "request": 1}


def test_a_wet_file_is_read_as_it_is(tmp_path):
    text = "Home\nShop\n<b>Żółw</b>\n"
    write_archive(
        tmp_path / "cc-00001.warc.wet.gz", [record("warcinfo"), record("conversion", text.encode(), "text/plain")]
    )
    metrics = tokmill.clean(tmp_path, out=tmp_path / "out", rules="none")
    assert metrics["sources"]["cc"]["records"] == {"read": 2, "kept": 1, "warcinfo": 1}
    assert [each["text"] for each in tokmill.read_records(tmp_path / "out")] == [text]


PACKED, HTML = gzip.compress(page(POLISH).encode()), "Content-Type: text/html"
CHUNKED = b"%x\r\n%s\r\n0\r\n\r\n" % (len(PACKED), PACKED)
CODED = f"{HTML}\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked"
CASES = {
    "chunks of gzip": (response(CHUNKED, CODED), POLISH),
    "decoded by the crawler": (response(page(POLISH), CODED), POLISH),
    "not as its headers say": (response(b"\x01\x02", CODED), "unreadable"),
    "a quoted charset": (response(page(POLISH).encode("cp1250"), f'{HTML}; Charset="Windows-1250"'), POLISH),
    "a charset in the page": (response(page(POLISH, "<meta charset=iso-8859-2>").encode("iso8859-2")), POLISH),
    "an unknown charset": (response(page(POLISH), f"{HTML}; charset=nonsense"), POLISH),
    "no charset": (response(page(RUSSIAN).encode("cp1251")), RUSSIAN),
    "a byte order mark": (response(page(POLISH).encode("utf-16"), f"{HTML}; charset=latin1"), POLISH),
    "Windows' Japanese": (response(page("①灯台").encode("cp932"), f"{HTML}; charset=Shift_JIS"), "①灯台"),
    "Windows' Korean": (response(page("똠방", "<meta charset=euc-kr>").encode("cp949")), "똠방"),
    "escapes": (response(page("灯台の夜", "<meta charset=iso-2022-jp>").encode("iso2022_jp")), "灯台の夜"),
    "a cut character": (response(f"<p>{POLISH}ż".encode()[:-1]), POLISH),
    "a stray byte": (response(f"<p>{POLISH}".encode() + b"\xff!", f"{HTML}; charset=utf-8"), f"{POLISH}\ufffd!"),
    "a short page": (response(page("Closed today.")), "Closed today."),
    "no content type": (response(page(POLISH), "Server: a"), POLISH),
    "a resource": (record("resource", page(POLISH).encode(), "text/html"), POLISH),
    "a redirect": (response(page(POLISH), status="302 Found"), "redirect"),
    "not found": (response(page(POLISH), status="404 Not Found"), "http_error"),
    "a picture": (response(b"<svg/>", "Content-Type: image/svg+xml"), "other_media"),
    "a PDF called HTML": (response(b"%PDF-1.4 stream"), "other_media"),
    "a name's look-up": (record("response", b"example.com. 1 IN A", "text/dns"), "other_media"),
    "a revisit": (record("revisit"), "revisit"),
    "endless nesting": (response("<div>" * 50_000), "too_deep"),
    "deep nesting": (response("<div>" * 20_000 + "</div>" * 20_000), "too_deep"),
    "many line breaks": (response("<p>End" + "<br>" * 11_000), "End"),
    "a bomb": (response(gzip.compress(b"<p>" + b"a" * 2**20), f"{HTML}\r\nContent-Encoding: gzip"), "too_large"),
    "a long page": (response("<p>" + "a" * 2**20), "too_large"),
    "a long film": (response(b"a" * 2**20, "Content-Type: video/mp4"), "other_media"),
}


@pytest.mark.parametrize("case", CASES)
def test_each_record_gives_its_text_or_a_reason(tmp_path, case):
    records = Reading(ReadSettings(input=str(write_archive(tmp_path / "a.warc", CASES[case][:1])), max_record=2**19))
    (batch,) = records.batches(Rows())
    assert [*(row["text"] for row in batch.rows), *batch.tally.skipped] == [CASES[case][1]]


@pytest.mark.parametrize("name", ["a.wet", "a.wet.gz"])
def test_a_cut_anywhere_within_a_record_is_an_error(tmp_path, name):
    records = [request(), record("metadata"), record("conversion", b"One.\r\n\r\nTwo.\n", "text/plain")]
    ends = [write_archive(tmp_path / name, records[:count]).stat().st_size for count in (1, 2, 3)]
    whole = (path := tmp_path / name).read_bytes()
    reading = Reading(ReadSettings(input=str(path)))
    for cut in set(range(len(whole))) - set(ends):
        path.write_bytes(whole[:cut])
        with pytest.raises(tokmill.DataError, match=f"{name}: cut short"):
            list(reading.batches(Rows()))


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.jsonl"])
@pytest.mark.parametrize("whole_files", [False, True])
def test_an_archive_under_another_name_is_never_read_as_lines(tmp_path, name, whole_files):
    with pytest.raises(tokmill.DataError, match=r"is a web archive; name it \.warc"):
        list(tokmill.read_records(crawl(tmp_path / name, 1), whole_files=whole_files))


def test_without_the_extra_the_message_says_how_to_install_it(tmp_path, monkeypatch):
    library_versions.cache_clear()
    monkeypatch.setitem(sys.modules, "resiliparse", None)
    with pytest.raises(tokmill.SettingsError, match=re.escape("pip install '.[web]'")):
        tokmill.clean(crawl(tmp_path / "a.warc"), out=tmp_path / "out")


def test_html_is_data_only_in_a_source_with_no_other(tmp_path, caplog):
    write_jsonl(tmp_path / "wiki/2024/a.jsonl", [{"text": "A row."}])
    for name in ("index.html", "wiki/index.html", "site/a.html", "site/deep/b.htm"):
        write_archive(tmp_path / name, [page(POLISH).encode()])
    found = list(tokmill.read_records(tmp_path))
    pages = [{"text": POLISH, "url": None, "date": None, "id": name} for name in ("site/a.html", "site/deep/b.htm")]
    assert found == [*pages, {"text": "A row."}]
    assert "HTML beside other data" in caplog.text and "index.html, wiki/index.html" in caplog.text
    assert (
        list(tokmill.read_records(tmp_path / "site", columns=["text"], whole_files=True))
        == [{"text": page(POLISH)}] * 2
    )


def test_equal_pages_keep_their_own_names_in_stored_parts(tmp_path, monkeypatch, small_tokenizer):
    monkeypatch.setenv("TOKMILL_PARTS", str(tmp_path / "parts"))
    for name in ("a.html", "b.html"):
        write_archive(tmp_path / "site" / name, [page(POLISH).encode("cp1250")])
        tokmill.shard(tmp_path / "site", tokenizer=small_tokenizer, out=tmp_path / "out", holdout=0, encoding="cp1250")
    assert [(text.count(POLISH), origin["id"]) for text, origin in examples(tmp_path / "out")["train"]] == [
        (1, "a.html"),
        (1, "b.html"),
    ]


def test_our_own_reports_are_never_data(tmp_path, small_tokenizer):
    chats = write_jsonl(tmp_path / "chats.jsonl", [{"prompt": "Hello there", "response": "Good day"}])
    write_archive(tmp_path / "site/a.html", [page(POLISH).encode()])
    tokmill.compare(
        tmp_path / "site", tokenizer=[small_tokenizer], baseline=small_tokenizer, html=tmp_path / "site/b.html"
    )
    tokmill.clean(chats, out=tmp_path / "c", rules="none")
    tokmill.sft(chats, out=tmp_path / "s", tokenizer=small_tokenizer, chat_template="chatml", holdout=0)
    for report in (tmp_path / "c/report.html", tmp_path / "s/masks.html"):
        report.rename(tmp_path / "site" / report.name)
    for whole_files in (False, True):
        assert len(list(tokmill.read_records(tmp_path / "site", whole_files=whole_files))) == 1
    with pytest.raises(tokmill.DataError, match="is a report that tokmill wrote"):
        tokmill.read_records(tmp_path / "site/masks.html")


@pytest.fixture
def extracted(monkeypatch):
    """Lists each page that is extracted, which then happens in this process."""
    pages, main_text = [], web_pages._main_text
    monkeypatch.setattr(Processes, "__call__", lambda self, function, *arguments: function(*arguments))
    monkeypatch.setattr(web_pages, "_main_text", lambda html: pages.append(html) or main_text(html))
    monkeypatch.setenv("TOKMILL_UNIT_BYTES", "3000")
    return pages


def test_with_no_store_a_job_of_several_passes_extracts_once(tmp_path, extracted):
    metrics = tokmill.clean(crawl(tmp_path / "a.warc.gz"), out=tmp_path / "out", rules="none", repeated_lines=3)
    account = {"read": 26, "kept": 12, "redirect": 1, "request": 12, "warcinfo": 1}
    assert metrics["records"] == metrics["sources"]["a"]["records"] == account and len(extracted) == 12
    assert tokmill.verify(tmp_path / "out")["ok"]


def test_a_file_is_extracted_once_for_all_rules_and_jobs(tmp_path, extracted, monkeypatch, small_tokenizer):
    monkeypatch.setenv("TOKMILL_PARTS", str(tmp_path / "parts"))
    raw, out = crawl(tmp_path / "raw/a.warc.gz").parent, tmp_path / "out"
    for settings in ({}, {}, {"redact": ["email"]}, {"repeated_lines": 3}):
        tokmill.clean(raw, out=out, rules="none", **settings)
        tokmill.parts(prune=True)
    tokmill.shard(raw, tokenizer=small_tokenizer, out=tmp_path / "shards")
    tokmill.map_records(lambda row: True, raw, out=tmp_path / "mapped")
    assert len(extracted) == 12
    crawl(raw / "b.warc", 3)
    tokmill.clean(raw, out=out, rules="none")
    assert len(extracted) == 15


def test_a_blocked_page_stays_in_the_store_alone_until_its_archive_goes(tmp_path, extracted, monkeypatch):
    monkeypatch.setenv("TOKMILL_PARTS", str(parts := tmp_path / "parts"))
    secret = [response(page(f"Hush. {POLISH}"), url=url) for url in ("https://a.pl/cv", "https://mirror.pl/")]
    raw, out = crawl(tmp_path / "raw/a.warc").parent, tmp_path / "out"
    write_archive(raw / "b.warc", [request(), *secret])
    (tmp_path / "list.txt").write_text("https://a.pl/cv\n")
    settings = {"rules": "none", "block": [tmp_path / "list.txt"], "where": "date >= 2024-01-01"}
    account = tokmill.clean(raw, out=out, **settings)["sources"]["b"]["records"]
    assert account == {"read": 3, "kept": 0, "blocked": 1, "blocked_copy": 1, "request": 1}
    assert len(extracted) == 14 and len(files_holding("Hush", parts)) == 1 and not files_holding("Hush", out)
    (raw / "b.warc").unlink()
    tokmill.parts(prune=True)
    assert not files_holding("Hush", parts)


@pytest.mark.parametrize("mark", ["", "tokmill.pure"])
def test_a_filter_gets_pages_that_are_extracted_once(tmp_path, extracted, mark):
    (code := tmp_path / "code/mine.py").parent.mkdir()
    code.write_text(f"import tokmill\nkeep = {mark}(lambda page: not page['url'].endswith('/3'))")
    metrics = tokmill.clean(crawl(tmp_path / "a.warc"), out=tmp_path / "out", rules="none", filter=f"{code}:keep")
    assert metrics["records"] == {"read": 26, "kept": 11, "filter": 1, "redirect": 1, "request": 12, "warcinfo": 1}
    assert len(extracted) == 12 and tokmill.verify(tmp_path / "out")["ok"]


@pytest.mark.parametrize("share", [0.05, 0.6, 0.999])
def test_damaged_text_is_extracted_again(tmp_path, extracted, monkeypatch, share):
    monkeypatch.setenv("TOKMILL_PARTS", str(tmp_path / "parts"))
    before = list(tokmill.read_records(path := crawl(tmp_path / "a.warc")))
    (part,) = (tmp_path / "parts").glob("*-part")
    content = bytearray(part.read_bytes())
    content[int(share * len(content))] ^= 1
    part.write_bytes(content)
    assert list(tokmill.read_records(path)) == list(tokmill.read_records(path)) == before
    extracted.clear()
    assert list(tokmill.read_records(path)) == before and not extracted


def test_a_cut_archive_leaves_no_text_to_be_taken_for_whole(tmp_path, extracted, monkeypatch):
    monkeypatch.setenv("TOKMILL_PARTS", str(tmp_path / "parts"))
    (path := crawl(tmp_path / "a.warc")).write_bytes(path.read_bytes()[:-9])
    for _ in range(2):
        with pytest.raises(tokmill.DataError, match="ends within record 26"):
            tokmill.clean(path, out=tmp_path / "out")
    assert extracted and not list((tmp_path / "parts").glob("*-part*"))


def test_a_cap_on_the_head_counts_the_same_records_in_units_of_any_size(tmp_path, extracted, monkeypatch):
    accounts = []
    for size in ("3000", "4000000"):
        monkeypatch.setenv("TOKMILL_UNIT_BYTES", size)
        settings = {"cap_per_source": 1000, "sampling": "head", "holdout": 0}
        accounts.append(tokmill.count(crawl(tmp_path / "a.warc"), out=tmp_path / size, **settings)["records"])
    assert accounts[0] == accounts[1] and 0 < accounts[0]["request"] < 12


def test_a_script_with_no_main_guard_runs_once(tmp_path):
    (script := tmp_path / "a.py").write_text("import tokmill\nprint(len(list(tokmill.read_records('a.warc'))))")
    crawl(tmp_path / "a.warc")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("12\n", "")


def test_the_death_of_a_worker_names_the_records(tmp_path, monkeypatch):
    call = Processes.__call__
    monkeypatch.setattr(Processes, "__call__", lambda self, *_: call(self, sys.exit, 3))
    with pytest.raises(tokmill.DataError, match=r"a\.warc: no text from record 1 on: .* status 3"):
        list(tokmill.read_records(crawl(tmp_path / "a.warc")))


@pytest.mark.corpora
def test_the_main_text_of_real_pages(corpora):
    assert mean_f1(corpora / "web") >= 0.81


@pytest.mark.corpora
def test_archives_of_common_crawl(corpora):
    records = tokmill.read_records(corpora / "web/archives/warcfile.warc.gz")
    assert not any("\ufffd" in row["text"] or "Ã" in row["text"] for row in records)
    assert records.counts == {"read": 38, "kept": 12, "metadata": 12, "request": 13, "warcinfo": 1}
