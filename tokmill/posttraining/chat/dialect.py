"""The form in which a template expects a message's content and a call's arguments, learnt by trying each."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from tokmill.core.base.errors import BadRecord, excerpt
from tokmill.posttraining.chat.conversation import Conversation, Message, decoded, function_of

Render = Callable[[Conversation], str]

_ARGUMENTS = {"qzk": "Qzv"}


@dataclass(frozen=True)
class Dialect:
    opening: tuple[Message, ...] = ()  # a system turn, if the template insists on one
    parts: bool = False  # content is a list of parts, as for models that see images
    arguments: Literal["either", "object", "text"] = "either"

    @classmethod
    def of(cls, render: Render) -> "Dialect":
        tried = (cls(opening, parts) for opening in ((), (_said("system", "Qzs"),)) for parts in (False, True))
        plain = next((each for each in tried if "Qza2" in each.tried(render, each.probe())), cls())
        as_object, as_text = (plain.tried(render, plain.calling(form)) for form in (_ARGUMENTS, json.dumps(_ARGUMENTS)))
        if as_object == as_text:
            return plain
        takes_object = "Qzv" in as_object and (repr(_ARGUMENTS) not in as_object or "Qzv" not in as_text)
        return cls(plain.opening, plain.parts, "object" if takes_object else "text")

    def probe(self) -> Conversation:
        turns = (("user", "Qzu1"), ("assistant", "Qza1"), ("user", "Qzu2"), ("assistant", "Qza2"))
        return Conversation([*self.opening, *(_said(*turn) for turn in turns)])

    def calling(self, arguments: Any = _ARGUMENTS) -> Conversation:
        """A probe with a call, its result and an answer."""
        call = {"id": "call00001", "type": "function", "function": {"name": "qzf", "arguments": arguments}}
        result = _said("tool", "Qzr") | {"name": "qzf", "tool_call_id": call["id"]}
        turns = [_said("user", "Qzu"), _said("assistant", "") | {"tool_calls": [call]}, result]
        parameters = {"type": "object", "properties": {"qzk": {"type": "string", "description": ""}}, "required": []}
        tool = {"type": "function", "function": {"name": "qzf", "description": "Qzt", "parameters": parameters}}
        return Conversation([*self.opening, *turns, _said("assistant", "Qza")], [tool])

    def tried(self, render: Render, probe: Conversation) -> str:
        """The text, or nothing if the template objects."""
        try:
            return render(self.with_parts(probe))
        except BadRecord:
            return ""

    def with_parts(self, conversation: Conversation) -> Conversation:
        if not self.parts:
            return conversation
        messages = [each | {"content": [{"type": "text", "text": each["content"]}]} for each in conversation.messages]
        return conversation._replace(messages=messages)

    def with_arguments(self, conversation: Conversation) -> Conversation:
        if self.arguments == "either" or not any("tool_calls" in message for message in conversation.messages):
            return conversation
        messages = [
            message | {"tool_calls": list(map(self._call, message["tool_calls"]))}
            if "tool_calls" in message
            else message
            for message in conversation.messages
        ]
        return conversation._replace(messages=messages)

    def _call(self, call: dict[str, Any]) -> dict[str, Any]:
        function = function_of(call)
        arguments = function.get("arguments")
        if self.arguments == "text":
            if not isinstance(arguments, str):
                arguments = json.dumps(arguments or {}, ensure_ascii=False, default=str)
        elif not isinstance(arguments := decoded(arguments, "arguments") or {}, dict):
            raise BadRecord(f"this chat template needs a call's 'arguments' to be an object, not {excerpt(arguments)}")
        changed = function | {"arguments": arguments}
        return changed if function is call else call | {"function": changed}


def _said(role: str, content: str) -> Message:
    return {"role": role, "content": content}
