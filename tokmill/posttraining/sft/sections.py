"""The examples that `masks.html` shows: the first few of each kind, from different sources where there are several."""

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.engine.lineage import raw_files, raw_rows
from tokmill.core.read.record_ids import value_of
from tokmill.posttraining.chat.findings import FINDINGS, KINDS
from tokmill.posttraining.sft.chosen import Chosen
from tokmill.posttraining.sft.page import Section, Shown

_FEW = 3
_NOTES = {
    "plain": "have no reasoning and no tools",
    "reasoning": "have reasoning",
    "tools": "have tools or tool calls",
    "special_text": "hold the text of a special token",
    "turns_dropped": "were cut after the last reply that fits",
}


def sections_of(splits: dict[str, Chosen]) -> list[Section]:
    """A section for each kind that was met, from the first split that has it."""
    found: dict[str, tuple[str, Array]] = {}
    counts: dict[str, list[str]] = {kind: [] for kind in ("plain", *KINDS, *FINDINGS)}
    for name, chosen in splits.items():
        flags = {kind: chosen.column(kind) for kind in (*KINDS, *FINDINGS)}
        flags["plain"] = ~np.any([flags[kind] for kind in KINDS], axis=0)
        for kind, flagged in flags.items():
            if flagged.any():
                counts[kind].append(f"{np.count_nonzero(flagged):,} {name}")
                found.setdefault(kind, (name, _few(chosen, np.flatnonzero(flagged))))
    shown = {
        name: _shown(name, chosen, {int(at) for split, few in found.values() if split == name for at in few})
        for name, chosen in splits.items()
    }
    return [
        Section(
            kind,
            f"{' and '.join(counts[kind])} example(s) {FINDINGS.get(kind) or _NOTES.get(kind, 'are of this kind')}.",
            bool(FINDINGS.get(kind)),
            [shown[found[kind][0]][index] for index in found[kind][1].tolist()],
        )
        for kind in counts
        if kind in found
    ]


def _few(chosen: Chosen, indexes: Array) -> Array:
    files = chosen.take(indexes).file_numbers
    firsts: dict[str, int] = {}
    for at in np.flatnonzero(np.diff(files, prepend=-1)).tolist():
        firsts.setdefault(chosen.input.files[files[at]].source, int(indexes[at]))
    return np.sort(list(dict.fromkeys([*firsts.values(), *indexes[:_FEW].tolist()]))[:_FEW])


def _shown(split: str, chosen: Chosen, wanted: set[int]) -> dict[int, Shown]:
    indexes = sorted(wanted)
    input, examples = chosen.take(np.array(indexes, np.int64))
    ids, masks = ([row for block in read(examples) for row in block.rows()] for read in (input.ids, input.masks))
    origins = [
        {"file": raws[index][1], "row": row, "id": value_of(id.tobytes())}
        for file, lines, record_ids in input.origins(examples)
        for raws, indexes in [raw_files(file, lines)]
        for index, row, id in zip(indexes.tolist(), raw_rows(file, lines).tolist(), record_ids.rows(), strict=True)
    ]
    return {each[0]: Shown(split, *each) for each in zip(indexes, origins, ids, masks, strict=True)}
