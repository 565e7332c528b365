"""The files of an INPUT: which they are, in what order, and their formats, sources and splits."""

import os
from collections import Counter
from dataclasses import dataclass, field

from tokmill.core.base.errors import DataError, SettingsError, some_of, suggest, warn
from tokmill.core.base.metrics import Metrics, source_keys
from tokmill.core.read.assignment import assign
from tokmill.core.read.cards import Declared, find_splits
from tokmill.core.read.chosen_splits import own_splits
from tokmill.core.read.data_files import KNOWN, data_files, warn_of_likely_mistakes
from tokmill.core.read.files import SPLITS, InputFile, kind_of, stem_of
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.split_words import names_a_split, without_shard_number, without_split_word
from tokmill.core.read.walk import walk


@dataclass
class Listing:
    location: str
    files: list[InputFile]  # all that are to be read, in sorted order
    left_out: int = 0  # data files that the config or `splits` does not take
    declared: dict[InputFile, str] = field(default_factory=dict)  # each file's split, where its name may not tell it
    _own: dict[str, list[InputFile]] = field(default_factory=dict)  # by the dataset's own names, such as train_sft
    _doubts: list[str] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)

    @property
    def has_doubts(self) -> bool:
        return bool(self._doubts)

    def by_split(self) -> dict[str, list[InputFile]]:
        """Return the files of each split that is there, train first. Stop if any file's split is in doubt."""
        if self._doubts:
            raise DataError(self._doubts[0])
        while self._notes:
            warn(self._notes.pop(0))
        return {split: found for split in SPLITS if (found := [file for file in self.files if file.split == split])}

    def with_train(self) -> dict[str, list[InputFile]]:
        """Return `by_split()`, and stop if there is no train split."""
        splits = self.by_split()
        if "train" not in splits:
            raise DataError(
                f"{self.location}: has {' and '.join(splits)} but no train split; add one, name one file, "
                "or make all of it train with --splits none"
            )
        return splits

    def require_only_train(self) -> None:
        """Stop if any file is validation or test, for a job that would mix all its input."""
        for split, files in self.by_split().items():
            if split != "train":
                raise DataError(
                    f"{self.location}: its {split} split, {some_of(file.name for file in files)}, would join train; "
                    "take only train, with --splits train=NAME (a split, folder or file), or all with --splits none"
                )

    def split(self, name: str) -> list[InputFile]:
        """Return one split's files: train, validation, test, or a name of the dataset's own such as train_sft."""
        splits = self._own if self._doubts and name in self._own else self._own | self.by_split()
        if name not in splits:
            raise SettingsError(f"{self.location}: has no split {name!r}; {suggest(name, splits)}")
        return splits[name]

    def metrics(self) -> Metrics:
        """Count the files of each split. `input_lines` shows that in a summary."""
        counts = Counter(file.split for file in self.files) + Counter(left_out=self.left_out)
        return {"input_files": {split: counts[split] for split in (*SPLITS, "left_out") if counts[split]}}


def list_input(settings: ReadSettings, out: str | None = None) -> Listing:
    """List the data files of `settings.input`. `out` is the job's own folder, which is never its input."""
    tree = walk(settings.input)
    if tree.is_folder:
        formats = data_files(tree, settings, out)
    else:
        formats = {name: kind_of(name)[0] or ("text" if settings.whole_files else "") for name in tree.sizes}
        if not all(formats.values()):
            raise DataError(f"{settings.input}: unknown kind of file; {KNOWN}")
    found = find_splits(tree, list(formats), settings.config)
    assignment = assign(found, settings, is_folder=tree.is_folder)
    if unchosen := [name for name in found if name not in assignment.splits]:
        warn(f"{settings.input}: left out, as splits does not name them: {some_of(unchosen)}")

    is_split = "train" in (splits := set(assignment.splits.values())) and len(splits - {None}) > 1
    files, origins, languages = {}, tree.origins(""), _hub_languages(found)
    for name in filter(assignment.splits.__contains__, found):
        source = name.partition("/")[0] if "/" in name else without_shard_number(stem_of(name))
        if name in origins:
            source = origins[name]["source"]
        elif source == "data" and name.count("/") > 1 and name.split("/")[1] in languages:
            source = name.split("/")[1]
        elif is_split and (each := found[name]) and ("/" not in name or "/" not in each.family):
            source = without_split_word(source)
        kind = formats[name], kind_of(name)[1]
        split = assignment.splits[name]
        files[name] = InputFile(
            tree.location(name), _as_text(name), *kind, tree.sizes[name], _as_text(source), split, tree.lineage(name)
        )
    if settings.reads_documents:
        source_keys(file.source for file in files.values())
    warn_of_likely_mistakes(tree, list(files.values()), settings)

    is_declared = len(found) == 1 or all(each and each.is_declared for each in found.values())
    own = own_splits(found) if settings.splits is None else {}
    own_files = {split: [files[name] for name in own[split]] for split in own if is_declared or split not in SPLITS}
    declared = {}
    if settings.splits is not None or not tree.is_folder or any(each and each.is_declared for each in found.values()):
        told = {name: each.splits[0] for name, each in found.items() if each} | assignment.suspected
        declared = {file: split for name, file in files.items() if (split := file.split or told.get(name))}
    listed, left_out = list(files.values()), len(formats) - len(files)
    return Listing(settings.input, listed, left_out, declared, own_files, assignment.doubts, assignment.notes)


def _hub_languages(found: Declared) -> set[str]:
    """Return the folders within `data/` that have splits: 'data/pol_Latn/train/0.parquet' -> {'pol_Latn'}."""
    paths = (name.split("/", 2) for name, each in found.items() if each and name.startswith("data/"))
    return {path[1] for path in paths if len(path) == 3 and names_a_split(path[2]) and not names_a_split(path[1])}


def _as_text(name: str) -> str:
    """Return a file's name as text for JSON, whatever the locale, with escapes for bytes that are no UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")
