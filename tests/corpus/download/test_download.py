import hashlib
import random
import shutil

import pytest

import tokmill
from tests.corpus.download.hub_stand_in import BRANCHES, isolate_client, serve_files, serve_hub
from tests.support import cli, folder_bytes, read_json, refusal, run, write_jsonl
from tokmill import DataError, SettingsError
from tokmill.core.base.hub import resolve_revision
from tokmill.corpus.download import transfer
from tokmill.stage import job_settings

BIG = "data/a/big.parquet"
FILES = {
    "README.md": b"# A card\n",
    BIG: random.Random(0).randbytes(300_000),
    "data/b/zażółć #1 100%?.parquet": b"an odd name",
    "data/empty.txt": b"",
}
WITH_CARD = {name: FILES[name] for name in ("README.md", BIG)}
TOKEN = "hf_dummyTokenForTheStandIn"


@pytest.fixture
def source(tmp_path):
    for name, content in (FILES | {".gitattributes": b"*.parquet filter=lfs\n"}).items():
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "source" / name).write_bytes(content)
    return tmp_path / "source"


@pytest.fixture
def hub(source, monkeypatch):
    with serve_hub({"owner/set": source}) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        yield server


@pytest.fixture
def web(source):
    with serve_files(source) as server:
        yield server


@pytest.fixture
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("user") / "huggingface"


@pytest.fixture(autouse=True)
def waits(monkeypatch, home):
    return isolate_client(monkeypatch, home)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "downloads" / "set"


def fetched(out):
    return folder_bytes(out, leave_out=["manifest.json"])


def test_a_branch_and_its_commit_give_the_same_verifiable_folder(hub, out, tmp_path):
    metrics = tokmill.download("owner/set", out=out)
    assert metrics == {"files": 4, "bytes": sum(map(len, FILES.values())), "commit": BRANCHES["main"]}
    assert fetched(out) == FILES and list(out.parent.iterdir()) == [out]
    tokmill.download("owner/set", out=tmp_path / "pinned", revision=BRANCHES["main"])
    assert folder_bytes(out) == folder_bytes(tmp_path / "pinned")
    assert tokmill.verify(out)["ok"]
    (out / BIG).write_bytes(FILES[BIG][::-1])
    assert not tokmill.verify(out)["ok"]


def test_revisions_resolve_to_commits(hub):
    assert resolve_revision("owner/set", "refs/convert/parquet") == BRANCHES["refs/convert/parquet"]
    assert resolve_revision("owner/set", None) == BRANCHES["main"]
    assert resolve_revision("owner/set", "c" * 40) == "c" * 40 and len(hub.requests) == 2
    with pytest.raises(DataError, match="no such revision"):
        resolve_revision("owner/set", "mian")
    with pytest.raises(DataError, match="no such repository"):
        resolve_revision("owner/typo", "main")


@pytest.mark.parametrize(
    ("include", "count"), [("data/*/*.parquet", 3), ("data", 4), ("**/*.md", 1), (["data/a/", "README.md"], 2)]
)
def test_include_picks_files(hub, out, include, count):
    assert tokmill.download("owner/set", out=out, include=include)["files"] == count
    assert len(fetched(out)) == count and fetched(out).items() <= FILES.items()


def test_a_pattern_that_matches_nothing_is_refused(hub, out):
    with pytest.raises(DataError, match=r"no file matches '\*.csv'; its files are 'README.md'"):
        tokmill.download("owner/set", out=out, include=["*.md", "*.csv"])


def test_a_cut_connection_is_taken_up_where_it_broke(hub, out):
    hub.faults = [(None, None), ("cut", 50_000), ("status", 503), ("cut", 70_000), ("status", 429), ("cut", 1)]
    tokmill.download("owner/set", out=out, include=BIG)
    assert fetched(out) == WITH_CARD and hub.sent == sum(map(len, WITH_CARD.values()))


def test_a_connection_that_gains_nothing_is_given_up(hub, out):
    hub.faults = [("cut", 0)] * 9
    with pytest.raises(DataError, match="broke off"):
        tokmill.download("owner/set", out=out, include=BIG)
    assert len(hub.faults) == 4


@pytest.mark.parametrize("before", range(3), ids=["revision", "tree", "file"])
def test_every_request_waits_as_long_as_the_hub_asks(hub, out, waits, caplog, before):
    hub.busy = [None] * (before + (before == 2) * 2)  # the tree has three pages
    hub.busy += [(429, {"RateLimit": '"api";r=0;t=290'}), (503, {"Retry-After": 70})]
    tokmill.download("owner/set", out=out, include=BIG)
    assert fetched(out) == WITH_CARD and waits == [291, 71]
    assert "429; trying again in 291 s" in caplog.text


def test_a_retry_does_not_show_a_signed_urls_key(web, out, caplog):
    web.faults = [("status", 503)]
    tokmill.download(f"{web.url}/{BIG}?signature=private", out=out)
    assert "trying again" in caplog.text and "private" not in caplog.text


@pytest.mark.parametrize("on_hub", [True, False])
def test_a_failed_run_leaves_no_output_and_the_next_resumes(hub, web, out, on_hub):
    server, name = (hub, "owner/set") if on_hub else (web, web.url)
    server.faults = [(None, None), ("cut", 120_000), *[("status", 500)] * 6]
    with pytest.raises(DataError, match=r"big.parquet: the download broke off \(HTTP 500\); run it again"):
        tokmill.download(name, out=out)
    assert not out.exists()
    tokmill.download(name, out=out)
    assert fetched(out) == FILES and server.sent == sum(map(len, FILES.values()))
    assert list(out.parent.iterdir()) == [out]


def test_a_file_that_changed_meanwhile_is_not_spliced(web, source, out):
    web.faults = [("cut", 120_000), *[("status", 500)] * 6]
    with pytest.raises(DataError, match="broke off"):
        tokmill.download(f"{web.url}/{BIG}", out=out)
    (source / BIG).write_bytes(FILES[BIG][::-1])
    tokmill.download(f"{web.url}/{BIG}", out=out)
    assert fetched(out) == {"big.parquet": FILES[BIG][::-1]}


def test_a_server_without_ranges_starts_anew(web, out):
    web.ranges, web.faults = False, [("cut", 120_000)]
    tokmill.download(f"{web.url}/{BIG}", out=out)
    assert fetched(out) == {"big.parquet": FILES[BIG]}


def test_only_what_differs_is_fetched_again(hub, out):
    tokmill.download("owner/set", out=out)
    (out / "README.md").write_bytes(b"# A cart\n")
    hub.sent = 0
    tokmill.download("owner/set", out=out)
    assert fetched(out) == FILES and hub.sent == len(FILES["README.md"])


@pytest.mark.parametrize(
    ("name", "entry", "fault"),
    [
        (BIG, {"lfs": {"oid": "0" * 64, "size": 300_000, "pointerSize": 131}}, "its SHA-256 is"),
        ("README.md", {"oid": "0" * 40}, "its git hash is"),
        ("README.md", {"size": 3}, "it has 9 bytes, not 3"),
    ],
)
def test_a_wrong_hash_is_refused_and_the_earlier_output_stays(hub, out, name, entry, fault):
    tokmill.download("owner/set", out=out)
    earlier, hub.listed = folder_bytes(out), {name: entry}
    with pytest.raises(DataError, match=f"{name}: {fault}"):
        tokmill.download("owner/set", out=out)
    assert folder_bytes(out) == earlier


def test_sha256_pins_one_file(web, out):
    with pytest.raises(DataError, match="its SHA-256 is") as refused:
        tokmill.download(f"{web.url}/{BIG}?signature=private", out=out, sha256="f" * 64)
    assert "private" not in str(refused.value) and not out.parent.exists()
    digest = hashlib.sha256(FILES[BIG]).hexdigest()
    with pytest.raises(SettingsError, match="one file"):
        tokmill.download(web.url, out=out, sha256=digest)
    tokmill.download(f"{web.url}/{BIG}?signature=private", out=out, sha256=digest.upper())
    assert read_json(out / "manifest.json")["outputs"]["big.parquet"]["sha256"] == digest
    assert not any(word in (out / "manifest.json").read_text() for word in ("private", "127.0.0.1"))


@pytest.mark.parametrize("name", ["../beside.md", "data/../../beside.md", "{tmp}/beside.md", "..\\beside.md"])
def test_a_listed_name_cannot_leave_the_folder(hub, out, tmp_path, name):
    hub.listed = {"README.md": {"path": name.format(tmp=tmp_path)}}
    with pytest.raises(DataError, match="no path within a folder"):
        tokmill.download("owner/set", out=out)
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


def test_every_kind_of_url_gives_the_same_folder(web, source, out, tmp_path):
    tokmill.download(f"{web.url}/data", out=out)
    assert fetched(out) == {name.removeprefix("data/"): FILES[name] for name in FILES if name != "README.md"}
    archive = shutil.make_archive(tmp_path / "all", "zip", source)
    for url in (f"file://{source}/data", f"file://{source}/data/", f"{web.url}/data/", f"zip://data::file://{archive}"):
        tokmill.download(url, out=tmp_path / "other")
        assert folder_bytes(tmp_path / "other") == folder_bytes(out)
    for url in (f"file://{source}/typo", f"{web.url}/typo"):
        with pytest.raises(DataError, match="typo: cannot be listed"):
            tokmill.download(url, out=out)


def test_a_manifest_of_the_source_is_kept_under_another_name(hub, source, out):
    (source / "manifest.json").write_bytes(b"{}")
    tokmill.download("owner/set", out=out)
    assert (out / "manifest.json.orig").read_bytes() == b"{}" and tokmill.verify(out)["ok"]


def test_a_renamed_manifest_replaces_no_other_file(source, out):
    (source / "manifest.json").write_bytes(b"{}")
    (source / "manifest.json.orig").write_bytes(b"[]")
    tokmill.download(f"file://{source}", out=out)
    assert [(out / f"manifest.json{end}").read_bytes() for end in (".orig", ".orig.orig")] == [b"[]", b"{}"]


def test_the_token_goes_to_the_hub_alone_and_is_never_shown(hub, web, out, home, monkeypatch):
    hub.token, hub.storage = TOKEN, web
    monkeypatch.setenv("HF_TOKEN", TOKEN + "2")
    with pytest.raises(DataError, match="set HF_TOKEN") as refused:
        tokmill.download("owner/set", out=out)
    monkeypatch.delenv("HF_TOKEN")
    (home / "token").write_text(TOKEN)
    web.faults = [("cut", 1000)]
    done = cli("download", "owner/set", "--out", out, check=True)
    assert fetched(out) == FILES and "4 file(s)" in done.stdout
    tokmill.download(web.url, out=out.with_name("plain"))
    written = b"".join(folder_bytes(out.parent).values()).decode("latin-1")
    assert web.requests and TOKEN not in f"{refused.value}{done.stdout}{done.stderr}{written}{web.requests}"


@pytest.mark.parametrize(
    ("job", "advice"),
    [
        ({"source": "owner/set"}, "git ls-remote https://huggingface.co/datasets/owner/set"),
        ({"source": "owner/set", "revision": "refs/convert/parquet"}, "must be a commit"),
        ({"source": "hf://datasets/owner/set/data"}, "names no commit"),
        ({"source": "s3://bucket/set", "revision": "main"}, "for a Hub id"),
        ({"source": "./my/folder"}, "needs no download"),
        ({"source": "s3://bucket/set", "sha256": "abc"}, "64 hexadecimal"),
    ],
)
def test_the_stage_refuses_what_could_move(tmp_path, job, advice):
    (tmp_path / "params.yaml").write_text("downloads: {}\n")
    with pytest.raises(SettingsError, match=advice):
        job_settings({"downloads": {"set": job}}, "downloads", "set", tmp_path)


def test_the_stage_takes_a_commit(hub, tmp_path):
    stage = ("python", "-c", "import tokmill; tokmill.run_stage('downloads')")
    jobs = f"  pinned: {{source: owner/set, revision: {BRANCHES['main']}}}\n  moving: {{source: owner/set}}\n"
    (tmp_path / "params.yaml").write_text(f"downloads:\n{jobs}")
    assert "params.yaml:3" in refusal(run(*stage, "moving", cwd=tmp_path), 2)
    run(*stage, "pinned", cwd=tmp_path, check=True)
    assert fetched(tmp_path / "data/downloads/pinned") == FILES


def test_files_of_a_real_hub_repository_have_the_hashes_that_tiktoken_pins(out):
    include = ["merges.txt", "vocab.json"]
    metrics = tokmill.download("openai-community/gpt2", out=out, repo_type="model", include=include)
    assert metrics["files"] == 2 and len(metrics["commit"]) == 40
    assert [hashlib.sha256((out / name).read_bytes()).hexdigest() for name in include] == [
        "1ce1664773c50f3e0cc8842619a93edc4624525b728b188a9e0be33b7726adc5",
        "196139668be63f3b5d6574427317ae82f612a97c5d1cdaf36ed2256dbf636783",
    ]


SPLITS = (
    "configs:\n- {config_name: default, data_files: [{split: train, path: x/1.jsonl}, {split: test, path: x/2.jsonl}]}"
)


@pytest.mark.parametrize("include", [(), "*.jsonl"])
@pytest.mark.parametrize("within", ["", "inner/"])
@pytest.mark.parametrize(("card", "text"), [(".huggingface.yaml", SPLITS), ("README.md", f"---\n{SPLITS}\n---\n")])
def test_the_card_comes_with_the_files_whose_splits_it_declares(hub, out, tmp_path, include, within, card, text):
    hub.folders["owner/carded"] = root = tmp_path / "carded"
    write_jsonl(root / f"{within}x/1.jsonl", [{"text": "lesson"}])
    write_jsonl(root / f"{within}x/2.jsonl", [{"text": "exam"}])
    (root / within / card).write_text(text)
    for source in ("owner/carded", root.as_uri()):
        tokmill.download(source, out=out, include=include)
        assert [[row["text"] for row in tokmill.read_records(out, split)] for split in ("train", "test")] == [
            ["lesson"],
            ["exam"],
        ]


def test_sha256_pins_the_file_and_not_its_card(hub, out):
    tokmill.download("owner/set", out=out, include=BIG, sha256=hashlib.sha256(FILES[BIG]).hexdigest())
    assert fetched(out) == WITH_CARD
    with pytest.raises(DataError, match=r"big\.parquet: its SHA-256 is"):
        tokmill.download("owner/set", out=out, include=BIG, sha256="f" * 64)


def test_a_head_that_gives_no_length_does_not_empty_the_file(web, out):
    web.answers = {("HEAD", f"/{name}"): (200,) for name in FILES}
    tokmill.download(web.url, out=out)
    assert fetched(out) == FILES


def test_a_file_that_is_too_large_for_one_answer_comes_in_pieces(hub, out, monkeypatch):
    monkeypatch.setattr(transfer, "_MOST_AT_ONCE", 100_000)
    monkeypatch.setattr(transfer, "_PIECE_BYTES", 2**15)
    hub.most_at_once = 1000
    with pytest.raises(DataError, match="HTTP 400; a file over 50 GB may need Xet") as refused:
        tokmill.download("owner/set", out=out)
    assert "login" not in str(refused.value)
    hub.most_at_once = 100_000
    tokmill.download("owner/set", out=out)
    assert fetched(out) == FILES and hub.sent == sum(map(len, FILES.values()))


def test_the_token_does_not_follow_a_listing_to_another_hub(hub, source, out, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    with serve_hub({"owner/set": source}) as other:
        hub.token, hub.next_pages = TOKEN, other
        tokmill.download("owner/set", out=out)
    assert fetched(out) == FILES and other.requests and TOKEN not in str(other.requests)
