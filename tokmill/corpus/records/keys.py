"""A record's *split key*: the hash by which every job draws it for validation or leaves it in train.

It is the first of these that the record has:

1. the value of the column `group`;
2. the key that `clean`, `map_records` or `convert` stored with it, which is that of the raw record;
3. its *opening*: the user's turns before the first reply, of a conversation, a prompt or a transcript;
4. its text.

`DocumentReader` gives a job that takes documents their texts and their keys together.
"""

import contextlib
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import xxhash

from tokmill.core.base.errors import BadRecord
from tokmill.core.base.fields import Row, pick
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts, offsets_of
from tokmill.core.engine.origins import keys_identity, stored_keys
from tokmill.core.engine.reading import Reading
from tokmill.core.read import web_archives
from tokmill.core.read.batch import Batch, Columns, Rows
from tokmill.core.read.files import InputFile
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.template import TextTemplate, text_by_source
from tokmill.corpus.schema import chat_turns, row_functions, transcripts
from tokmill.corpus.schema.columns import could_be, is_about, recognise, suggestion
from tokmill.corpus.schema.profile import Profile, sketch

_Named = tuple[tuple[str, str], ...]  # `map` as pairs of a part and its column
_Turn = dict[str, Any]

TAG = re.compile(rb"<[A-Z][A-Z0-9_]*:([a-p]{16})>")

_TO_TAG, _FROM_TAG = bytes.maketrans(b"0123456789", b"ghijklmnop"), bytes.maketrans(b"ghijklmnop", b"0123456789")
_FIRST_RECORDS = 100
# In a transcript, a tool's call is a reply too, whether a word such as `Action:` or any label before JSON opens it.
_CALL = re.compile(r"\n(?:(?i:(?:(?:tool|function|api)[ _-]?)?calls?|action|thought):|\w+: ?\[?\{)")
_HEAD = 512  # bytes within which a transcript has its first label: a page that quotes a chat further down is none
_LABEL_ENDS = np.frombuffer(b"eranonemn>", "<u2")  # of user:, human:, instruction:, system: and <human>:


def record_keys(
    batch: Batch, texts: Texts | None = None, hashes: Array | None = None, named: Mapping[str, str] | None = None
) -> Array:
    """Return each record's key by rules 2 to 4.

    A job that takes documents gives their `texts` and those texts' `hashes`, and has read `key_columns` too.
    Any other has whole rows, and may give its `map` as `named`.
    """
    if (stored := stored_keys(batch.file, batch.lines)) is not None:
        return stored
    if texts is None:
        parts = tuple(sorted((named or {}).items()))
        return np.fromiter((_hash(_opening(row) or _rest(row, parts)) for row in batch.rows), np.uint64, len(batch))
    keys = texts.hashes() if hashes is None else hashes.copy()
    for at in _labelled(texts).tolist():
        keys[at] = _hash(_text_or_opening(texts.row(at).tobytes().decode()))
    for at, row in enumerate(batch.rows):
        if opening := _opening(row):
            keys[at] = _hash(opening)
    return keys


def groups_by_file(files: Sequence[InputFile], group: object) -> dict[InputFile, str]:
    """Return the column that the setting `group` names for each file's source, or "" where it names none."""
    columns = text_by_source(group, (file.source for file in files), "group") if group else {}
    return {file: columns.get(file.source, "") for file in files}


def first_rows(file: InputFile, settings: ReadSettings, want: Rows) -> list[Row]:
    """Return the first records of a file, by which a job tells what kind it holds."""
    if file.has_html:  # its kind is known with no page extracted
        return [dict(web_archives.EXAMPLE)]
    batches = Reading(settings, [file], unit_records=_FIRST_RECORDS).batches(want)
    return list(itertools.islice((row for batch in batches for row in batch.rows), _FIRST_RECORDS))


def keys_are_texts(file: InputFile, rows: list[Row]) -> bool:
    """Tell from its first records whether a file's keys are of whole texts, so that an equal key means a copy."""
    if keys_identity(file):
        return file.has_text_keys
    texts = [row.get("text") for row in rows if not _opening(row)]
    return 2 * sum(not isinstance(text, str) or _text_or_opening(text) == text for text in texts) > len(rows)


def raw_hashes(file: InputFile, hashes: Array, keys: Array) -> Array:
    """Return the wide hash of each text before any job edited it. Of an edited one, only the stored half is known."""
    return np.column_stack([keys, np.where(keys == hashes[:, 0], hashes[:, 1], 0)]) if file.has_text_keys else hashes


def with_groups(keys: Array, groups: Texts | None) -> Array:
    """Return the keys by rule 1: a record that has a group takes that group's hash."""
    return keys if groups is None else np.where(groups.lengths > 0, group_hashes(groups), keys)


def group_hashes(groups: Texts) -> Array:
    """Return each group's hash. One that `clean` has masked keeps the hash that it had, from its tag."""
    hashes = groups.hashes()
    for tag in TAG.finditer(groups.values.data):
        hashes[groups.offsets.searchsorted(tag.start(), "right") - 1] = int(tag[1].translate(_FROM_TAG), 16)
    return hashes


def tag_of(text: str) -> str:
    """Return a text's hash in letters alone, so that no search for numbers finds anything in it."""
    return (b"%016x" % _hash(text.encode(errors="replace"))).translate(_TO_TAG).decode()


@functools.lru_cache(256)
def key_columns(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the columns that may hold an opening or a part of one: ('id', 'text') -> ()."""
    parts = {name: (suggestion(name) or (could_be(name),))[0] for name in names}
    has_opening = not {"messages", "prompt", "chosen"}.isdisjoint(parts.values())
    # Gemini's messages are under `contents`, which is also a name for a document's text.
    return tuple(name for name in names if (parts[name] if has_opening else name == "contents"))


def _hash(text: str | bytes) -> int:
    return xxhash.xxh3_64_intdigest(text.encode() if isinstance(text, str) else text)


def _opening(row: Row, named: _Named | None = None) -> str:
    """Return the opening that the columns hold, or "". No `map` is used unless given, as `train` takes none."""
    names = key_columns(tuple(row)) if named is None else tuple(row)
    with contextlib.suppress(BadRecord):  # the job that reads such a record says what is wrong with it
        columns = _parts(names, tuple([sketch(row[name]) for name in names]), named or ())
        if "messages" in columns:
            return _before_reply(itertools.chain(_history(row, columns), _turns(row[columns["messages"]])))
        if "prompt" in columns or "chosen" in columns:
            return _exchange_opening(row, columns)
    return ""


@functools.lru_cache(1024)
def _parts(names: tuple[str, ...], kinds: tuple[tuple[str, ...], ...], named: _Named) -> dict[str, str]:
    """Return the column of each part, for records with these columns and kinds of value."""
    columns = recognise(Profile(1, dict(zip(names, map(Counter, kinds), strict=True))), dict(named)).columns
    weak = [name for name, kind in zip(names, kinds, strict=True) if could_be(name) == "prompt" and "text" in kind]
    if len(weak) == 1 and not columns.keys() & {"messages", "prompt", "text"}:  # such as `query`
        return columns | {"prompt": weak[0]}
    return columns


def _exchange_opening(row: Row, columns: dict[str, str]) -> str:
    prompt, reply = (row.get(columns.get(part, "")) for part in ("prompt", "chosen"))
    reply = row.get(columns.get("completion", "")) if reply is None else reply
    asked: list[_Turn] = []
    if sketch(prompt)[:1] == ("turns",):
        asked = chat_turns.turns(prompt)
    elif "prompt" in columns:
        text = pick(row, "text")
        if text and isinstance(text, str) and not (reply and row_functions.text(prompt) in text):
            return _text_or_opening(text)  # a document or a passage, where many may have one prompt
        cells = (row_functions.text(row[columns[part]]) for part in ("prompt", "input", "context") if part in columns)
        asked = _as_turns(row_functions.joined(*cells))
    elif isinstance(reply, str) and sketch(reply)[:1] != ("turns",):  # each side of the pair starts with the prompt
        asked = _as_turns(row_functions.shared_text(reply, row_functions.text(row[columns["rejected"]]))[0])
    replied: Iterable[_Turn] = [{"role": "assistant", "content": str(reply)}]
    if not (isinstance(reply, str) and isinstance(prompt, str)) and (kind := sketch(reply))[:1] == ("turns",):
        replied = _turns(reply)
        if "opens_with_reply" not in kind and not any(turn["role"] == "assistant" for turn in asked):
            asked = []  # the reply is the whole conversation
    return _before_reply(itertools.chain(_history(row, columns), asked, replied))


def _history(row: Row, columns: dict[str, str]) -> list[_Turn]:
    return chat_turns.history(row[columns["history"]]) if "history" in columns else []


def _turns(value: Any) -> Iterator[_Turn]:
    """Yield the turns one by one, as only the first few are needed."""
    for some in ([message] for message in value) if isinstance(value, list) else [value]:
        yield from chat_turns.turns(some)


def _as_turns(prompt: str) -> list[_Turn]:
    """Return a transcript's turns, at least up to its first reply, or any other prompt as one turn of the user's."""
    # Labels take 40 ns a character to find, so the search first goes only as far as the likely first reply.
    for text in (prompt[: prompt.find("ssistant") + 32], prompt):
        labels = transcripts.labels_in(text)
        roles = [role for role, _, _ in labels]
        if {"user", "assistant"} <= {*roles} and (asked := roles.index("user")) < (end := roles.index("assistant")):
            said = text[labels[asked][1] : labels[end][2]]
            return transcripts.transcript_turns(_CALL.split(said, maxsplit=1)[0])
    if "user" not in roles or (prompt[: labels[0][1]].strip() and "assistant" not in roles[roles.index("user") :]):
        return row_functions.said("user", prompt)
    return transcripts.transcript_turns(prompt)


def _before_reply(turns: Iterable[_Turn]) -> str:
    """Return the user's turns before the first reply. Where there are none, return all turns up to its end."""
    said: list[_Turn] = []
    for turn in turns:
        said.append(turn)
        if turn["role"] == "assistant":
            break
    asked = [turn for turn in said if turn["role"] == "user" and turn["content"].strip()]
    return "\n".join(turn["content"].strip() for turn in asked or said).strip()


def _text_or_opening(text: str) -> str:
    """Return the opening of a transcript, and any other text as it is."""
    labels = transcripts.labels_in(text[:_HEAD].encode()[:_HEAD].decode(errors="ignore"))
    if all(role in ("assistant", "tool") for role, _, _ in labels) or not transcripts.replies_in(text):
        return text
    return _before_reply(_as_turns(text)) or text


def _rest(row: Row, named: _Named) -> str | bytes:
    """Return the value to hash for a record with no opening: its text, or else the whole record as JSON."""
    with contextlib.suppress(BadRecord):
        if isinstance(text := pick(row, "text"), str) and text and not dict(named).get("text"):
            return _text_or_opening(text)
        if named and (opening := _opening(row, named)):
            return opening
        texts = [text for name, text in row.items() if isinstance(text, str) and not is_about(name)]
        texts = [str(pick(row, column))] if (column := dict(named).get("text")) else texts
        if len(texts) == 1:  # such as `content`, which later jobs are given as `text`
            return _text_or_opening(texts[0])
    return msgspec.json.encode(row, enc_hook=str, order="sorted")


def _labelled(texts: Texts) -> Array:
    """Return the indexes of the texts that may start with a speaker's label, and of few others."""
    heads = Texts.from_runs(texts.values, texts.offsets[:-1], np.minimum(texts.lengths, _HEAD))
    data = np.concatenate([np.zeros(2, np.uint8), heads.values, np.zeros(2, np.uint8)])
    colons, brackets = np.flatnonzero(data == ord(":")), np.flatnonzero((data == ord("<")) | (data == ord("[")))
    before = (data[colons - 2] | data[colons - 1].astype(np.uint16) << 8) | 0x2020  # two letters, made small
    markup = (data[brackets + 1, None] == list(b"|sI")).any(axis=1)  # <|user|>, <start_of_turn> and [INST]
    found = np.concatenate([colons[(before[:, None] == _LABEL_ENDS).any(axis=1)], brackets[markup]]) - 2
    return np.flatnonzero(np.bincount(np.searchsorted(heads.offsets, found, "right") - 1))


@dataclass(frozen=True)
class Documents:
    texts: Texts
    hashes: Array  # wide, of the text
    own_keys: Array  # the split keys that they would have with no group
    keys: Array
    raw_hashes: Array  # of each text before any job edited it, where that is known, and else as it is


@dataclass(frozen=True)
class DocumentReader:
    """Reads one file's documents. It is plain data, and so can be in the key of a part."""

    text: str  # a column or a template
    group: str = ""
    source_column: str | None = None
    finds_keys: bool = True  # a job that draws nothing may skip that, and then gets the texts' hashes
    stored_keys: tuple[str, ...] = ()  # the hashes of the file's lineage, if that has keys

    @classmethod
    def by_file(
        cls, files: Sequence[InputFile], text: object, group: object = None, **settings: Any
    ) -> dict[InputFile, "DocumentReader"]:
        """Return each file's reader, with its source's own text. `files` must be the whole input's, of every split."""
        texts = text_by_source(text, (file.source for file in files))
        groups = groups_by_file(files, group)
        reader = functools.cache(functools.partial(cls, **settings))  # like files share one
        return {file: reader(texts[file.source], groups[file], stored_keys=keys_identity(file)) for file in files}

    @functools.cached_property
    def want(self) -> Columns:
        labels = tuple(name for name in (self.group, self.source_column) if name)
        further = key_columns if self.finds_keys and not self.stored_keys else None
        return Columns(TextTemplate(self.text).columns, labels, required=labels, text_setting=True, further=further)

    def read(self, batch: Batch) -> Documents:
        texts = (template := TextTemplate(self.text)).render(batch)
        hashes = (content := template.content(batch.columns, texts)).wide_hashes()
        keys = record_keys(batch, content, hashes[:, 0]) if self.finds_keys or self.stored_keys else hashes[:, 0]
        grouped = with_groups(keys, batch.columns[self.group] if self.group else None)
        return Documents(texts, hashes, keys, grouped, raw_hashes(batch.file, hashes, keys))


def rows_by_source(names: Sequence[str]) -> dict[str, Array]:
    """Return the rows of each name, ascending, in time linear in the rows however many names there are."""
    codes: dict[str, int] = {}
    coded = np.fromiter((codes.setdefault(name, len(codes)) for name in names), np.int64, len(names))
    rows = np.split(np.argsort(coded, kind="stable"), offsets_of(np.bincount(coded))[1:-1])
    return dict(zip(codes, rows, strict=False))


def source_rows(batch: Batch, column: str | None) -> dict[str, Array]:
    """Return the rows of each source. A record with no value in `column` takes its file's source."""
    if column is None:
        return {batch.file.source: np.arange(len(batch))} if len(batch) else {}
    return rows_by_source([name or batch.file.source for name in batch.columns[column].tolist()])
