"""Write tokmill/core/text/cases.json: the classes of code points that the named patterns tell apart.

Run it as `python -m scripts.letter_cases`.
"""

import tokenizers

from scripts.unicode_tables import CHARACTERS, runs, write
from tokmill.core.text import pretokenize_gpt2 as split_named

KINDS = (
    (r"\p{Lu}\p{Lt}", split_named.LETTER | split_named.UPPER),
    (r"\p{Ll}", split_named.LETTER | split_named.LOWER),
    (r"\p{Lm}\p{Lo}", split_named.LETTER | split_named.UPPER | split_named.LOWER),
    (r"\p{M}", split_named.OTHER | split_named.UPPER | split_named.LOWER),
    (r"\p{N}", split_named.NUMBER),
    (r"\s", split_named.SPACE),
    (r"\r\n", split_named.SPACE | split_named.NEWLINE),
)

if __name__ == "__main__":
    classes = [split_named.OTHER] * len(CHARACTERS)
    text = "".join(CHARACTERS[:0xD800] + CHARACTERS[0xE000:])
    for members, kind in KINDS:
        for character in tokenizers.normalizers.Replace(tokenizers.Regex(f"[^{members}]+"), "").normalize_str(text):
            classes[ord(character)] = kind
    write("core/text/cases.json", runs(classes))
