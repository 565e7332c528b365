"""Write a tokenizer for transformers or for tiktoken, which then give the same ids as tokmill."""

import base64
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.job import Job, Metrics
from tokmill.core.base.settings import REQUIRED, out_setting, path_setting, setting
from tokmill.core.encode.ranks import ranked
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.store.folder import output_folder
from tokmill.core.store.manifest import json_bytes
from tokmill.tokenizer.output_file import output_file

_SUFFIX = ".tiktoken"
_RANKS, _BESIDE = f"tokenizer{_SUFFIX}", f"tokenizer{_SUFFIX}.json"
_MARK = b'"made_by": "tokmill"'


@dataclass(frozen=True, kw_only=True)
class Settings:
    tokenizer: str = path_setting("a tokenizer.json, a folder with one, a Hub id or a tiktoken name", positional=True)
    format: Literal["hf", "tiktoken"] = setting(REQUIRED, "hf, for AutoTokenizer, or tiktoken")
    out: str = out_setting(help="the folder to write, or a file NAME.tiktoken, which gets NAME.tiktoken.json beside it")

    def __post_init__(self) -> None:
        if self.format == "hf" and self.out.endswith((_SUFFIX, ".json")):
            raise SettingsError(f"format hf writes a folder, but out is named like a file: {self.out}; name a folder")


def run(settings: Settings) -> Metrics:
    tokenizer = load_tokenizer(settings.tokenizer)
    files = tokenizer.generic_files() if settings.format == "hf" else _for_tiktoken(tokenizer)
    metrics = {"vocab_size": tokenizer.vocab_size, "special_tokens": len(tokenizer.special_tokens)}
    if settings.out.endswith(_SUFFIX):
        with (
            output_file(settings.out, "--out", lambda path: _has_mark(path.with_name(f"{path.name}.json"))) as ranks,
            output_file(f"{settings.out}.json", "--out", _has_mark) as beside,
        ):
            ranks.write_bytes(files[_RANKS])
            beside.write_bytes(files[_BESIDE])
        return metrics
    with output_folder("export", settings) as folder:
        folder.write_files(files)
        return folder.finish(metrics, tokenizer=tokenizer.identity)


def summary(metrics: Metrics) -> str:
    return f"{metrics['vocab_size']:,} tokens, {metrics['special_tokens']:,} of them special"


def _for_tiktoken(tokenizer: Tokenizer) -> dict[str, bytes]:
    form = ranked(tokenizer)
    lines = b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in form.ranks.items())
    beside = {"sha256": hashlib.sha256(lines).hexdigest(), "pat_str": form.pattern, "special_tokens": form.specials}
    return {_RANKS: lines, _BESIDE: json_bytes({"made_by": "tokmill"} | beside)}


def _has_mark(path: Path) -> bool:
    return path.is_file() and _MARK in path.read_bytes()


JOB = Job(about=__doc__, settings=Settings, run=run, summary=summary, own_files=("tokenizer.tiktoken.json",))
