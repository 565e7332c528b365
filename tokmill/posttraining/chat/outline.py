"""The spans of plain conversations with the same roles, derived once. Deriving them takes three renderings or more."""

import re
from itertools import accumulate
from typing import NamedTuple

from tokmill.posttraining.chat.conversation import Conversation
from tokmill.posttraining.chat.spans import Reply

_STAND_IN = re.compile(r"Qz(\d{9})z")
_SIZE = 12


class Outline(NamedTuple):
    """A rendering, with the messages' contents taken out."""

    pieces: list[str]  # the template's own text at even places; the odd ones are for the contents
    replies: list[tuple[Reply, int, int]]  # in that text alone, with the number of contents before its start and end

    @staticmethod
    def stand_in(roles: tuple[str, ...]) -> Conversation:
        return Conversation([{"role": role, "content": f"Qz{turn:09}z"} for turn, role in enumerate(roles)])

    @classmethod
    def of(cls, text: str, replies: list[Reply], turns: int) -> "Outline | None":
        """From `stand_in` as rendered. None unless it has each content once, in order."""
        pieces, placed = _STAND_IN.split(text), []
        if list(map(int, pieces[1::2])) != list(range(turns)):
            return None
        for reply in replies:
            first, last = (len(_STAND_IN.findall(text, 0, at)) for at in (reply.start, reply.end))
            placed.append(
                (reply._replace(start=reply.start - first * _SIZE, end=reply.end - last * _SIZE), first, last)
            )
        return cls(pieces, placed)

    def filled(self, contents: list[str]) -> tuple[str, list[Reply]]:
        pieces, sizes = self.pieces.copy(), [0, *accumulate(map(len, contents))]
        pieces[1::2] = contents
        return "".join(pieces), [
            Reply(turn, start + sizes[first], end + sizes[last], stops)
            for (turn, start, end, stops), first, last in self.replies
        ]
