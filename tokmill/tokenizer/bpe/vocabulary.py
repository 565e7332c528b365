"""A byte-level BPE vocabulary, and growing it by merges."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tokmill.core.base.ragged import Texts
from tokmill.core.text.byte_alphabet import SYMBOLS, token_text

Pair = tuple[str, str]


@dataclass(frozen=True)
class Vocabulary:
    tokens: list[str]  # by id, written in the byte alphabet; "" for an id that an extended tokenizer skips
    merges: list[Pair]
    specials: Sequence[str]

    def grown(self, merges: Iterable[Pair], size: int) -> "Vocabulary":
        """With these merges after its own, until it has `size` ids. A merge that spells a token keeps that one's id."""
        tokens, known, pairs = list(self.tokens), set(self.tokens), dict.fromkeys(self.merges)
        for pair in merges:
            if len(tokens) >= size:
                break
            pairs[pair] = None
            if (token := pair[0] + pair[1]) not in known:
                known.add(token)
                tokens.append(token)
        return replace(self, tokens=tokens, merges=list(pairs))


def first_tokens(specials: Sequence[str]) -> list[str]:
    """The special tokens, then the bytes in the order of their symbols."""
    return list(dict.fromkeys([*specials, *sorted(SYMBOLS)]))


def byte_vocabulary(specials: Sequence[str]) -> Vocabulary:
    return Vocabulary(first_tokens(specials), [], specials)


def written(words: Texts) -> Iterator[str]:
    """In the byte alphabet, which has no white space."""
    return map(token_text, words.views())
