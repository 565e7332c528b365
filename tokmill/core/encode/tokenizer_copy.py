"""The copy of its tokenizer that a folder of token ids carries, so that the ids can always be read."""

from pathlib import Path

from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.store.folder import Folder

TOKENIZER_COPY = "tokenizer"


def write_tokenizer_copy(folder: Folder, tokenizer: Tokenizer) -> None:
    for name, content in tokenizer.files.items():
        folder.create(f"{TOKENIZER_COPY}/{name}").write(content)


def read_tokenizer_copy(folder: Path) -> Tokenizer:
    return load_tokenizer(str(folder.absolute() / TOKENIZER_COPY))
