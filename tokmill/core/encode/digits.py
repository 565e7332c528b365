"""The `Digits` pre-tokenizer, which gigatoken lacks: texts are cut round each digit before it sees them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Texts
from tokmill.core.base.utf8 import code_point
from tokmill.core.text.pretokenize_gpt2 import NUMBER, classes

_DIGITS = {"type": "Digits", "individual_digits": True}


def isolates_digits(steps: list[dict[str, Any]], added: Iterable[str]) -> bool:
    """Whether a pre-tokenizer's first step is one that `cut_at_digits` can stand for. It would cut an added token."""
    if len(steps) != 2 or steps[0] != _DIGITS or steps[1].get("add_prefix_space", True):
        return False
    return not any(classes()[ord(character)] == NUMBER for token in added for character in token)


def cut_at_digits(texts: Texts) -> tuple[Texts, Array]:
    """The pieces, and the piece at which each text starts: ['a12', 'b'] -> ['a', '1', '2', 'b'] and [0, 3, 4]."""
    cuts = np.zeros(len(texts.values) + 1, bool)
    cuts[texts.offsets] = True
    _mark_digits(texts.values, classes(), cuts)
    offsets = np.flatnonzero(cuts)
    return Texts(texts.values, offsets), np.searchsorted(offsets, texts.offsets)


@kernel
def _mark_digits(data: Array, classes: Array, cuts: Array) -> int:
    at = 0
    while at < len(data):
        point, following = code_point(data, at)
        if classes[point] == NUMBER:
            cuts[at] = cuts[following] = True
        at = following
    return 0
