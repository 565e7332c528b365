"""The files of each split: local ones, or the Parquet files that the Hub's viewer lists."""

import re
from pathlib import Path

from tokmill.core.base.errors import DataError
from tokmill.core.base.metrics import Metrics
from tokmill.core.read.files import InputFile
from tokmill.core.read.listing import list_input
from tokmill.posttraining.convert.settings import Converting, Settings

Splits = dict[str, list[InputFile]]


def local_splits(settings: Converting) -> tuple[Splits, Metrics]:
    """The files of the splits to convert, and how many files each of the dataset's splits has."""
    listing = list_input(settings.for_reader(), settings.out)
    if settings.split is None:
        return listing.by_split(), listing.metrics()
    return {settings.split: listing.split(settings.split)}, {}


def hub_splits(settings: Settings, scratch: Path) -> Splits:
    from tokmill.posttraining.viewer import Viewer

    viewer = Viewer(settings.dataset, settings.endpoint)
    listing = viewer.parquet_files(viewer.config_with(settings.config, settings.split))
    listed = [file for file in listing.parquet_files if settings.split in (None, file.split)]
    if not listed or any(listing.partial and "/partial-" in file.url for file in listed):
        raise DataError(
            f"{settings.dataset}: the viewer holds {'only a part' if listed else 'no Parquet copy'} of it; "
            "fetch its files with `tokmill download`, and convert their folder"
        )
    splits: Splits = {}
    for file in listed:
        split = str(file.split)
        if not re.fullmatch(r"\w+(\.\w+)*", split):  # as `datasets` demands, and it names files here
            raise DataError(f"{settings.dataset}: {split!r} cannot name a split; choose another with --split")
        files = splits.setdefault(split, [])
        path = scratch / f"{split}-{len(files):04}.parquet"
        viewer.save(file, path)
        files.append(InputFile(str(path), path.name, "parquet", None, path.stat().st_size, split, split))
    return splits
