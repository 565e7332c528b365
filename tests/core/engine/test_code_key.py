"""Which changes to tokmill's own files make a stored part stale, and which do not."""

import functools
import shutil
import sys

import grimp
import numpy as np
import pytest

from tests.support import ROOT, SENTENCES, run, write_jsonl
from tokmill.core.engine.code_key import files_of, modules_held_by, reached
from tokmill.greek.job import Settings
from tokmill.tokenizer.bpe.word_counts import count_words

# For each named file: change it, shard the corpus, and undo the change. Each run prints "parts: N of 1 files reused".
EDIT_AND_SHARD = """
import pathlib, sys, tokmill
from tokmill.core.engine import code_key
for number, name in enumerate(sys.argv[2:]):
    path = pathlib.Path(tokmill.__file__).parent / name
    before = path.read_bytes()
    path.write_bytes(before + b"\\n" * number)
    code_key.code_key.cache_clear()
    tokmill.shard("a.jsonl", tokenizer=sys.argv[1], out=f"out{number}")
    path.write_bytes(before)
"""
REACHED = {
    "pretraining/encode.py": "the step's own module",
    "core/text/special_tokens.py": "an import of it",
    "core/encode/fast.py": "an import of the tokenizer that it holds",
    "core/encode/doubtful.json": "a table",
    "core/read/tables.py": "the reader, also of another format",
    "core/engine/cluster.py": "the engine, also of another kind",
}
UNRELATED = (
    *("tokenizer/report/page.css", "greek/job.py", "greek/classes.json"),
    *("pretraining/loader.py", "repository/gate.py", "cli/main.py"),
)


def test_only_a_change_that_the_step_can_reach_encodes_again(tmp_path, small_tokenizer):
    shutil.copytree(ROOT / "tokmill", tmp_path / "tokmill")
    write_jsonl(tmp_path / "a.jsonl", [{"text": text} for text in SENTENCES])
    names = ["py.typed", *UNRELATED, *REACHED]
    environment = {"TOKMILL_PARTS": str(tmp_path / "store")}
    done = run(sys.executable, "-c", EDIT_AND_SHARD, small_tokenizer, *names, cwd=tmp_path, env=environment, check=True)
    reused = [line.split()[1] == "1" for line in done.stderr.splitlines() if line.startswith("parts: ")]
    assert [name for name, was_reused in zip(names, reused, strict=True) if was_reused] == list(UNRELATED)


def test_the_scan_finds_what_import_linter_does_lazy_imports_too():
    graph = grimp.build_graph("tokmill", cache_dir=None)
    for module in graph.modules - {"tokmill"}:
        assert reached(files_of([module])) >= set(files_of(graph.find_upstream_modules(module))), module
    assert ROOT / "tokmill/core/engine/cluster.py" in reached(files_of(["tokmill.core.engine.ordered"]))


def test_every_table_is_json_beside_the_module_that_reads_it():
    others = [path for path in (ROOT / "tokmill").rglob("[!.]*.*") if path.suffix not in (".py", ".pyc", ".pyi")]
    # No step reads the others: they are pages, the files of a new repository, and a template that is in its step's key.
    assert {path.suffix for path in others} == {".json", ".css", ".html", ".typed", ".md", ".yml", ".jinja"}
    for table in (path for path in others if path.suffix == ".json"):
        assert any(table.name in module.read_text("utf-8") for module in table.parent.glob("*.py")), table


@pytest.mark.parametrize(
    "holding",
    [
        lambda held: functools.partial(print, {"deep": [held, np.zeros(3)]}),
        lambda held: lambda batch: held,
        lambda held: [held].copy,
    ],
)
def test_work_that_holds_an_object_or_a_function_reaches_its_module(holding):
    for held in (Settings(input="a", out="b"), Settings, count_words):
        assert held.__module__ in modules_held_by(holding(held))
    assert count_words.__module__ not in modules_held_by(holding(None))
