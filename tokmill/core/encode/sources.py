"""Where a TOKENIZER argument leads: a file, a folder, the Hub or tiktoken."""

import re
from pathlib import Path

from tokmill.core.base.errors import DataError, first_line
from tokmill.core.base.hub import model_file
from tokmill.core.encode.ranks import Ranked
from tokmill.core.encode.tokenizer import CHAT_TEMPLATE, CONFIG, MODEL, Tokenizer
from tokmill.core.store.manifest import MANIFEST, is_ours, open_output
from tokmill.core.text.patterns import PATTERNS

GPT2 = "openai-community/gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e"
TIKTOKEN_NAMES = ("gpt2", "cl100k_base", "o200k_base")

_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(.+))?")


def load_tokenizer(named: str) -> Tokenizer:
    path = Path(named).expanduser()
    if path.is_file() or (path / MODEL).is_file():
        return _local(path)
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
    # GPT-2 has no chat template. Not asking for one lets it load from the cache with no request.
    return _from_hub(hub_id[1], hub_id[2], (CONFIG,) if named == "gpt2" else (CONFIG, CHAT_TEMPLATE))


def _local(path: Path) -> Tokenizer:
    model = path / MODEL if path.is_dir() else path
    folder = model.parent if model.name == MODEL else None  # another name has no claim to the files beside it
    files = {MODEL: model.read_bytes()}
    if folder is not None:
        if is_ours(folder / MANIFEST):
            open_output(folder)
        files |= {name: (folder / name).read_bytes() for name in (CONFIG, CHAT_TEMPLATE) if (folder / name).is_file()}
    return Tokenizer(folder.resolve().name if folder else model.stem, files, str(path), folder)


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


def _from_hub(repo: str, revision: str | None, optional: tuple[str, ...]) -> Tokenizer:
    model = model_file(repo, MODEL, revision)
    if model is None:
        raise DataError(f"{repo}: the repository has no {MODEL}; save one with `transformers` and give its folder")
    paths = {MODEL: model} | {name: model_file(repo, name, revision) for name in optional}
    return Tokenizer(repo.split("/")[1], {name: path.read_bytes() for name, path in paths.items() if path}, repo)
