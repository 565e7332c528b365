"""What the tests of repositories share."""

import re

from tests.support import ROOT, run

# It reads a job's output, and scribbles on a dep.
BY_HAND = """\
  # How large is the vocabulary?
  size:
    cmd: "wc -c < data/tokenizers/text/tokenizer.json > size.txt && echo ran >> notes/log.txt"  # in bytes
    deps: [data/tokenizers/text]
    outs: [{size.txt: {cache: false}}]
"""


def commit(repository):
    run("git", "add", "-A", cwd=repository, check=True)
    run("git", "commit", "--allow-empty", "-m", "Results", cwd=repository, check=True)


def stages_run(done):
    return set(re.findall(r"Running stage '(\S+)'", done.stdout + done.stderr))


def edit(path, old, new):
    assert old in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


def manual_blocks(page, heading=None):
    """The code blocks under a heading of the manual, or those before its first."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    section = (text.split(f"\n## {heading}\n")[1] if heading else text).split("\n## ")[0]
    return re.findall(r"^```\w+\n(.*?)^```$", section, re.DOTALL | re.MULTILINE)
