"""The split that each converted row goes to."""

from dataclasses import fields, replace

import numpy as np

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.kernel import Array
from tokmill.core.engine.reading import Reading
from tokmill.core.read.files import InputFile
from tokmill.core.read.split_words import role_of
from tokmill.corpus.selection.fates import HELD_OUT, Selection, SelectionSettings
from tokmill.corpus.selection.holdout import Holdout, HoldoutSettings, holdouts
from tokmill.posttraining.convert.table import Mapped
from tokmill.posttraining.sft.dialogues import SAMPLE, check_openings

Splits = dict[str, list[InputFile]]
Piece = tuple[InputFile, Mapped, Array]  # a unit of a file, and the mask of some of its rows


def divided(
    settings: HoldoutSettings, reading: Reading, splits: Splits, units: dict[str, list[Mapped]]
) -> dict[str, list[Piece]]:
    """Return each split's rows, and enter in the account those that left train. `units` is by the file's location."""
    roles: Splits = {}  # the Hub's train_prefs is a train split, and one with a name such as `all` is left as it is
    for name in filter(role_of, splits):
        roles.setdefault(str(role_of(name)), []).extend(replace(file, split=role_of(name)) for file in splits[name])
    tables = {location: [unit.examples for unit in its] for location, its in units.items()}
    fates = {location: [np.ones(len(table.lines)) for table in its] for location, its in tables.items()}
    if any(len(table.lines) for file in roles.get("train", ()) for table in tables[file.location]):
        _check_openings(settings, [file for files in roles.values() for file in files], units)
        chosen = SelectionSettings(**{field.name: getattr(settings, field.name) for field in fields(HoldoutSettings)})
        selection = Selection(chosen, reading, lambda file: tables[file.location], roles)
        fates |= {file.location: its for file, its in selection.fates.items()}
    elif settings.holdout:
        raise SettingsError(f"holdout takes train records, and there are none in {', '.join(splits)}; leave it out")

    pieces: dict[str, list[Piece]] = {name: [] for name in (*splits, *["validation"] * (settings.holdout > 0))}
    for name, file in ((name, file) for name, files in splits.items() for file in files):
        for unit, its in zip(units[file.location], fates[file.location], strict=True):
            pieces[name].append((file, unit, its > 0))
            if (its == HELD_OUT).any():
                pieces["validation"].append((file, unit, its == HELD_OUT))
    return pieces


def _check_openings(settings: HoldoutSettings, files: list[InputFile], units: dict[str, list[Mapped]]) -> None:
    sources: dict[str, list[Mapped]] = {}
    for file, holdout in holdouts(files, settings).items():
        if file.split == "train" and holdout.share and any(unit.sample for unit in units[file.location]):
            sources.setdefault(file.source, []).extend(units[file.location])
    for source, drawn in sources.items():
        columns = [np.concatenate(each) for each in zip(*(unit.examples[:4] for unit in drawn), strict=True)]
        table = np.rec.fromarrays(columns, [("kept", "i8"), ("hashes", "u8", 2), ("sizes", "i8"), ("keys", "u8")])
        taken = Holdout(settings.holdout, settings.seed).takes(table["keys"], table["kept"])
        sample = sorted(exchange for unit in drawn for exchange in unit.sample)[:SAMPLE]
        check_openings(source, table, taken, [pair for unit in drawn for pair in unit.continued], sample)
