"""The splits that the names of files and folders tell, by the words and separators of `datasets`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tokmill.core.read.files import folder_and_base, kind_of, stem_of

WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "dev", "val"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
SEPARATORS = "-._ 0123456789="  # with the `=` of Spark's `split=train`

_WORD = re.compile(rf"(?<![^{SEPARATORS}/])({'|'.join(WORDS)})(?![^{SEPARATORS}/])", re.IGNORECASE | re.ASCII)
_BARE = re.compile(r"(train|validation|valid|dev|val|test)", re.IGNORECASE | re.ASCII)
# Words that `datasets` takes for no split, and its own in any letter case. They place no file, but raise a doubt.
_HELD_OUT = "h[eo]ld[-_ ]?outs?|bench(marks?)?|(dev|val)?tests?|testing|evals?|evaluations?|val|valid|validations?|dev"
_HELD_OUT_WORD = re.compile(rf"(?<![^\W\d_])({_HELD_OUT})([-_ ]?(sets?|splits?|data))?(?![^\W\d_])", re.IGNORECASE)
_SHARDED = re.compile(r"(\w+(?:\.\w+)*)-\d{5}-of-\d{5}.*")
_SHARD_NUMBER = re.compile(
    r"(-\d{5}-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}.*"  # Spark's part-00000-<job's id>-c000.snappy
    r"|(?<![-_.\d])([-_.]\d++(-of-\d++(-[0-9a-f]{8,})?)?)++)$"  # the Hub's -00000-of-00002-<hash>
)


@dataclass(frozen=True)
class Found:
    """What a dataset says of one file."""

    splits: tuple[str, ...]  # by the dataset's own names; more than one is a doubt
    family: str  # how the names start of the files that it is a split of
    is_declared: bool = False  # by a card or by the Hub's layout, where a split may have any name
    is_bare: bool = False  # its name, or a folder's, is the split's word and no more


def names_a_split(name: str) -> bool:
    return _WORD.search(name) is not None


def held_out_step(name: str, *, whole_steps: bool = False) -> str | None:
    """Return the first folder or file in a path that sounds held out: 'wiki/Held_Out-01.jsonl' -> 'Held_Out'.

    A title such as 'Turing Test.txt' does not. With `whole_steps`, nor does any name with further words.
    """
    *folders, base = stem_of(name).split("/")
    for step in (*folders, without_shard_number(base)):
        is_text = step not in folders and kind_of(name)[0] in ("text", None)
        for word in _HELD_OUT_WORD.finditer(step):
            is_title = (is_text or word[0].istitle()) if " " in step else (is_text and word[0].istitle())
            if word[0] == step.strip(SEPARATORS) or not (is_title or whole_steps):
                return step
    return None


def role_of(split: str) -> str | None:
    """Return which of train, validation and test a dataset's own name stands for: 'test_sft' -> 'test'."""
    roles = _roles(_WORD.finditer(split))
    return roles[0] if len(roles) == 1 else None


def hub_splits(names: Iterable[str]) -> list[str]:
    """Return what `datasets` would call the splits of the files that are laid out as on the Hub."""
    sharded = (_SHARDED.fullmatch(base) for folder, base in map(folder_and_base, names) if folder == "data/")
    return list(dict.fromkeys(found[1] for found in sharded if found))


def without_shard_number(stem: str) -> str:
    return _SHARD_NUMBER.sub("", stem) or stem


def without_split_word(source: str) -> str:
    """Remove the split's word from a source: 'wiki.train' -> 'wiki'. A name that is the word alone stays."""
    found = _WORD.search(source)
    parts = (source[: found.start()].rstrip("-._ ="), source[found.end() :].lstrip("-._ =")) if found else ()
    return "_".join(part for part in parts if part.strip(SEPARATORS)) or source


def by_names(names: Sequence[str]) -> dict[str, Found]:
    """Return the splits that each file's path names. Files that name none are left out."""
    words = {name: list(_WORD.finditer(stem_of(name))) for name in names}
    if "train" not in _roles(word for each in words.values() for word in each):  # `Turing Test.txt` is a title
        words = {name: [word for word in each if word[0].islower() or _is_bare(word)] for name, each in words.items()}
    above = {name: [word for word in each if word.start() < name.rfind("/")] for name, each in words.items()}
    # A folder such as `training_data/` says less than the `test.jsonl` in it, unless another folder is a split too.
    folders_tell = len({roles[0] for each in above.values() if len(roles := _roles(each)) == 1}) > 1
    found = {}
    for name, each in words.items():
        folders, own = above[name], each[len(above[name]) :]
        telling = list(filter(_is_bare, folders)) or (folders if folders_tell and len(_roles(folders)) == 1 else own)
        if telling := telling or folders:
            family = name[: telling[0].start()].rstrip("-._ =")
            found[name] = Found(_roles(telling), family, is_bare=_is_bare(telling[0]))
    return found | _by_shard_names([name for name in names if not above[name]])


def _by_shard_names(names: Iterable[str]) -> dict[str, Found]:
    """Return the splits of files named as on the Hub: 'data/train_sft-00000-of-00003.parquet' is in 'train_sft'."""
    folders: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        folder, base = folder_and_base(name)
        if sharded := _SHARDED.fullmatch(base):
            folders[folder][name] = sharded[1]
    found: dict[str, Found] = {}
    for folder, splits in folders.items():
        distinct = set(splits.values())
        roles = {role_of(split) for split in distinct} - {None}
        # In another folder, only names such as `train_sft`: `wiki_train` and `law_train` are sources.
        is_qualified = any(_WORD.match(split) and "_" in split for split in distinct) and roles != {"train"}
        if roles and (is_qualified or f"/{folder}".endswith("/data/")):
            found |= {name: Found((split,), folder, is_declared=True) for name, split in splits.items()}
    return found


def _roles(words: Iterable[re.Match[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(WORDS[word[0].lower()] for word in words))


def _is_bare(word: re.Match[str]) -> bool:
    start = word.string.rfind("/", 0, word.start()) + 1
    step, is_folder, _ = word.string[start:].partition("/")
    return _BARE.fullmatch(step if is_folder else without_shard_number(step)) is not None
