"""Reads transcripts: conversations that are written out as one text, such as `Human: ... Assistant: ...`."""

import re
from itertools import pairwise
from operator import itemgetter

from tokmill.core.base.errors import BadRecord
from tokmill.corpus.schema.row_functions import Turns, joined, said

Labels = list[tuple[str, int, int]]

_LABEL_END = re.compile(r":(?<=(?i:an|er|nt|se|on|em|ot|pt|ai|n>|t>):)")  # far quicker to find than a whole label
_OPENING = r"(?:<\|im_start\|>|<start_of_turn>|<\|start_header_id\|>|<\|header_start\|>)"  # before a role's name
_CLOSING = r"(?:<\|end_header_id\|>|<\|header_end\|>)?\n*"
_SPEAKERS = "human|user|assistant|bot|gpt|ai|system"
# Each branch starts with a plain character, as `re` then skips to those. It cannot for `^`, or where case is ignored.
_LABEL = re.compile(
    rf"\n[ \t]*(?i:({_SPEAKERS})):|### ?(?i:({_SPEAKERS}|instruction|response)):|<(?i:(human|bot))>:| (USER|ASSISTANT):"
)
_MARKED = "system|developer|user|assistant|model"
_MARKER = re.compile(rf"{_OPENING}({_MARKED}){_CLOSING}|<\|({_MARKED})\|>|\[(/?INST)\]")
_ROLES = dict.fromkeys(("human", "user", "instruction", "inst"), "user") | {"system": "system", "developer": "system"}
_OF_RESULT = r"(?:tool|function|ipython|observation|environment)(?:[ _](?:response|result|output)s?)?"
_RESULT_LABEL = re.compile(rf"\n[ \t]*(?:### ?)?{_OF_RESULT}:", re.IGNORECASE)
_RESULT = re.compile(rf"{_OPENING}{_OF_RESULT}\b{_CLOSING}|<\|{_OF_RESULT}\|>|\[/?TOOL_RESULTS\]|FUNCTION RESPONSE:")


def labels_in(content: str, markup: bool = True) -> Labels:
    """Return the role, start and end of each speaker's label, and with `markup` of a chat template's markers too."""
    found: list[re.Match[str]] = []
    lines = f"\n{content}"  # so that the first line starts as the others do
    if _LABEL_END.search(content):
        found += _LABEL.finditer(lines)
    if markup and ("<|" in content or "<start_of_turn>" in content or "[INST]" in content):
        found += _MARKER.finditer(lines)
    if not found:
        return []
    labels = []
    for each in found:
        role, (start, end) = _ROLES.get(each[each.lastindex or 0].lower(), "assistant"), each.span()
        labels.append((role, start - (lines[start] != "\n"), end - 1))  # in `content`, and after any line feed
    labels.sort(key=itemgetter(1))
    return _with_results(content, labels) if _RESULT.search(content) or _RESULT_LABEL.search(content) else labels


def _with_results(content: str, labels: Labels) -> Labels:
    """Return the labels, and after each of the assistant's a `tool` label for each result within that turn.

    `Observation:` may start a line of any reply, so such a label counts only if the assistant speaks next.
    """
    whole: Labels = []
    for label, (following, end, _) in zip(labels, [*labels[1:], ("", len(content), 0)], strict=True):
        whole.append(label)
        if label[0] == "assistant":
            found = [*_RESULT.finditer(content, label[2], end)]
            found = found or [*_RESULT_LABEL.finditer(content, label[2], end if following == "assistant" else 0)]
            whole += [("assistant" if each[0] == "[/TOOL_RESULTS]" else "tool", *each.span()) for each in found]
    return whole


def replies_in(content: str) -> Labels:
    """Return the labels of the assistant's turns that follow a user's. A text that has one is a transcript."""
    labels = labels_in(content)
    first = next((start for role, start, _ in labels if role == "user"), len(content))
    return [label for label in labels if label[0] == "assistant" and label[1] > first]


def exchanges(content: str, first: int = 0) -> list[dict[str, str]]:
    """Return a `prompt` and a `completion` for each reply of a transcript, from the index `first` on."""
    ends = {label[2]: following[1] for label, following in pairwise(labels_in(content))}
    return [
        {"prompt": content[:at], "completion": content[at : ends[at]].rstrip() if at in ends else content[at:]}
        for _, _, at in replies_in(content)[first:]
    ]


def transcript_turns(content: str) -> Turns:
    """Return a transcript as turns. Any text before the first label is the system's."""
    labels = [("system", 0, 0), *labels_in(content)]
    ends = [start for _, start, _ in labels[1:]] + [len(content)]
    texts = (_bare(content[start:end]) for (_, _, start), end in zip(labels, ends, strict=True))
    turns: Turns = []
    for (role, _, _), each in zip(labels, texts, strict=True):
        if turns and turns[-1]["role"] == role == "assistant" and each.startswith(("<functioncall>", "<tool_call>")):
            turns[-1]["content"] = joined(turns[-1]["content"], each)  # or a model would learn to stop before a call
        else:
            turns += said(role, each)
    return turns


def is_open(prompt: str) -> bool:
    """Return whether a prompt is a transcript that stops where the assistant is to speak."""
    replies = replies_in(prompt) if prompt.rstrip().endswith((":", ">", "]", "assistant", "model")) else []
    return bool(replies) and not prompt[replies[-1][2] :].strip()


def holds_user(prompt: str, reply: str, markup: bool = False) -> bool:
    """Return whether a reply goes on with its prompt's transcript, and has a user's words or a tool's result in it."""
    if ("<" in reply or "TOOL_" in reply or "RESPONSE:" in reply) and _RESULT.search(reply) and is_open(prompt):
        return True
    # A reply may start in the middle of a line.
    if not (markup or ":" in reply) or not (later := labels_in(prompt[-1:] + reply, markup)):
        return False
    earlier = labels_in(prompt, markup)
    if not earlier or (prompt[: earlier[0][1]].strip() and not is_open(prompt)):
        return not prompt.strip() and bool(replies_in(reply))
    is_within_turn = earlier[-1][0] == "user" and bool(reply[: max(0, later[0][1] - 1)].strip(" \n#"))
    has_result = earlier[-1][0] == "assistant" and _RESULT_LABEL.search(reply, 0, later[-1][1])
    return is_within_turn or bool(has_result) or any(role == "user" for role, _, _ in later)


def own_words(prompt: str, *replies: str) -> tuple[str, ...]:
    """Return the prompt and the replies unchanged, or raise BadRecord if a reply holds a user's turn."""
    if prompt and any(holds_user(prompt, reply) for reply in replies):
        raise BadRecord("the reply has a user's turn in it, or a tool's result; end the prompt after that turn")
    return prompt, *replies


def recut(prompt: str, reply: str) -> tuple[str, ...]:
    """Return a transcript's two halves, cut again at its last reply if a user speaks in the second."""
    return (
        tuple(exchanges(prompt + reply, -1)[0].values()) if holds_user(prompt, reply, markup=True) else (prompt, reply)
    )


def prompt_turns(prompt: str) -> Turns:
    return transcript_turns(prompt) if is_open(prompt) else said("user", prompt)


def as_turns(prompt: str, *replies: str) -> tuple[Turns, ...]:
    """Return a prompt and its replies as turns. The space after a speaker's label is no part of a reply."""
    is_transcript = is_open(prompt)
    return prompt_turns(prompt), *(said("assistant", _bare(reply) if is_transcript else reply) for reply in replies)


def _bare(turn: str) -> str:
    """Return a turn's text without the spaces round it, and without a chat template's tokens at its end."""
    marks = r"(?:</?s>|<bos>|<end_of_turn>|<\|(?:im_end|end|eo[tm](?:_id)?|endoftext|begin_of_text)\|>)"
    return re.sub(rf"(?:{marks}\s*)+\Z", "", turn).strip()
