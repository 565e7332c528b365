"""What the model would generate of each assistant turn: from the generation prompt's end to the stop token's.

The marks show where the messages' own texts are. What lies between is the template's, and is divided by comparing it
with the conversation as rendered up to that point: with the generation prompt for a turn's start, without for its end.
"""

import contextlib
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tokmill.core.base.errors import BadRecord
from tokmill.posttraining.chat.conversation import is_plain
from tokmill.posttraining.chat.marks import Anchor, Located, Marked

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
        """Return the length of the start that two texts share, cutting no token or word in two."""
        if other.startswith(one):
            return len(one)
        if one.startswith(other):
            return len(other)
        size = next(at for at, (mine, its) in enumerate(zip(one, other, strict=False)) if mine != its)
        near = max(0, size - _LONGEST_TOKEN), size + _LONGEST_TOKEN
        units = (unit for text in (one, other) for unit in self._unit.finditer(text, *near))
        return min((unit.start() for unit in units if unit.start() < size < unit.end()), default=size)

    def first(self, text: str, at: int = 0) -> re.Match[str] | None:
        """Return the control token at `at`, or after the spaces there."""
        return self.tag.match(text, len(text) - len(text[at:].lstrip()))

    def last(self, text: str) -> str:
        """Return the control token with which `text` ends, but for spaces, or ''."""
        tags = self.tag.findall(text.rstrip()[-_LONGEST_TOKEN:])
        return tags[-1] if tags and text.rstrip().endswith(tags[-1]) else ""


@dataclass(frozen=True)
class Frame:
    """What a template without generation tags writes round a plain reply."""

    tokens: Tokens
    header: str  # such as `<|im_start|>assistant\n`; empty if the user's turn ends with it
    unprompted: bool  # the template has no generation prompt, so the header stands in for one
    lead: str  # between the header and the reply
    closing: str  # from the reply's end to the stop token's; empty if there is none
    stop: str
    is_open: bool  # nothing ends a turn but the next turn's first token

    @classmethod
    def of(cls, prefix: Prefix, first: int, tokens: Tokens, eos: str, has_prompt: bool) -> "Frame":
        """Learn the frame from `prefix`, which renders a probe of two exchanges that start at message `first`."""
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


class Reply(NamedTuple):
    turn: int  # the message's index
    start: int
    end: int
    stops: bool = True  # False where the template writes nothing to end it


class _Run(NamedTuple):
    """Anchors of one assistant turn that follow each other. An empty turn has none."""

    turn: int
    first: int
    stop: int


class Derivation:
    """Finds the replies in one conversation. What it learns of one turn serves the next, so it takes linear time."""

    def __init__(self, frame: Frame, marked: Marked, whole: Located, prefix: Prefix) -> None:
        self._frame, self._tokens, self._prefix = frame, frame.tokens, prefix
        self._messages, self._text, self._anchors = marked.conversation.messages, whole.text, whole.anchors
        self._prompts: dict[tuple[str, str], tuple[str, int]] = {}
        self._stops: dict[tuple[bool, str], str] = {}

    def replies(self) -> list[Reply]:
        replies: list[Reply] = []
        runs = self._runs()
        finals = {run.turn: run for run in runs}
        for run in runs:
            before = self._anchors[run.first - 1] if run.first else None
            # A template may write a tool's result within the turn that called it.
            seen = max(run.turn, before.turn if before else 0)
            start = self._start(run, before, seen, replies[-1] if replies else None)
            replies.append(Reply(run.turn, start, *self._end(run, before, seen, start, finals[run.turn] is run)))
        return replies

    def _runs(self) -> list[_Run]:
        runs: list[_Run] = []
        for index, anchor in enumerate(self._anchors):
            if runs and runs[-1].turn == anchor.turn and runs[-1].stop == index:
                runs[-1] = _Run(anchor.turn, runs[-1].first, index + 1)
            elif self._messages[anchor.turn]["role"] == "assistant":
                runs.append(_Run(anchor.turn, index, index + 1))
        anchored = {run.turn for run in runs}
        for turn, message in enumerate(self._messages):
            if message["role"] == "assistant" and turn not in anchored:
                index = max((at + 1 for at, anchor in enumerate(self._anchors) if anchor.turn < turn), default=0)
                runs.append(_Run(turn, index, index))
        return sorted(runs, key=lambda run: (run.first, run.stop, run.turn))

    def _start(self, run: _Run, before: Anchor | None, seen: int, last: Reply | None) -> int:
        at, limit = before.at if before else 0, self._place(run.first)
        gap, count = self._text[at:limit], seen + (seen > run.turn)
        adjacent = before is not None and before.turn == run.turn - 1 and before.mark % 2
        key = (self._messages[run.turn - 1]["role"], gap[: len(gap) - len(gap.lstrip())])
        least = max(at, last.end if last else 0)
        if adjacent and key in self._prompts:
            prompted, needed = self._prompts[key]
            if (size := self._tokens.shared(prompted, gap)) >= needed:
                return max(least, at + size)
        if (found := self._prompt(count, before, gap)) is not None:
            if adjacent:
                self._prompts[key] = found
            return max(least, at + self._tokens.shared(found[0], gap))
        return self._start_unprompted(run, before, last, least, limit)

    def _start_unprompted(self, run: _Run, before: Anchor | None, last: Reply | None, least: int, limit: int) -> int:
        """Return where a reply starts that no prompt can lead to: a conversation's first turn, or a second reply."""
        header, lead = self._frame.header.lstrip(), self._frame.lead
        if header and (at := self._text.find(header, least, limit)) >= 0:
            return at + len(header)
        if last and before and before.turn == last.turn and not (header and last.stops):
            return least  # the template joins the two
        if run.first == run.stop:
            return limit  # an empty turn that it leaves out
        if is_plain(self._messages[run.turn]) and not (header and run.turn):
            return limit - len(lead) * self._text.endswith(lead, least, limit)
        raise no_mask("an assistant turn does not start with its generation prompt")

    def _prompt(self, count: int, before: Anchor | None, gap: str) -> tuple[str, int] | None:
        """Return the end of a turn's prompt, and how much of it must be in `gap`: all before the header."""
        prompted = self._tail(count, True, before) if count else None
        if prompted is None:
            return None
        prompted += self._frame.header * self._frame.unprompted
        if gap.startswith(prompted):
            return prompted, len(prompted)
        # The prompt may go on to open a thought, or close an empty one, where the written turn does not.
        size, without = self._tokens.shared(prompted, gap), self._tail(count, False, before) or ""
        needed = len(prompted[: self._tokens.shared(prompted, without)].rstrip())
        header = self._frame.header.strip()
        is_early = size < needed or (header and header in prompted[size:] and header in gap[size:])
        return None if is_early or self._frame.unprompted else (prompted, size)

    def _end(self, run: _Run, before: Anchor | None, seen: int, start: int, is_final: bool) -> tuple[int, bool]:
        frame, tokens = self._frame, self._tokens
        anchor = self._anchors[run.stop - 1] if run.stop > run.first else None
        at = anchor.at if anchor else start
        gap, calls = self._text[at : self._place(run.stop)], self._messages[run.turn].get("tool_calls")
        role = self._messages[seen + 1]["role"] if seen + 1 < len(self._messages) else ""
        is_closed = gap.lstrip().startswith(frame.closing.lstrip()) if anchor else frame.stop in gap
        if frame.stop and is_closed and not calls:
            return at + gap.find(frame.stop) + len(frame.stop), True
        if (known := self._stops.get((not calls, role))) and known in gap and known not in str(calls):
            return at + gap.find(known) + len(known), True

        ending = self._tail(seen + 1, False, anchor or before) if role else gap
        if ending is None:
            raise no_mask("it cannot render the conversation up to an assistant turn")
        if role and not anchor:
            ending = ending[start - (before.at if before else 0) :]
        own = gap[: tokens.shared(ending, gap)].rstrip()
        if frame.stop and frame.stop in own:
            size, stop = own.rfind(frame.stop) + len(frame.stop), frame.stop
        elif is_final and own == ending.rstrip() and not frame.is_open and tokens.last(own):
            size, stop = len(own), tokens.last(own)
        elif (following := tokens.first(gap, len(own))) and (role != "assistant" or following[0] == frame.stop):
            size, stop = following.end(), following[0]
        else:
            size, stop = len(own), ""
        if tokens.tag.fullmatch(stop) and gap.find(stop) + len(stop) == size:
            self._stops[not calls, role] = stop
        return at + size, bool(stop)

    def _tail(self, count: int, prompt: bool, anchor: Anchor | None) -> str | None:
        with contextlib.suppress(BadRecord):
            return self._prefix(count, prompt).following(anchor.mark if anchor else None)
        return None

    def _place(self, index: int) -> int:
        return self._anchors[index].at if index < len(self._anchors) else len(self._text)


def tagged_replies(marked: Marked, whole: Located) -> list[Reply]:
    """Return each span between generation tags, once for each assistant turn that it belongs to."""
    turns = [turn for turn, message in enumerate(marked.conversation.messages) if message["role"] == "assistant"]
    assistants, places, replies = set(turns), [anchor.at for anchor in whole.anchors], []
    for start, end in whole.tagged if turns else ():
        near = whole.anchors[bisect_left(places, start) : bisect_right(places, end)]
        owners = {each.turn for each in near if each.at != (start if each.mark % 2 else end)} & assistants
        if not owners:  # a closing token, or an empty turn
            earlier = bisect_right(places, start)
            after = whole.anchors[earlier - 1].turn if earlier else 0
            owners = {turns[min(bisect_left(turns, after), len(turns) - 1)]}
        replies += [Reply(turn, start, end) for turn in sorted(owners)]
    return replies
