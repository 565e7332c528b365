"""What a template without generation tags writes round a plain reply, learnt from a probe conversation."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from tokmill.core.base.errors import BadRecord
from tokmill.posttraining.chat.marks import Located

Prefix = Callable[[int, bool], Located]  # the first n messages as rendered, with or without the generation prompt

_TAG = r"<[^<>\s]+>|\[[^\[\]\s\"']+\]"  # a control token, whether or not this tokenizer has it
_LONGEST_TOKEN = 80


def no_mask(cause: str) -> BadRecord:
    return BadRecord(
        f"the mask cannot be derived from this chat template, as {cause}; "
        "put {% generation %} and {% endgeneration %} round each reply and its closing token"
    )


class Tokens:
    """The control tokens and words of a template's text, which are never cut in two."""

    def __init__(self, specials: re.Pattern[str]) -> None:
        self.tag = re.compile(f"{specials.pattern}|{_TAG}")
        self._unit = re.compile(rf"{self.tag.pattern}|\w+")

    def shared(self, one: str, other: str) -> int:
        """The length of the start that both have."""
        if other.startswith(one):
            return len(one)
        if one.startswith(other):
            return len(other)
        size = next(at for at, (mine, its) in enumerate(zip(one, other, strict=False)) if mine != its)
        near = max(0, size - _LONGEST_TOKEN), size + _LONGEST_TOKEN
        units = (unit for text in (one, other) for unit in self._unit.finditer(text, *near))
        return min((unit.start() for unit in units if unit.start() < size < unit.end()), default=size)

    def first(self, text: str, at: int = 0) -> re.Match[str] | None:
        """The control token at `at`, or after spaces there."""
        return self.tag.match(text, len(text) - len(text[at:].lstrip()))

    def last(self, text: str) -> str:
        """The control token with which `text` ends, but for spaces."""
        tags = self.tag.findall(text.rstrip()[-_LONGEST_TOKEN:])
        return tags[-1] if tags and text.rstrip().endswith(tags[-1]) else ""


@dataclass(frozen=True)
class Frame:
    tokens: Tokens
    header: str  # such as `<|im_start|>assistant\n`; empty if the user's turn ends with it
    unprompted: bool  # the template has no generation prompt, so the header stands in for one
    lead: str  # between the header and the reply
    closing: str  # from the reply's end to the stop token's; empty if there is none
    stop: str
    is_open: bool  # nothing ends a turn but the next turn's first token

    @classmethod
    def of(cls, prefix: Prefix, first: int, tokens: Tokens, eos: str, has_prompt: bool) -> "Frame":
        """`prefix` renders a probe, whose four messages from `first` on are a user's and the assistant's by turns."""
        asked, replied = 2 * first + 1, 2 * first + 3  # the marks at the ends of the first two
        whole = prefix(first + 4, False)
        opening, closing = whole.following(asked), whole.following(replied)
        without, prompted = (prefix(first + 1, prompt).following(asked) for prompt in (False, True))
        ending = prefix(first + 2, False).following(replied)
        if opening is None or closing is None or without is None or prompted is None or ending is None:
            raise no_mask("it does not write each turn")

        own = closing[: tokens.shared(ending, closing)].rstrip()
        rest = ending[len(own) :].strip()
        always_prompts = bool(rest) and rest != eos and rest in opening
        users, start = tokens.shared(without, opening), tokens.shared(prompted, opening)
        unprompted = not has_prompt and not always_prompts and bool(opening[users:].strip())
        start = len(opening) if unprompted else start
        header, lead = opening[users:start], opening[start:]
        if unprompted and (header == closing or not (whole.following(asked + 4) or "").startswith(opening)):
            raise no_mask("it has no generation prompt, and no header of its own for assistant turns")
        if prompted != without and not header.strip() and lead.strip() and prompted[start:].strip():
            raise no_mask("its assistant turns do not start with its generation prompt")

        tags = tokens.tag.findall(own)
        if always_prompts:  # so `own` may run on into the next header
            tags = [tag for tag in tags if tag not in tokens.tag.findall(opening)[1:]] or tags
        if not own and (following := tokens.first(closing)):
            own, tags = closing[: following.end()], [following[0]]
        stop = eos if eos in tags else tags[-1] if tags else own.strip()
        return cls(tokens, header, unprompted, lead, own[: own.find(stop) + len(stop)], stop, not ending.strip())
