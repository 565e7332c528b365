"""Print a record of `sft` or a document of `shard` token by token, or list those of a training step."""

import os
import shutil
import sys
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from rich.cells import cell_len

from tokmill.core.base.errors import DataError, SettingsError
from tokmill.core.base.filesystem import local_path
from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics
from tokmill.core.base.settings import path_setting, setting
from tokmill.core.encode.spelling import bytes_of, decode
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.encode.tokenizer_copy import read_tokenizer_copy
from tokmill.core.store.manifest import open_output
from tokmill.outputs.training_step import StepSettings, origin_text, step_of, step_summary
from tokmill.posttraining.sft.loader import Supervised
from tokmill.pretraining.loader import Tokens

_BAR = "│"
_PIPE_WIDTH = 100
_COLOURS = {True: "\x1b[1;32m", False: "\x1b[2m"}


@dataclass(frozen=True, kw_only=True)
class Settings(StepSettings):
    folder: str = path_setting("a folder that `sft` or `shard` wrote", positional=True)
    split: str = setting("train", "train, validation or test")
    index: int = setting(0, "which record or document, from 0", least=0)
    token: int | None = setting(None, "show the one that holds this token of the split, from 0", least=0)

    def __post_init__(self) -> None:
        if (self.index > 0) + (self.token is not None) + (self.step is not None) > 1:
            raise SettingsError("index, token and step each choose what to show; give one")
        self.check_step()


def run(settings: Settings) -> Metrics:
    folder = local_path(settings.folder)
    data: Tokens | Supervised
    if open_output(folder, "sft", "shard")["job"] == "shard":
        data = Tokens(folder, settings.split, settings.context)
    elif settings.context is not None:
        raise SettingsError(f"{folder}: was written by `sft`, whose rows have their own length; leave out context")
    else:
        data = Supervised(folder, settings.split)
    if settings.step is not None:
        return {"kind": "step", "split": settings.split} | step_of(data, settings, settings.step)

    index = settings.index
    if settings.token is not None:
        _check_index(settings, settings.token, data.token_count, "token")
        index = data.document_at(settings.token) if isinstance(data, Tokens) else data.record_at(settings.token)
    if isinstance(data, Tokens):
        _check_index(settings, index, data.document_count, kind := "document")
        ids = data.document(index).tolist()
        trained = [True] * len(ids)
    else:
        _check_index(settings, index, data.record_count, kind := "record")
        ids, trained = (part.tolist() for part in data.record(index))
    tokenizer = read_tokenizer_copy(folder)
    return {
        "kind": kind,
        "split": settings.split,
        "index": index,
        "origin": data.origin(index),
        "text": decode(tokenizer, ids),
        "ids": ids,
        "tokens": _spellings(tokenizer, ids),
        "trained": trained,
    }


def summary(shown: Metrics) -> str:
    if shown["kind"] == "step":
        return step_summary(shown)
    title = f"{shown['split']} {shown['kind']} {shown['index']}: {len(shown['ids']):,} tokens"
    origin = [f"from {origin_text(shown['origin'])}"] if shown["origin"] else []
    terminal = sys.stdout.isatty()
    lines = _lines(shown["tokens"], shown["trained"], shutil.get_terminal_size().columns if terminal else _PIPE_WIDTH)
    if shown["kind"] == "document":
        text = "\n".join(map(_visible, shown["text"].split("\n")))
        return "\n".join([title, *origin, "", text, "", *(line for _, line in lines)])
    coloured = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    marked = ((trained, f"{'+' if trained else ' '} {line}") for trained, line in lines)
    body = (f"{_COLOURS[trained]}{line}\x1b[0m" if coloured else line for trained, line in marked)
    return "\n".join([f"{title}, {sum(shown['trained']):,} trained (the lines marked +)", *origin, "", *body])


def _check_index(settings: Settings, index: int, count: int, kind: str) -> None:
    if index >= count:
        advice = "give a lower index" if count else "choose another split"
        raise DataError(f"{settings.folder}: {settings.split} has {count:,} {kind}(s), counted from 0; {advice}")


def _spellings(tokenizer: Tokenizer, ids: list[int]) -> list[str]:
    r"""Each token's text. A byte that is only part of a character is `\xc5`, and so a backslash is doubled."""
    spelled = bytes_of(tokenizer)
    return [spelled(id).replace(b"\\", b"\\\\").decode(errors="backslashreplace") for id in ids]


def _lines(tokens: list[str], trained: list[bool], width: int) -> Iterator[tuple[bool, str]]:
    """Tokens between bars. A line is trained or not as a whole, so no text can pass for a mark."""
    line, cells = "", 0
    for at, token in enumerate(tokens):
        piece = _visible(token).replace(_BAR, r"\u2502") + _BAR
        if line and (trained[at] != trained[at - 1] or "\n" in tokens[at - 1] or cells + cell_len(piece) > width - 3):
            yield trained[at - 1], _BAR + line
            line, cells = "", 0
        line, cells = line + piece, cells + cell_len(piece)
    if line:
        yield trained[-1], _BAR + line


def _visible(text: str) -> str:
    """With escapes for whatever a terminal would obey or hide: controls, direction marks and line breaks."""
    if text.isprintable():
        return text
    hidden = ("Cc", "Cf", "Zl", "Zp")
    return "".join(c.encode("unicode_escape").decode() if unicodedata.category(c) in hidden else c for c in text)


JOB = Job(name="show", about=__doc__, settings=Settings, run=run, summary=summary)
