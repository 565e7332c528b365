"""One split of an INPUT, by its name."""

from collections.abc import Sequence

from tokmill.core.base.errors import SettingsError, suggest
from tokmill.core.read.files import InputFile, by_split
from tokmill.core.read.split_words import role_of


def split_files(location: str, files: Sequence[InputFile], split: str) -> list[InputFile]:
    """A lone file is `train`, and also the split that its name tells."""
    splits = by_split(files)
    if len(files) == 1 and role_of(files[0].stem) == split:
        return list(files)
    if split not in splits:
        raise SettingsError(f"{location}: has no split {split!r}; {suggest(split, splits)}")
    return splits[split]
