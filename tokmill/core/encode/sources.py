"""Where a TOKENIZER argument leads: a file or a folder, one at a revision, the Hub or tiktoken."""

import os
import re
import shutil
import tempfile
import weakref
from pathlib import Path

from tokmill.core.base.errors import DataError, first_line
from tokmill.core.base.filesystem import local_path
from tokmill.core.base.hub import model_snapshot
from tokmill.core.encode.model_folder import FILES, HELDOUT, MODEL, SEEN
from tokmill.core.encode.ranks import Ranked
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.store.manifest import MANIFEST, is_ours, open_output
from tokmill.core.store.revisions import copy_at, is_in_repository
from tokmill.core.text.patterns import PATTERNS

GPT2 = "openai-community/gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e"
TIKTOKEN_NAMES = ("gpt2", "cl100k_base", "o200k_base")

_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(.+))?")


def load_tokenizer(named: str) -> Tokenizer:
    path = local_path(named)
    if path.is_file() or (path / MODEL).is_file():
        return _local(path)
    if at_revision := split_revision(named):
        return load_at(*at_revision)
    if path.is_dir() and named not in TIKTOKEN_NAMES:
        within = next((f", such as {model.parent}" for model in sorted(path.glob(f"*/{MODEL}"))), "")
        raise DataError(f"{named}: the folder has no {MODEL}; name a folder that has one{within}")
    # `data/tokenizer` with a folder `data` here is a mistyped path, and nothing to send to the Hub.
    if named not in TIKTOKEN_NAMES and (not _HUB_ID.fullmatch(named) or path.suffix == ".json" or path.parent.is_dir()):
        raise DataError(
            f"{named}: no such tokenizer; give a {MODEL}, a folder with one, a Hub id (owner/name), "
            "gpt2, cl100k_base or o200k_base"
        )
    return load_published(named)


def load_published(named: str) -> Tokenizer:
    """A Hub id or a tiktoken name, whatever files there are here."""
    if named in TIKTOKEN_NAMES[1:]:
        return _from_tiktoken(named)
    hub_id = _HUB_ID.fullmatch(GPT2 if named == "gpt2" else named)
    if not hub_id:
        raise DataError(
            f"{named}: is no Hub id (owner/name[@revision]) and none of {', '.join(TIKTOKEN_NAMES)}; "
            "a tokenizer that is here already needs no saving, so name it where it is used"
        )
    repo, folder = hub_id[1], model_snapshot(hub_id[1], hub_id[2], FILES)
    if not (folder / MODEL).is_file():
        raise DataError(f"{repo}: the repository has no {MODEL}; save one with `transformers` and give its folder")
    tokenizer = Tokenizer(repo.split("/")[1], _files_in(folder), repo)
    tokenizer.commit = folder.name
    return tokenizer


def split_revision(named: str) -> tuple[Path, str] | None:
    """PATH@REV as its two parts. `owner/name@revision` is the Hub's, unless `owner` is a folder here."""
    for at in (found.start() for found in re.finditer("(?<=.)@(?=.)", named)):
        path = local_path(named[:at])
        is_local = not _HUB_ID.fullmatch(named[:at]) or path.suffix == ".json" or path.parent.is_dir()
        if is_local and (path.exists() or "@" not in named[at + 1 :].replace("@{", "")):
            return path, named[at + 1 :]
    return None


def load_at(path: Path, revision: str) -> Tokenizer:
    """The tokenizer at `path` in a commit or a DVC experiment, with the evidence of its training beside it."""
    label, is_file = f"{path}@{revision}", path.suffix == ".json"
    if not is_in_repository(path):
        raise DataError(f"{label}: no such tokenizer, and {path} is in no git repository to have a revision of")
    folder, place = Path(os.path.abspath(path.parent if is_file else path)), Path(tempfile.mkdtemp(prefix="tokmill-"))
    try:
        evidence = (MANIFEST, HELDOUT, SEEN)
        copy, model = place / folder.name, path.name if is_file else MODEL
        copy_at(folder, revision, (*FILES, *evidence) if model == MODEL else (model,), copy)
        if not (copy / model).is_file():
            raise DataError(f"{label}: that revision has no {folder.name}/{model}; check the path and the revision")
        if model == MODEL and not (copy / MANIFEST).exists() and folder.name.isdigit():  # one of a sweep's sizes
            copy_at(folder.parent, revision, evidence, place)
        if model == MODEL:
            tokenizer = Tokenizer(f"{folder.name}@{revision}", _files_in(copy), label, copy)
        else:
            tokenizer = Tokenizer(f"{path.stem}@{revision}", {MODEL: (copy / model).read_bytes()}, label)
    except BaseException:
        shutil.rmtree(place)
        raise
    weakref.finalize(tokenizer, shutil.rmtree, place, ignore_errors=True)
    return tokenizer


def _local(path: Path) -> Tokenizer:
    if path.is_file() and path.name != MODEL:  # another name has no claim to the files beside it
        return Tokenizer(path.stem, {MODEL: path.read_bytes()}, str(path))
    folder = path if path.is_dir() else path.parent
    if is_ours(folder / MANIFEST):
        open_output(folder)
    return Tokenizer(folder.resolve().name, _files_in(folder), str(path), folder)


def _files_in(folder: Path) -> dict[str, bytes]:
    paths = (path for pattern in FILES for path in sorted(folder.glob(pattern)) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _from_tiktoken(name: str) -> Tokenizer:
    import tiktoken

    try:
        encoding = tiktoken.get_encoding(name)
    except (OSError, ValueError) as error:
        raise DataError(
            f"{name}: tiktoken could not fetch it from OpenAI ({first_line(error)}); check the network, "
            "or set TIKTOKEN_CACHE_DIR to a folder that has it"
        ) from None
    # tiktoken's own recipe for extending an encoding reads these two attributes.
    form = Ranked(encoding._mergeable_ranks, PATTERNS[name.removesuffix("_base")], encoding._special_tokens)
    return Tokenizer(name, {MODEL: form.tokenizer_json()}, name)
