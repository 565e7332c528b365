"""Kinds of conversation, model-written, with a marker word in every part.

A marker is Z, a letter for the part, a number and z. S: system, U: user, O: a tool's output, A: an answer,
R: reasoning, W: words beside a call, V: the value of an argument.
"""

import json
import re

MARKER = re.compile(r"Z([SUOARWV])\d+z")

_PARAMETERS = {
    "type": "object",
    "properties": {
        "grain": {"type": "string", "description": "Kind"},
        "sacks": {"type": "integer", "description": "N"},
    },
    "required": ["grain"],
}
TOOLS = [{"type": "function", "function": {"name": "weigh", "description": "Weigh ZS9z", "parameters": _PARAMETERS}}]


def markers(value, kinds):
    return [found[0] for found in MARKER.finditer(json.dumps(value)) if found[1] in kinds]


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def user(number, content="Ask {} now."):
    return said("user", content.format(f"ZU{number}z"))


def reply(number, content="Say {} then.", **more):
    return said("assistant", content.format(f"ZA{number}z"), **more)


def reasoned(number, field="reasoning_content"):
    return reply(number, **{field: f"Think ZR{number}z over."})


def inline(number):
    return reply(number, f"<think>\nThink ZR{number}z over.\n</think>\n\nSay {{}} then.")


def call(*numbers, content="", text=False, **more):
    def one(number):
        arguments = {"grain": f"ZV{number}z", "sacks": 3}
        function = {"name": "weigh", "arguments": json.dumps(arguments) if text else arguments}
        return {"id": f"call0000{number}", "type": "function", "function": function}

    return said("assistant", content, tool_calls=list(map(one, numbers)), **more)


def result(number, content="{} kg"):
    return said("tool", content.format(f"ZO{number}z"), name="weigh", tool_call_id=f"call0000{number}")


def _case(*messages, **variables):
    tools = {"tools": TOOLS} if any("tool_calls" in message for message in messages) else {}
    return {"messages": list(messages), **tools, **({"chat_template_kwargs": variables} if variables else {})}


_SYSTEM = said("system", "Be ZS1z brief.")
_THOUGHT = {"reasoning_content": "Think ZR1z over."}

CASES = {
    "one turn": _case(user(1), reply(1)),
    "system": _case(_SYSTEM, user(1), reply(1)),
    "three turns": _case(user(1), reply(1), user(2), reply(2), user(3), reply(3)),
    "ends with the user": _case(user(1), reply(1), user(2)),
    "spaces and tags": _case(
        user(1, " \n<b>{}</b>\n"), reply(1, "\n <i>{} żółw</i> \n"), user(2, "{} "), reply(2, "4 {}\n\n```\n")
    ),
    "first turn muted": _case(user(1), reply(1, weight=0), user(2), reply(2)),
    "last turn muted": _case(user(1), reply(1), user(2), reply(2, weight=0)),
    "two replies in a row": _case(user(1), reply(1), reply(2), user(2), reply(3)),
    "two questions in a row": _case(user(1), user(2), reply(1)),
    "assistant first": _case(reply(1), user(1), reply(2)),
    "system later": _case(user(1), reply(1), _SYSTEM, user(2), reply(2)),
    "reasoning": _case(user(1), reasoned(1)),
    "reasoning twice": _case(user(1), reasoned(1), user(2), reasoned(2, "thinking")),
    "inline reasoning twice": _case(user(1), inline(1), user(2), inline(2)),
    "thinking off": _case(user(1), reply(1), user(2), reply(2), enable_thinking=False, thinking=False),
    "thinking on": _case(user(1), reasoned(1), user(2), reasoned(2), enable_thinking=True, thinking=True),
    "tools unused": _case(user(1), reply(1), user(2), reply(2)) | {"tools": TOOLS},
    "ends with a call": _case(user(1), call(1)),
    "call, result, answer": _case(user(1), call(1), result(1), reply(1)),
    "arguments as text": _case(user(1), call(1, text=True), result(1), reply(1)),
    "words beside a call": _case(user(1), call(1, content="Wait ZW1z here."), result(1), reply(1)),
    "reasoned call": _case(user(1), call(1, **_THOUGHT), result(1), reasoned(2), enable_thinking=True),
    "parallel calls": _case(user(1), call(1, 2), result(1), result(2), reply(1)),
    "two rounds": _case(_SYSTEM, user(1), call(1), result(1), call(2), result(2), reply(1), user(2), reply(2)),
    "muted call": _case(user(1), call(1, weight=0), result(1), reply(1)),
    "muted answer": _case(user(1), call(1), result(1), reply(1, weight=0)),
    "empty result": _case(user(1), call(1), result(1, ""), reply(1)),
}
