"""A tokenizer: its files, its special tokens, and text to ids."""

import contextlib
import functools
import hashlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tokmill.core.base.decoding import decode
from tokmill.core.base.errors import DataError, SettingsError, excerpt, first_line, warn
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.encode import model_folder
from tokmill.core.encode.agreement import NotKnownToAgree, agreed, junctions_of
from tokmill.core.encode.fast import FastEncoder, Recheck
from tokmill.core.encode.model_folder import CHAT_TEMPLATE, CONFIG, EXTRA, MODEL, ModelFolder
from tokmill.core.encode.phrases import Junctions
from tokmill.core.encode.slow import Cutter, out_of_reach, within_reach
from tokmill.core.store.manifest import json_bytes
from tokmill.core.text import tokenizers_api as tokenizers
from tokmill.core.text.special_tokens import default_eos, default_pad

__all__ = ["CHAT_TEMPLATE", "CONFIG", "MODEL", "Tokenizer"]

NO_FAST_PATH = "TOKMILL_NO_FAST_PATH"
_SLOW_BYTES = 2**19  # `tokenizers` holds about a hundred times the text that it is given


class Tokenizer:
    """A loaded tokenizer, safe to share between threads. It pickles as its files, which a process loads once."""

    def __init__(self, name: str, files: dict[str, bytes], label: str, folder: Path | None = None) -> None:
        files = ModelFolder(files, label).in_format_1()
        self.name, self.files, self.folder = name, files, folder
        self.label = label  # as the user named it, for messages
        self.commit: str | None = None  # of the Hub's repository
        self.sha256 = hashlib.sha256(files[MODEL]).hexdigest()
        self._lock = threading.RLock()
        self._fast: FastEncoder | str | None = None  # once it is asked for: the encoder, or why there is none
        self._recheck = Recheck(functools.partial(self._encode_slowly, specials=True))

        self._model_folder = ModelFolder(files, label)
        loaded = self._load(self._saved_json())
        self.config = self._model_folder.config(loaded)
        self._additions = self._model_folder.added_tokens(self.config, loaded)
        self._new_tokens = [token.content for token in self._additions if loaded.token_to_id(token.content) is None]
        loaded.add_tokens(self._additions)
        self._references = {True: _bare(loaded, specials=True)}

        self.added = loaded.get_added_tokens_decoder()
        self.special_tokens: dict[str, int] = {t.content: id for id, t in sorted(self.added.items()) if t.special}
        self.vocabulary: dict[str, int] = loaded.get_vocab(with_added_tokens=True)
        self.vocab_size = len(self.vocabulary)
        self.highest_id = max(self.vocabulary.values(), default=0)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.name, tuple(self.files.items()), self.label)

    def reference(self, *, specials: bool) -> Any:
        """Return the `tokenizers.Tokenizer`, less the truncation, padding and dropout that the file may hold.

        Without `specials` it never gives a special token's id for that token's text, and is not for decoding.
        """
        with self._lock:
            if specials not in self._references:
                if self._reachable:
                    text = out_of_reach(self._references[True], self._reachable)
                else:
                    text = self._references[True].to_str() if self._additions else self._saved_json()
                self._references[specials] = _bare(self._load(text), specials=specials)
            return self._references[specials]

    def encode(self, texts: Texts, *, specials: bool = False) -> Ragged:
        """Return the uint32 ids of `tokenizers`, with none added. Special-token text is text, unless `specials`."""
        fast = self._fast_encoder()
        if isinstance(fast, str):
            return self._encode_slowly(texts, specials)

        def encode(texts: Texts) -> Ragged:
            ids, doubtful = fast.encode(texts, specials)
            return ids.replace(doubtful, self._encode_slowly(texts.take(doubtful), specials)) if len(doubtful) else ids

        # Loading a second reference would cost more than the check, so it leaves out what only that one can judge.
        ids = encode(texts)
        text = self._recheck.differing(texts, ids, encode, lambda theirs: specials | ~fast.holding_specials(theirs))
        if text is not None:
            raise DataError(
                f"{self.label}: gigatoken and `tokenizers` give different ids for {excerpt(text, 100)}, "
                f"which is a fault of tokmill's; please report it, and run again with {NO_FAST_PATH}=1"
            )
        return ids

    @functools.cached_property
    def cutter(self) -> Cutter:
        return Cutter(self._references[True], (token.content for token in self.added.values()), self._junctions)

    @contextlib.contextmanager
    def naming_faults(self) -> Iterator[None]:
        """Turn what `tokenizers` raises while it encodes within the block into one message."""
        try:
            yield
        except Exception as error:  # it raises no finer kind
            raise DataError(f"{self.label}: cannot encode this text ({first_line(error)})") from None

    @property
    def is_fast(self) -> bool:
        return isinstance(self._fast_encoder(), FastEncoder)

    def named_token(self, role: str) -> str | None:
        """Return the "eos", "pad" or "bos" token, or the "eod" one, which ends documents where the EOS ends turns."""
        return self.named_tokens.get(f"{role}_token")

    @property
    def named_tokens(self) -> dict[str, str]:
        """Return each role's token under its key in a config, such as `eos_token`. Usual names fill two gaps."""
        known = self.special_tokens or self.vocabulary
        usual = {"eos_token": default_eos(known), "pad_token": default_pad(known)}
        return {key: token for key, token in usual.items() if token} | model_folder.named_tokens(self.config)

    @functools.cached_property
    def chat_templates(self) -> dict[str, str]:
        """Return the templates by name, such as "default" and "tool_use"."""
        return self._model_folder.chat_templates(self.config)

    @property
    def model_config(self) -> dict[str, Any]:
        """Return the config.json of the model beside it, or {}."""
        return self._model_folder.model_config

    @property
    def template_files(self) -> dict[str, bytes]:
        """Return the files of Jinja that go with `generic_config`."""
        return model_folder.template_files(self.files)

    @property
    def generic_config(self) -> dict[str, Any]:
        """Return a config that gives `transformers`' generic class the same special tokens, templates and padding.

        A model's own class, and other keys, can make it rebuild the pipeline and change ids.
        """
        config = {key: self.config[key] for key in ("model_max_length",) if key in self.config}
        if not self.template_files and (templates := self.chat_templates):
            listed = [{"name": name, "template": template} for name, template in templates.items()]
            config["chat_template"] = templates["default"] if list(templates) == ["default"] else listed
        config |= {key: "left" for key in ("padding_side", "truncation_side") if self.config.get(key) == "left"}
        if "token_type_ids" in (inputs := self.config.get("model_input_names") or ()):
            config["model_input_names"] = inputs
        # A role's token that is no added token would be made one.
        config |= {key: token for key, token in self.named_tokens.items() if token in self.special_tokens}
        extra = list(dict.fromkeys(map(model_folder.token_content, self.config[EXTRA])))
        return config | ({"additional_special_tokens": extra} if extra else {})

    @property
    def standalone_json(self) -> bytes:
        """Return the tokenizer.json that gives these ids with no other file."""
        saved = self._load(self._saved_json())
        applies_more = saved.truncation or saved.padding or getattr(saved.model, "dropout", None)
        if applies_more or self._additions or self.files[MODEL][:1] != b"{":
            return str(self._references[True].to_str()).encode()
        return self.files[MODEL]

    def generic_files(self, **defaults: None) -> dict[str, bytes]:
        """Return the files from which `transformers`' generic class gives these ids, with `defaults` in the config."""
        config = {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": False, **defaults}
        return {MODEL: self.standalone_json, CONFIG: json_bytes(config | self.generic_config)} | self.template_files

    def end_id(self, end_token: str | None = None) -> int:
        """Return the id of `end_token`, or else of the token that ends a document."""
        text = (self.named_token("eod") or self.named_token("eos")) if end_token is None else end_token
        if text is None or text not in self.vocabulary:
            problem = "has no EOS token" if text is None else f"has no token {text!r}"
            known = ", ".join(list(self.special_tokens)[:12]) or "none"
            raise SettingsError(f"{self.label} {problem}; name one with --end-token (its special tokens: {known})")
        if text in self._new_tokens:
            warn(
                f"{self.label}: its {MODEL} lacks {text!r}, which gets the new id {self.vocabulary[text]}, "
                "as in `transformers`; check that the model has that id"
            )
        return self.vocabulary[text]

    @property
    def pad_id(self) -> int | None:
        text = self.named_token("pad")
        return None if text is None else self.vocabulary[text]

    @functools.cached_property
    def leading_ids(self) -> Array:
        """Return what the tokenizer itself puts before a text: its BOS, if it adds one."""
        with self.naming_faults():
            sequence = self.reference(specials=True).encode("a a")
        count = next((at for at, part in enumerate(sequence.sequence_ids) if part is not None), 0)
        return np.array(sequence.ids[:count], np.uint32)

    @property
    def added_bos(self) -> str | None:
        """Return the BOS that the tokenizer itself puts before a text, if it puts one."""
        return str(self._references[True].id_to_token(int(self.leading_ids[0]))) if len(self.leading_ids) else None

    @functools.cached_property
    def fingerprint(self) -> str:
        """Return a hash of all that decides a text's ids: that of tokenizer.json, unless other files add tokens."""
        added = "".join(map(repr, self._additions))
        return hashlib.sha256(f"{self.sha256}{added}".encode()).hexdigest() if added else self.sha256

    @property
    def identity(self) -> dict[str, Any]:
        """Return what a manifest records, and stored results are keyed by."""
        others = {name: hashlib.sha256(content).hexdigest() for name, content in self.files.items() if name != MODEL}
        return {
            **{"sha256": self.sha256, "vocab_size": self.vocab_size, "highest_id": self.highest_id, "files": others},
            **{"fingerprint": self.fingerprint, "named_tokens": self.named_tokens},
        }

    @functools.cached_property
    def _reachable(self) -> set[str]:
        return within_reach(self._references[True], self.special_tokens)

    @functools.cached_property
    def _junctions(self) -> Junctions | None:
        return junctions_of(self._references[True])

    def _saved_json(self) -> str:
        return decode(self.files[MODEL], self.label)

    def _load(self, text: str) -> Any:
        try:
            return tokenizers.Tokenizer.from_str(text)
        except Exception as error:  # it raises no finer kind
            raise DataError(
                f"{self.label}: not a tokenizer.json that `tokenizers` can read ({first_line(error)})"
            ) from None

    def _fast_encoder(self) -> FastEncoder | str:
        with self._lock:
            if self._fast is None:
                try:
                    if os.environ.get(NO_FAST_PATH):
                        raise NotKnownToAgree(f"{NO_FAST_PATH} is set")
                    form = agreed(
                        self._references[True], self._saved_json(), self.vocabulary, self.added, self._junctions
                    )
                    if self._reachable:
                        raise NotKnownToAgree(f"its merges can spell its special token {min(self._reachable)!r}")
                    self._fast = FastEncoder(form, self.added)
                except NotKnownToAgree as reason:
                    self._fast = str(reason)
                    warn(f"{self.label} is off the fast path, as {reason}; `tokenizers` encodes it, more slowly")
            return self._fast

    def _encode_slowly(self, texts: Texts, specials: bool) -> Ragged:
        reference, (pieces, firsts) = self.reference(specials=specials), self.cutter.cut(texts)
        parts = [Ragged.from_lists([])]
        for some in pieces.pieces(_SLOW_BYTES):
            with self.naming_faults():
                encoded = reference.encode_batch_fast(some.tolist(), add_special_tokens=False)
            parts.append(Ragged.from_lists([encoding.ids for encoding in encoded]))
        ids = Ragged.stack(parts)
        return Ragged(ids.values, ids.offsets[firsts])


def _bare(loaded: Any, *, specials: bool) -> Any:
    loaded.no_truncation()
    loaded.no_padding()
    loaded.encode_special_tokens = not specials
    if getattr(loaded.model, "dropout", None):
        loaded.model.dropout = None
    return loaded


@functools.lru_cache(4)
def _unpickle(name: str, files: tuple[tuple[str, bytes], ...], label: str) -> Tokenizer:
    return Tokenizer(name, dict(files), label)
