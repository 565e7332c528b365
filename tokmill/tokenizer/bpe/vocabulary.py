"""A byte-level BPE vocabulary, and growing it by merges."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tokmill.core.base.ragged import Texts
from tokmill.core.text.byte_alphabet import token_text

Pair = tuple[str, str]


@dataclass(frozen=True)
class Vocabulary:
    tokens: list[str]  # by id, written in the byte alphabet; "" for an id that an extended tokenizer skips
    merges: list[Pair]
    specials: Sequence[str]

    def grown(self, merges: Iterable[Pair], size: int) -> "Vocabulary":
        """Return it with further merges, up to `size` ids. A merge that spells a known token keeps that token's id."""
        tokens, known, pairs = list(self.tokens), set(self.tokens), dict.fromkeys(self.merges)
        for pair in merges:
            if len(tokens) >= size:
                break
            pairs[pair] = None
            if (token := pair[0] + pair[1]) not in known:
                known.add(token)
                tokens.append(token)
        return replace(self, tokens=tokens, merges=list(pairs))


def written(words: Texts) -> Iterator[str]:
    """Yield each word in the byte alphabet, which has no white space."""
    return map(token_text, words.views())
