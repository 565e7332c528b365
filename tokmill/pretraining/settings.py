"""The settings of `shard`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.settings import Count, Nested, build, nested_pairs, out_setting, path_setting, setting
from tokmill.core.read.template import TextSettings
from tokmill.corpus.selection.fates import SelectionSettings
from tokmill.corpus.selection.mixture import MixSettings, naming_phase

_PHASE_KEYS = ("tokens", "mix", "temperature")


@dataclass(frozen=True, kw_only=True)
class Settings(SelectionSettings, TextSettings):
    tokenizer: str = path_setting("a tokenizer.json, a folder with one, a Hub id or a tiktoken name")
    out: str = out_setting()
    format: Literal["npy", "nanogpt", "llmc", "megatron", "datatrove"] = setting("npy", "the layout of the files")
    shard_tokens: Count | None = setting(
        None, "the most tokens in a file; a longer document gets its own (default: one file a split)", least=1
    )
    min_shard_tokens: Count = setting(
        Count(0), "the fewest tokens in a split's last file; llm.c needs a batch and one more in each", least=0
    )
    per_file: bool = setting(False, "write token files for each input file, so that a new one changes no others")
    split_folders: bool = setting(
        False, "put each split's token files in a folder of its name; datatrove's several splits always get that"
    )
    shuffle: int | None = setting(None, "shuffle the documents with this seed (default: input order)")
    end_token: str | None = setting(None, "the token that parts documents (default: the tokenizer's EOS)")
    bos: Literal["auto", "none"] = setting("auto", "start each document with the BOS that the tokenizer adds, or not")
    tokenizer_name: str | None = setting(
        None, "what datatrove's .ds.metadata calls the tokenizer, for nanotron to load (default: its Hub id, if any)"
    )
    phases: tuple[Nested, ...] = setting(
        (),
        "mixtures that follow each other, each in OUT/NAME and going on in every source where the last stopped: "
        "main,tokens=9B,mix.web=0.9 anneal,tokens=1B,mix.web=0.3",
    )

    @property
    def mixtures(self) -> Mapping[str, MixSettings]:
        return dict(map(self._phase, self.phases)) or super().mixtures

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.phases and super().mixtures:
            raise SettingsError("phases each have their own mix, temperature and tokens; move those into the phases")
        # In one form, so that no manifest shows how they were spelled.
        if len(phases := dict(map(self._phase, self.phases))) < len(self.phases):
            raise SettingsError("phases has a name twice; each phase is a folder, so give each its own")
        plain = ({"name": name} | {key: getattr(each, key) for key in _PHASE_KEYS} for name, each in phases.items())
        object.__setattr__(self, "phases", tuple(plain))
        for name in ("shard_tokens", "per_file", "split_folders"):
            if self.format == "nanogpt" and getattr(self, name):
                raise SettingsError(f"nanoGPT reads one train.bin; leave out {name}, or choose another format")
        if self.per_file and self.mixtures:
            raise SettingsError(
                "per_file writes every file whole, so it takes no mix, temperature, tokens or phases; drop one"
            )
        if self.shard_tokens and self.min_shard_tokens > self.shard_tokens // 2:
            raise SettingsError("min_shard_tokens must be at most half of shard_tokens; raise shard_tokens")
        if self.tokenizer_name is not None and not re.fullmatch(r"[^|\r\n]+", self.tokenizer_name):
            raise SettingsError("tokenizer_name must be one line with no `|`, such as a Hub id or a path")

    def _phase(self, given: object) -> tuple[str, MixSettings]:
        """Return the name and the mixture of one of `phases`."""
        values = nested_pairs(given, "phases")
        name = str(values.pop("name" if "name" in values else "", None) or "")
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,99}", name):
            raise SettingsError(
                f"phases must be a list in which each has a name of small letters, digits, _ and -, not {name!r}; "
                "write {name: main, tokens: 9B, mix: {web: 0.9}}, or main,tokens=9B,mix.web=0.9"
            )
        mix = {key[4:]: values.pop(key) for key in sorted(values) if key.startswith("mix.")}
        with naming_phase(name):
            if unknown := sorted(values.keys() - _PHASE_KEYS):
                raise SettingsError(f"takes only tokens, mix.SOURCE and temperature, not {unknown[0]!r}")
            mixture = build(MixSettings, values | {"mix": [mix, values.get("mix") or {}]})
        return name, replace(mixture, max_epochs=self.max_epochs)
