"""A tokenizer: its files, its special tokens, and text to ids."""

import contextlib
import functools
import hashlib
import json
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from tokmill.core.base.errors import DataError, SettingsError, first_line
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.encode.fast import FastEncoder, probe_texts
from tokmill.core.text.special_tokens import default_eos, default_pad

MODEL = "tokenizer.json"
CONFIG = "tokenizer_config.json"
CHAT_TEMPLATE = "chat_template.jinja"

_ROLES = ("bos", "eos", "pad", "unk", "sep", "cls", "mask")
_SLOW_BYTES = 2**19  # `tokenizers` holds about a hundred times the text that it is given


class Tokenizer:
    """Safe to share between threads. It pickles as its files, and a process loads each set of files once."""

    def __init__(self, name: str, files: dict[str, bytes], label: str, folder: Path | None = None) -> None:
        self.name, self.files, self.folder = name, files, folder
        self.label = label  # as the user named it, for messages
        self.sha256 = hashlib.sha256(files[MODEL]).hexdigest()
        self._lock = threading.RLock()
        self._references: dict[bool, Any] = {}
        self._fast: FastEncoder | None = None
        self._probed = False
        self.config = self._config()
        self.added = self.reference(specials=True).get_added_tokens_decoder()
        self.special_tokens: dict[str, int] = {t.content: id for id, t in sorted(self.added.items()) if t.special}
        self.vocabulary: dict[str, int] = self.reference(specials=True).get_vocab(with_added_tokens=True)
        self.vocab_size = len(self.vocabulary)
        self.highest_id = max(self.vocabulary.values(), default=0)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.name, tuple(self.files.items()), self.label)

    def reference(self, *, specials: bool) -> Any:
        """The `tokenizers.Tokenizer`, less the truncation, padding and dropout that the file may hold."""
        with self._lock:
            if specials not in self._references:
                try:
                    loaded = tokenizers.Tokenizer.from_str(self.files[MODEL].decode("utf-8-sig"))
                except Exception as error:  # it raises no finer kind
                    raise DataError(
                        f"{self.label}: not a tokenizer.json that `tokenizers` can read ({first_line(error)})"
                    ) from None
                loaded.no_truncation()
                loaded.no_padding()
                loaded.encode_special_tokens = not specials
                if getattr(loaded.model, "dropout", None):
                    loaded.model.dropout = None
                self._references[specials] = loaded
            return self._references[specials]

    def encode(self, texts: Texts, *, specials: bool = False) -> Ragged:
        """The uint32 ids that `tokenizers` gives, with none added. Special-token text is text, unless `specials`."""
        fast = self._fast_encoder()
        if fast is None:
            return self._encode_slowly(texts, specials)
        ids, doubtful = fast.encode(texts, specials)
        return ids.replace(doubtful, self._encode_slowly(texts.take(doubtful), specials)) if len(doubtful) else ids

    @contextlib.contextmanager
    def naming_faults(self) -> Iterator[None]:
        """Round a call that has `tokenizers` encode."""
        try:
            yield
        except Exception as error:  # it raises no finer kind
            raise DataError(f"{self.label}: cannot encode this text ({first_line(error)})") from None

    @property
    def is_fast(self) -> bool:
        return self._fast_encoder() is not None

    def named_token(self, role: str) -> str | None:
        """The "eos", "pad" or "bos" token."""
        named = self.config.get(f"{role}_token")
        text = named.get("content") if isinstance(named, dict) else named
        if isinstance(text, str) and text in self.vocabulary:
            return text
        return {"eos": default_eos(self.vocabulary), "pad": default_pad(self.vocabulary)}.get(role)

    @property
    def named_tokens(self) -> dict[str, str]:
        """Each role's token, under its key in a config, such as `eos_token`."""
        return {f"{role}_token": token for role in _ROLES if (token := self.named_token(role))}

    @property
    def harmless_config(self) -> dict[str, Any]:
        """Other keys of a model's config can make `transformers` rebuild the pipeline, and change ids."""
        return {key: self.config[key] for key in ("model_max_length", "chat_template") if key in self.config}

    def end_id(self, end_token: str | None = None) -> int:
        text = self.named_token("eos") if end_token is None else end_token
        if text is None or text not in self.vocabulary:
            problem = "has no EOS token" if text is None else f"has no token {text!r}"
            known = ", ".join(list(self.special_tokens)[:12]) or "none"
            raise SettingsError(f"{self.label} {problem}; name one with --end-token (its special tokens: {known})")
        return self.vocabulary[text]

    @property
    def pad_id(self) -> int | None:
        text = self.named_token("pad")
        return None if text is None else self.vocabulary[text]

    @functools.cached_property
    def leading_ids(self) -> Array:
        """What the tokenizer itself puts before a text: its BOS, if it adds one."""
        sequence = self.reference(specials=True).encode("a a")
        count = next((at for at, part in enumerate(sequence.sequence_ids) if part is not None), 0)
        return np.array(sequence.ids[:count], np.uint32)

    @property
    def identity(self) -> dict[str, Any]:
        """What a manifest records."""
        others = {name: hashlib.sha256(content).hexdigest() for name, content in self.files.items() if name != MODEL}
        return {"sha256": self.sha256, "vocab_size": self.vocab_size, "highest_id": self.highest_id, "files": others}

    def _config(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self.files.get(CONFIG, b"{}")))
        except (ValueError, TypeError) as error:
            raise DataError(f"{self.label}: its {CONFIG} is no JSON object ({error}); mend or remove it") from None

    def _fast_encoder(self) -> FastEncoder | None:
        with self._lock:
            if not self._probed:
                self._fast, self._probed = FastEncoder.load(self.files[MODEL], self.vocabulary, self.added), True
                if self._fast is not None:
                    texts = probe_texts(self.added)
                    ours, theirs = self.encode(texts, specials=True), self._encode_slowly(texts, specials=True)
                    if not (
                        np.array_equal(ours.values, theirs.values) and np.array_equal(ours.offsets, theirs.offsets)
                    ):
                        self._fast = None
            return self._fast

    def _encode_slowly(self, texts: Texts, specials: bool) -> Ragged:
        reference = self.reference(specials=specials)
        parts = [Ragged.from_lists([])]
        for piece in texts.pieces(_SLOW_BYTES):
            with self.naming_faults():
                encoded = reference.encode_batch_fast(piece.tolist(), add_special_tokens=False)
            parts.append(Ragged.from_lists([encoding.ids for encoding in encoded]))
        return Ragged.stack(parts)


@functools.lru_cache(4)
def _unpickle(name: str, files: tuple[tuple[str, bytes], ...], label: str) -> Tokenizer:
    return Tokenizer(name, dict(files), label)
