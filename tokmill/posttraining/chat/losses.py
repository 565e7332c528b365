"""What a template leaves out of a conversation: a turn or a call makes the record bad, and less is counted."""

import json
from bisect import bisect_left
from itertools import chain

from tokmill.core.base.errors import BadRecord, excerpt
from tokmill.posttraining.chat.conversation import first_key
from tokmill.posttraining.chat.marks import Located, Marked, Part
from tokmill.posttraining.chat.specials import BREAK

_OTHER_TEMPLATE = "use a template that renders them, such as --chat-template chatml"


def losses(marked: Marked, whole: Located, trained: frozenset[int], has_tags: bool) -> set[str]:
    """The findings. Of the assistant's turns only trained ones count: a model's history lacks the same."""
    indexes = {anchor.mark: index for index, anchor in enumerate(whole.anchors, 1)}
    places = [0, *(anchor.at for anchor in whole.anchors), len(whole.text)]
    tag_edges, found = list(chain(*whole.tagged)), set()
    for number, part in enumerate(marked.parts):
        message = marked.conversation.messages[part.turn]
        first, last = indexes.get(2 * number), indexes.get(2 * number + 1)
        if part.kind == "call":
            if first is None or last is None:
                raise _drops_calls(part.core)
            around = whole.text[places[first - 1] : places[first]] + whole.text[places[last] : places[last + 1]]
            if (key := first_key(part.call.get("arguments"))) and not _spells(around, key):
                raise _drops_calls(key)
        elif first is None and last is None and part.kind == "content" and "tool_calls" not in message:
            raise BadRecord(f"the chat template drops {message['role']} turns; {_OTHER_TEMPLATE}")
        if message["role"] == "assistant" and part.turn not in trained:
            continue
        if (
            first is None
            or last is None
            or _is_cut(part, whole.text[places[first] : places[last]])
            or (has_tags and part.turn in trained and not bisect_left(tag_edges, places[last]) % 2)
        ):
            found.add("reasoning_dropped" if part.kind == "reasoning" else "text_dropped")
    return found


def _is_cut(part: Part, written: str) -> bool:
    return len(written) < len(part.core) and len("".join(written.split())) < len("".join(part.core.split()))


def _spells(text: str, word: str) -> bool:
    return word in text or json.dumps(word)[1:-1] in text


def _drops_calls(word: str) -> BadRecord:
    shown = excerpt(word.replace(BREAK, ""))
    return BadRecord(f"the chat template drops tool calls ({shown} is not in its output); {_OTHER_TEMPLATE}")
