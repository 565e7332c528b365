"""Scored summaries as a map-style dataset, and a collator for them. Neither needs torch."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tokmill.core.base.errors import DataError, SettingsError, suggest
from tokmill.core.base.kernel import Array
from tokmill.core.store.batches import as_tensors
from tokmill.core.store.opened import Loader, Opened

_PADDINGS = {True: "longest", False: "do_not_pad"} | {name: name for name in ("longest", "max_length", "do_not_pad")}


class SummaryScores(Loader):
    """`scores[i]` is `(features, labels)`: lists as a tokenizer gives them, and a float32 label for each axis.

    With `with_mask`, the features also hold `label_mask`, which is false where a label stands in for a null score.
    """

    def __init__(self, folder: str | os.PathLike[str], split: str = "train", *, with_mask: bool = False) -> None:
        self.__setstate__((Opened.of(folder, "scores"), split, with_mask))

    def __getstate__(self) -> tuple[Opened, str, bool]:
        return self._opened, self.split, self._with_mask

    def __setstate__(self, state: tuple[Opened, str, bool]) -> None:
        self._opened: Opened = state[0]
        self.split: str = state[1]
        self._with_mask: bool = state[2]
        self.folder, details = self._opened.folder, self._opened.manifest["details"]
        if self.split not in details["splits"]:
            raise DataError(f"{self.folder}: has no split {self.split!r}; {suggest(self.split, details['splits'])}")
        self.label2mean: dict[str, float] = details["label2mean"]  # of the scores, before they are scaled
        self.label2idx = {axis: index for index, axis in enumerate(self.label2mean)}
        self._ids, meta = self._opened.map_npy(f"{self.split}-ids.npy"), self._opened.load_npz(f"{self.split}-meta.npz")
        self._lengths, self._types = meta["lengths"], meta.get("token_type_ids")
        self.labels: Array = meta["labels"]
        self.label_mask: Array = meta["label_mask"]

    def __len__(self) -> int:
        return len(self._lengths)

    def __getitem__(self, index: int) -> tuple[dict[str, list[int]], Array]:
        self._opened.check()
        length = int(self._lengths[index])
        features = {"input_ids": self._ids[index, :length].tolist()}
        if self._types is not None:
            features["token_type_ids"] = self._types[index, :length].tolist()
        if self._with_mask:
            features["label_mask"] = self.label_mask[index].tolist()
        return features | {"attention_mask": [1] * length}, self.labels[index].copy()


class ScoreCollator:
    """Pads items as `tokenizer.pad` does, and adds `labels`, and `label_mask` where the items have it.

    It takes a TOKENIZER or a `transformers` tokenizer.
    """

    def __init__(
        self,
        tokenizer: Any,
        padding: bool | str = True,
        max_length: int | None = None,
        pad_to_multiple_of: int | None = None,
        drop_token_type: bool = False,
        return_tensors: str = "pt",
    ) -> None:
        strategy = _PADDINGS.get(getattr(padding, "value", padding))
        if strategy is None:
            raise SettingsError(f"padding must be True, False, 'longest' or 'max_length', not {padding!r}")
        if return_tensors not in ("pt", "np"):
            raise SettingsError(f"return_tensors must be 'pt' or 'np', not {return_tensors!r}")
        self._pad_id, self._side, longest = _padding_of(tokenizer)
        self._strategy, self._multiple = strategy, pad_to_multiple_of or 1
        self._max_length = longest if max_length is None else max_length
        if strategy == "max_length" and self._max_length > 2**31:  # `transformers` writes 1e30 for no limit
            raise SettingsError("padding='max_length' needs max_length, as the tokenizer states none")
        self._drop_token_type, self._return_tensors = drop_token_type, return_tensors

    def __call__(self, items: Sequence[tuple[Mapping[str, Sequence[int]], Any]]) -> dict[str, Any]:
        features = [{"attention_mask": [1] * len(each["input_ids"]), **each} for each, _ in items]
        width = self._width([len(each["input_ids"]) for each in features])
        pads = {"input_ids": self._pad_id, "token_type_ids": 0, "attention_mask": 0}
        if self._drop_token_type or not any("token_type_ids" in each for each in features):
            del pads["token_type_ids"]
        batch: dict[str, Array] = {name: np.full((len(items), width), pad, np.int64) for name, pad in pads.items()}
        for row, each in enumerate(features):
            length = len(each["input_ids"])
            start = width - length if self._side == "left" else 0
            for name, table in batch.items():
                table[row, start : start + length] = each[name]
        batch["labels"] = np.array([np.asarray(labels) for _, labels in items], np.float32)
        if any("label_mask" in each for each in features):
            batch["label_mask"] = np.array([each["label_mask"] for each in features], bool)
        return as_tensors(batch, self._return_tensors)

    def _width(self, lengths: list[int]) -> int:
        width = self._max_length if self._strategy == "max_length" else max(lengths, default=0)
        width = 0 if self._strategy == "do_not_pad" else width + -width % self._multiple
        widths = {max(width, length) for length in lengths} or {width}  # padding never cuts
        if len(widths) > 1:
            raise SettingsError(
                f"rows of {min(lengths)} to {max(lengths)} tokens make no batch with this padding; "
                "use padding=True, or a larger max_length"
            )
        return widths.pop()


def _padding_of(tokenizer: Any) -> tuple[int, str, int]:
    """Return the id to pad with, the side, and the model's longest input."""
    if isinstance(tokenizer, str | os.PathLike):
        from tokmill.core.encode.sources import load_tokenizer
        from tokmill.posttraining.scores.pairs import padding_id

        loaded = load_tokenizer(os.fspath(tokenizer))
        pad_id, side = padding_id(loaded), loaded.config.get("padding_side", "right")
        longest = loaded.config.get("model_max_length") or 10**30
    elif hasattr(tokenizer, "pad_token_id"):
        pad_id = tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
        side, longest = tokenizer.padding_side, tokenizer.model_max_length
    else:
        kind = type(tokenizer).__name__
        raise SettingsError(f"tokenizer must be a path, a Hub id or a `transformers` tokenizer, not a {kind}")
    if pad_id is None:
        raise SettingsError("the tokenizer has neither a pad nor an EOS token; set pad_token in its config")
    return pad_id, side, int(longest)
