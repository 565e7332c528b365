"""Two Ray nodes, each with its own environment, and S3 on loopback: a node lacks the keys, or dies."""

import os

import pyarrow.parquet as pq
import pytest

from tests.core.engine.test_ray import same_on_ray, two_nodes
from tests.core.read.saved import save
from tests.corpus.clean.cleaning import prose
from tests.repository.conftest import s3  # noqa: F401
from tests.support import read_json

pytestmark = pytest.mark.full

KEYS = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
FORMS = ["groups-.parquet", "packed-.jsonl.zst"] * 2


@pytest.fixture(scope="module")
def nodes(s3):  # noqa: F811
    """Here and on both nodes, nothing leads a client anywhere but to moto, with or without the keys."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in (s3[0] | {"BOTO_CONFIG": s3[0]["AWS_CONFIG_FILE"]}).items():
            patch.setenv(name, value)
        with two_nodes(os.environ) as nodes:
            yield nodes
    pytest.importorskip("s3fs").S3FileSystem.clear_instance_cache()  # it holds this server's port


@pytest.fixture(scope="module")
def corpus(s3, tmp_path_factory):  # noqa: F811
    """Four files, also at s3://bucket/in. Each has a near copy of a page of the next, and all have one footer."""
    home = tmp_path_factory.mktemp("corpus")
    for at, form in enumerate(FORMS):
        texts = [prose(4 * at + row, 120) for row in range(4)] + [prose(4 * at + 4, 120) + " The end."]
        rows = [
            {"text": f"{text}\nAll rights reserved by the mill", "url": f"https://example.org/{at}/{row}", "grade": row}
            for row, text in enumerate(texts)
        ]
        path = save(home / f"in/source{at}", form, rows)
        s3[1].upload_file(str(path), "bucket", str(path.relative_to(home)))
    (home / "block.txt").write_text("https://example.org/2/0\n")
    return home


def jobs(input, corpus, tokenizer):
    cleaning = {"where": "grade != 3", "block": [str(corpus / "block.txt")], "repeated_lines": 5, "rules": "none"}
    return {
        "cleaned": ("clean", {"input": input, **cleaning}),
        "counted": ("count", {"input": input, "holdout": 0.1}),
        "by_file": ("shard", {"input": input, "tokenizer": str(tokenizer), "per_file": True, "holdout": 0.1}),
    }


def noted(notes, kind):
    return {path.name.removeprefix(f"{kind}-") for path in notes.glob(f"{kind}-*")}


def data_files(home):
    """The files of the records and of the tokens, as the notes name them."""
    patterns = {"cleaned": ("source*/*",), "by_file": ("train-*",)}
    found = {f"{job}-{file.name}" for job in patterns for each in patterns[job] for file in (home / job).glob(each)}
    assert {name.partition("-")[0] for name in found} == {*patterns}
    return found


def test_workers_and_a_whole_node_are_killed(nodes, corpus, small_tokenizer, tmp_path):
    address, raylet = nodes()
    troubles = ["storing", "deciding", "writing", "twice", f"node={raylet}"]
    all_three = jobs(str(corpus / "in"), corpus, small_tokenizer)
    try:
        notes = same_on_ray(address, all_three, tmp_path, tmp_path / "ray/parts", troubles)
    finally:
        nodes(second_lacks=[])
    killed = {f"{job}-storing" for job in all_three} | {"by_file-writing"}
    killed |= {"cleaned-deciding", "cleaned-writing", "cleaned-node"}
    assert noted(notes, "killed") == killed and data_files(tmp_path / "local") <= noted(notes, "wrote")
    metrics = read_json(tmp_path / "local/cleaned/manifest.json")["metrics"]
    dropped = {"blocked": 1, "blocked_copy": 1, "near_copy": 2, "where": 4}
    assert "All rights" not in str(pq.read_table(tmp_path / "local/cleaned/source0/data.parquet").to_pylist())
    assert metrics["records"] == {"read": 20, "kept": 12, **dropped}


def test_where_all_nodes_reach_s3_the_workers_read_store_and_write(nodes, s3, corpus, small_tokenizer, tmp_path):  # noqa: F811
    all_three = jobs("s3://bucket/in", corpus, small_tokenizer)
    notes = same_on_ray(nodes()[0], all_three, tmp_path, "s3://bucket/parts", [])
    assert {f"{job}-InputFile" for job in all_three} <= noted(notes, "unit") and len(noted(notes, "node")) == 2
    assert data_files(tmp_path / "local") <= noted(notes, "wrote")
    assert "cannot" not in (notes / "stderr").read_text()
    stored = [each["Key"] for each in s3[1].list_objects_v2(Bucket="bucket", Prefix="parts/")["Contents"]]
    assert sum(key.endswith("-part") for key in stored) >= 4 * len(FORMS)


@pytest.fixture(scope="module")
def one_without_keys(nodes):
    return nodes(second_lacks=KEYS)[0]


def test_where_a_node_has_no_keys_to_the_input_the_driver_reads_it(one_without_keys, corpus, small_tokenizer, tmp_path):
    all_three = jobs("s3://bucket/in", corpus, small_tokenizer)
    notes = same_on_ray(one_without_keys, all_three, tmp_path, tmp_path / "ray/parts", [])
    assert not any(unit.endswith(("InputFile", "RowGroupUnit")) for unit in noted(notes, "unit"))
    said = (notes / "stderr").read_text()
    assert "Traceback" not in said and "data.parquet: the Ray node 127.0.0.1 cannot reach" in said


def test_where_a_node_has_no_keys_to_the_store_the_driver_stores(one_without_keys, corpus, small_tokenizer, tmp_path):
    two = jobs(str(corpus / "in"), corpus, small_tokenizer)
    del two["cleaned"]  # it stores and writes as `shard` does, and its many passes over moto are slow
    notes = same_on_ray(one_without_keys, two, tmp_path, "s3://bucket/other-parts", [])
    assert {f"{job}-RowGroupUnit" for job in two} <= noted(notes, "unit") and not noted(notes, "wrote")
    assert (notes / "stderr").read_text().count("s3://bucket/other-parts: the Ray node 127.0.0.1 cannot reach") == 1
