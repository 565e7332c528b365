"""The settings of `shard`."""

from dataclasses import dataclass
from typing import Literal

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.settings import out_setting, path_setting, setting
from tokmill.core.read.template import TextSettings


@dataclass(frozen=True, kw_only=True)
class Settings(TextSettings):
    tokenizer: str = path_setting("a tokenizer.json, a folder with one, a Hub id or a tiktoken name")
    out: str = out_setting()
    format: Literal["npy", "nanogpt", "llmc", "megatron", "datatrove"] = setting("npy", "the layout of the files")
    shard_tokens: int | None = setting(
        None, "the most tokens in a file; a longer document gets its own (default: one file a split)", least=1
    )
    shuffle: int | None = setting(None, "shuffle the documents with this seed (default: input order)")
    dedup: bool = setting(False, "drop exact copies, also those in train of validation or test documents")
    holdout: float = setting(0.0, "the share of the documents that goes to the validation split", least=0, most=1)
    group: str | None = setting(None, "a column: records with one value in it are held out together")
    seed: int = setting(0, "chooses the held-out documents, the same ones as in `train`")
    end_token: str | None = setting(None, "the token that parts documents (default: the tokenizer's EOS)")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format == "nanogpt" and self.shard_tokens is not None:
            raise SettingsError("nanoGPT reads one train.bin; leave out shard_tokens, or choose another format")
