"""What a type checker sees of tokmill, and the manual's page on it."""

import re
import sys

from tests.support import ROOT, run

PROGRAM = """\
from pathlib import Path
import tokmill
size: int = tokmill.train(Path("corpus"), out="tok", special=["<s>"], cap_per_source="1MB")["vocab_size"]
tokmill.Tokens("shards", context=8).batches(4)
tokmill.tarin("corpus", out="tok")
tokmill.train("corpus", out="tok", vocab=9)
tokmill.shard("corpus", tokenizer="tok", out="shards", format="megatorn")
tokmill.sft("chats", out="chat")
"""


def test_a_type_checker_refuses_just_the_wrong_calls(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    done = run("mypy", "--strict", "--follow-imports=silent", tmp_path / "program.py", cwd=ROOT)
    assert re.findall(r"program.py:(\d+): error", done.stdout) == ["5", "6", "7", "8"], done.stdout


def test_importing_tokmill_imports_nothing_heavy():
    loaded = run(sys.executable, "-c", "import sys, tokmill; print(*sys.modules)", check=True).stdout.split()
    assert not {"numpy", "pyarrow", "msgspec", "tokenizers"} & set(loaded)


def test_the_examples_of_the_manual_run(tmp_path):
    (tmp_path / "data").symlink_to(ROOT / "data")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.DOTALL)
    printed = run(sys.executable, "-c", "\n".join(examples), cwd=tmp_path, check=True).stdout
    assert printed.splitlines() == re.findall(r"^print\(.*  # (.*)", "".join(examples), re.MULTILINE)
