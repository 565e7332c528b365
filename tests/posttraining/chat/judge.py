"""Judges a mask by marker words, `apply_chat_template` and the models' known stop tokens, apart from tokmill's code."""

import json
import re

from tests.posttraining.chat.cases import MARKER, markers

CONTROL = re.compile(
    r"<[|｜][^<>\s]+>|<[^<>\s]+\|>|\[\|\w+\|\]|\[/?[A-Z_]{4,}\]|</?s>|<(?:start|end)_of_\w+>|</assistant>"
)
STOPS = (
    *("</s>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|eom|>", "<|end|>", "<|return|>", "<|call|>"),
    *("<end_of_turn>", "<turn|>", "<|tool_response>", "<｜end▁of▁sentence｜>", "<|END_OF_TURN_TOKEN|>"),
    *("[|endofturn|]", "<end_of_utterance>", "<|endoftext|>", "<|user|>", "<|observation|>", "<|system|>"),
    *("</assistant>", "<|content_model_end_sampling|>"),
)


def _in_form(messages, parts, text, nulls):
    messages = json.loads(json.dumps(messages))
    for message in messages:
        if nulls and "tool_calls" in message:
            message["content"] = message["content"] or None
        if parts:
            message["content"] = [{"type": "text", "text": message["content"]}]
        for function in (call["function"] for call in message.get("tool_calls", ())):
            arguments = function["arguments"]
            arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
            function["arguments"] = json.dumps(arguments) if text else arguments
    return messages


class Reference:
    """A case as `transformers` renders it, in the first form in which it comes out whole; else `text` is None."""

    def __init__(self, tokenizer, template, case):
        self.tokenizer, self.template, self.case, self.text = tokenizer, template, case, None
        self.tagged = bool(re.search(r"{%-?\s*generation\s*-?%}", template))
        needed = markers(case["messages"], "SUOAV")
        for parts, nulls in ((False, False), (True, False), (False, True)):
            for as_text in (False, True)[: 1 + bool(markers(case, "V"))]:
                self.messages = _in_form(case["messages"], parts, as_text, nulls)
                text = self.rendered(len(self.messages))
                garbled = re.search(r"""\\"ZV|{'grain': 'ZV|'type': 'text'|"type": "text\"""", text)
                if all(word in text for word in needed) and not garbled:
                    self.text = text
                    return

    def applied(self, count, **more):
        more |= self.case.get("chat_template_kwargs", {})
        return self.tokenizer.apply_chat_template(
            self.messages[:count], tools=self.case.get("tools"), chat_template=self.template, **more
        )

    def rendered(self, count, **more):
        try:
            return self.applied(count, tokenize=False, **more)
        except Exception:  # a template may fail in any way
            return ""

    def loses(self, kind):
        """Whether a marker of a turn that is to be trained is missing, or is not trained."""
        words = markers([each for each in self.messages if is_trained(each)], kind)
        return any(word not in self.text or not self.flags[self.text.find(word)] for word in words)

    def faults(self, ids, mask):
        """What is wrong with an example. `flags` is then its mask, character by character."""
        if self.text is None:
            return ["the template cannot render it, yet it is kept"]
        encoded = self.tokenizer(self.text, add_special_tokens=False, return_offsets_mapping=True)
        if ids != encoded["input_ids"]:
            return ["other ids"]
        self.flags = flags = by_character(self.text, encoded["offset_mapping"], mask)
        faults = list(self._marker_faults(flags))
        if not self.tagged:
            faults += [*self._start_faults(flags), *self._stop_faults(flags)]
        elif not any("weight" in message for message in self.messages):
            tags = self.applied(None, return_assistant_tokens_mask=True)["assistant_masks"]
            faults += ["not the tags' mask"] * (mask != list(map(bool, tags)))
        return [f"{fault}: {shown(self.text, flags)}" for fault in faults]

    def _marker_faults(self, flags):
        wanted = markers([each for each in self.messages if is_trained(each)], "ARWV")
        for found in MARKER.finditer(self.text):
            if self.tagged and found[1] == "R" and found[0] in wanted:
                continue  # the tags decide, and `loses` tells
            if set(flags[found.start() : found.end()]) != {found[0] in wanted}:
                yield f"{found[0]} is {'not ' * (found[0] in wanted)}trained"

    def _start_faults(self, flags):
        """A turn's training starts where its generation prompt ends, or where the text leaves that prompt."""
        for turn, message in enumerate(self.messages):
            prompt = self.rendered(turn, add_generation_prompt=True) if turn and is_trained(message) else ""
            earlier = [found for found in MARKER.finditer(prompt) if found[0] in self.text]
            if not earlier or earlier[-1][1] not in "SUO":
                continue
            at, tail = self.text.rfind(earlier[-1][0]), prompt[earlier[-1].start() :]
            end = at + next(
                (n for n, character in enumerate(tail) if self.text[at + n : at + n + 1] != character), len(tail)
            )
            end = next(
                (each.start() for each in re.finditer(r"<[^<>\s]+>", self.text) if each.start() < end < each.end()), end
            )
            first = min((self.text.find(word) for word in markers(message, "ARWV") if word in self.text), default=end)
            if any(flags[at:end]) or not all(flags[end:first]):
                yield f"turn {turn} does not start at the end of its prompt"

    def _stop_faults(self, flags):
        """Each trained run holds a marker, and ends at the first stop token after its last one."""
        for run in re.finditer("1+", "".join(str(int(flag)) for flag in flags)):
            text, rest = self.text[run.start() : run.end()], self.text[run.end() :]
            # After a result, some prompts leave the header for the model to write.
            after_result = MARKER.findall(self.text, 0, run.start())[-1:] == ["O"]
            tail = MARKER.split(text)[-1]
            stops = [tail.find(stop) + len(stop) for stop in STOPS if stop in tail]
            if tail == text:
                yield "a run has none of the assistant's words"
            elif re.search("assistant|system|chatbot", MARKER.split(text)[0], re.IGNORECASE) and not after_result:
                yield "a run starts with a header"
            elif stops and min(stops) < len(tail):
                yield "a run goes on after its stop token"
            elif not stops and (following := MARKER.search(rest)) and following[1] != "A":
                yield "a run has no stop token"


def is_trained(message):
    return message["role"] == "assistant" and message.get("weight") != 0


def by_character(text, offsets, mask):
    flags = [False] * len(text)
    for (start, end), trained in zip(offsets, mask, strict=True):
        flags[start:end] = [trained] * (end - start)
    return flags


def shown(text, flags):
    """The text from the first turn on, with each trained run in ⟦ ⟧."""
    edges = zip([False, *flags], [*flags, False], [*text, ""], strict=True)
    whole = "".join(("⟦" if now else "⟧") * (now != before) + character for before, now, character in edges)
    return repr(whole[max(0, re.search(r"Z[UA]1z|$", whole).start() - 60) :])
