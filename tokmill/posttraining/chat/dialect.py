"""The form in which a template expects contents, tool calls and tool schemas, learnt by trying each."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from tokmill.core.base.errors import BadRecord, excerpt
from tokmill.corpus.schema.row_functions import decoded, read_column
from tokmill.posttraining.chat.conversation import Conversation, Message, function_of

Render = Callable[[Conversation], str]

_ARGUMENTS = {"qzk": "Qzv"}
_PARAMETERS = {"type": "object", "properties": {"qzk": {"type": "string", "description": ""}}, "required": []}
_SCHEMA = {"name": "qzf", "description": "Qzt", "parameters": _PARAMETERS}


@dataclass(frozen=True)
class Dialect:
    opening: tuple[Message, ...] = ()  # a system turn, if the template insists on one
    parts: bool = False  # content is a list of parts, as for models that see images
    bare_calls: bool = False  # it writes calls only for a turn with no `content`, as `transformers` passes a null one
    arguments: Literal["either", "object", "text"] = "either"
    wraps_calls: bool = False  # they must stand under "function", as OpenAI writes them and ShareGPT does not
    bare_schemas: bool = False  # it can't read schemas in OpenAI's form, in which the planner gives them
    drops_schemas: bool = False

    @classmethod
    def of(cls, render: Render) -> "Dialect":
        def text(dialect: Dialect, probe: Conversation) -> str:
            try:
                return render(dialect.with_parts(dialect.with_tools(probe)))
            except BadRecord:
                return ""

        tried = (cls(opening, parts=parts) for opening in ((), (_said("system", "Qzs"),)) for parts in (False, True))
        found = next((each for each in tried if "Qza2" in text(each, each.probe())), cls())

        def writes_calls(dialect: Dialect) -> bool:
            return any("Qzv" in text(dialect, dialect.calling(form)) for form in (_ARGUMENTS, json.dumps(_ARGUMENTS)))

        if not writes_calls(found) and writes_calls(without_content := replace(found, bare_calls=True)):
            found = without_content

        as_object, as_text = (text(found, found.calling(form)) for form in (_ARGUMENTS, json.dumps(_ARGUMENTS)))
        if as_object != as_text:
            takes_object = "Qzv" in as_object and (repr(_ARGUMENTS) not in as_object or "Qzv" not in as_text)
            found = replace(found, arguments="object" if takes_object else "text")

        bare, wrapped = (text(found, found.probe()._replace(tools=[each])) for each in (_SCHEMA, _wrapped(_SCHEMA)))
        return replace(
            found,
            wraps_calls="Qzv" in as_object + as_text and "Qzv" not in text(found, found.calling(bare=True)),
            bare_schemas="qzf" in bare and "qzf" not in wrapped,
            drops_schemas=bool(wrapped) and "qzf" not in (wrapped + bare).lower(),  # one that objects drops nothing
        )

    def probe(self) -> Conversation:
        turns = (("user", "Qzu1"), ("assistant", "Qza1"), ("user", "Qzu2"), ("assistant", "Qza2"))
        return Conversation([*self.opening, *(_said(*turn) for turn in turns)])

    def calling(self, arguments: Any = _ARGUMENTS, *, bare: bool = False) -> Conversation:
        """Return a probe conversation with a tool call, its result and an answer."""
        function = {"name": "qzf", "arguments": arguments}
        call = (function if bare else _wrapped(function)) | {"id": "call00001"}
        result = _said("tool", "Qzr") | {"name": "qzf", "tool_call_id": call["id"]}
        turns = [_said("user", "Qzu"), _said("assistant", "") | {"tool_calls": [call]}, result]
        return Conversation([*self.opening, *turns, _said("assistant", "Qza")], [_wrapped(_SCHEMA)])

    def with_parts(self, conversation: Conversation) -> Conversation:
        if not (self.parts or self.bare_calls):
            return conversation
        return conversation._replace(messages=list(map(self._message, conversation.messages)))

    def _message(self, message: Message) -> Message:
        if self.bare_calls and "tool_calls" in message and not message["content"]:
            return {key: value for key, value in message.items() if key != "content"}
        return message | {"content": [{"type": "text", "text": message["content"]}]} if self.parts else message

    def with_tools(self, conversation: Conversation) -> Conversation:
        """Return the conversation with its calls and schemas in this form, changing only what must change."""
        messages, tools, variables = conversation
        if tools and self.bare_schemas:
            tools = list(map(function_of, tools))
        messages = [
            each | {"tool_calls": list(map(self._call, each["tool_calls"]))} if "tool_calls" in each else each
            for each in messages
        ]
        return Conversation(messages, tools, variables)

    def _call(self, call: dict[str, Any]) -> dict[str, Any]:
        function = function_of(call)
        changed = function if self.arguments == "either" else function | {"arguments": self._arguments(function)}
        if function is not call:
            return call | {"function": changed}
        if not self.wraps_calls:
            return changed
        inner = {key: value for key, value in changed.items() if key in ("name", "arguments")}
        return {key: value for key, value in call.items() if key not in inner} | _wrapped(inner)

    def _arguments(self, function: dict[str, Any]) -> Any:
        arguments = function.get("arguments")
        if self.arguments == "text":
            is_text = isinstance(arguments, str)
            return arguments if is_text else json.dumps(arguments or {}, ensure_ascii=False, default=str)
        arguments = arguments and read_column(function, "arguments", decoded)
        if not isinstance(arguments := arguments or {}, dict):
            raise BadRecord(f"this chat template needs a call's 'arguments' to be an object, not {excerpt(arguments)}")
        return arguments


def _said(role: str, content: str) -> Message:
    return {"role": role, "content": content}


def _wrapped(function: dict[str, Any]) -> dict[str, Any]:
    return {"type": "function", "function": function}
