"""What a template without generation tags writes round a reply, learnt from a probe conversation."""

import re
from dataclasses import dataclass

from tokmill.posttraining.chat.conversation import Conversation
from tokmill.posttraining.chat.sandbox import Marked, Span

_TURNS = (("user", "Qzu1"), ("assistant", "Qza1"), ("user", "Qzu2"), ("assistant", "Qza2"))
PROBE = Conversation([{"role": role, "content": content} for role, content in _TURNS])


@dataclass(frozen=True)
class Frame:
    header: str  # such as `<|im_start|>assistant\n`
    prompt: str  # the generation prompt, with which a turn of calls may start instead
    closing: str  # the special token that ends a turn, if there is one
    trailer: str  # the spaces at a turn's very end
    eos: str

    @classmethod
    def of(cls, probed: Marked, prompt: str, specials: re.Pattern[str], eos: str) -> "Frame | None":
        """`probed` is `PROBE` as rendered. None where it shows no fixed frame."""
        turns = [probed.text[start:end] for start, end, _ in probed.replies]
        if len(turns) != 2 or any("Qzu" in turn or turn.count("Qza") != 1 for turn in turns):
            return None
        (header, first, tail), (_, last, _) = turns[0].partition("Qza1"), turns[1].partition("Qza2")
        if not first or not last or not turns[1].startswith(header):
            return None
        closings = specials.findall(tail)
        closing = eos if eos in closings else next(iter(closings), "")
        return cls(header, prompt, closing, tail[len(tail.rstrip()) :], eos)

    def trained(self, text: str, start: int, end: int, has_calls: bool) -> Span | None:
        """Of the turn `text[start:end]`, what follows the header, up to and with the closing token."""
        if text.startswith(self.header, start, end):
            start += len(self.header)
        elif has_calls and self.prompt and text.startswith(self.prompt, start, end):
            start += len(self.prompt)
        else:
            return None
        if self.closing and (at := text.rfind(self.closing, start, end)) >= 0:
            return start, at + len(self.closing)
        if not self.closing and self.eos and text[end : end + len(self.eos) + 8].strip() == self.eos:
            return start, text.index(self.eos, end) + len(self.eos)  # written once, after the loop
        return start, end - len(self.trailer) * text.endswith(self.trailer, start, end)
