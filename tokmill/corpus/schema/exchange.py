"""A shape's prompt and replies, as expressions over a row."""

from dataclasses import dataclass

from tokmill.corpus.schema import chat_turns, row_functions, transcripts
from tokmill.corpus.schema.columns import REPLIES, Shape
from tokmill.corpus.schema.expression import Argument, Call, Cell, Function, call, spread

_OF_PROMPT = ("system", "history", "prompt", "input", "context")


@dataclass(frozen=True)
class Exchange:
    """A prompt and its replies, as the arguments of a call."""

    arguments: tuple[Cell | Call, ...]
    sources: list[list[str]]  # of the prompt, then of each reply
    is_chat: bool


def conversation(shape: Shape) -> tuple[Cell | Call, list[str]]:
    """The turns of a shape that has `messages`, and the columns that they come from."""
    (turns,) = _opened(shape, _turns(shape, "messages"))
    return turns, shape.sources("system", "history", "messages")


def exchange(shape: Shape, parts: tuple[str, ...] = REPLIES, as_chat: bool = False) -> Exchange | None:
    """With the replies in `parts`, as far as the shape has them and they are not needed to find the prompt."""
    columns = shape.columns
    if "messages" in columns:
        turns, whole = conversation(shape)
        sources = [whole, whole[-1:]] if shape.count("messages", "has_reply") else [whole]
        return Exchange((spread(row_functions.last_reply, turns),), sources, True)
    if "prompt" not in columns and "chosen" not in columns:
        return None
    held = [part for part in REPLIES if part in columns]
    wanted = [part for part in held if part in parts]
    of_replies = [[columns[part]] for part in held]
    if any(_may_hold_prompt(shape, part) for part in held):
        prompt: Argument = _opened(shape, _prompt_turns(shape), system=False)[0] if "prompt" in columns else []
        split = spread(
            row_functions.shared_turns, _system(shape), prompt, *(_reply_turns(shape, part) for part in held)
        )
        of_prompt = shape.sources(*(_OF_PROMPT if "prompt" in columns else ["system"]), *held)
        return Exchange((split,), [of_prompt, *of_replies], True)

    is_implicit = "prompt" not in columns
    if any(map(shape.holds_turns, ("prompt", *held))):
        if is_implicit:
            return None
        arguments = _opened(shape, _prompt_turns(shape), *(_reply_turns(shape, part) for part in wanted))
        return Exchange(arguments, [shape.sources(*_OF_PROMPT), *of_replies], True)

    if is_implicit and "prompt" in shape.doubts and not shape.count("chosen", "transcript"):
        return None  # two answers to a prompt that is missing are not two texts that start with it
    arguments = tuple(Cell(columns[part], row_functions.text) for part in (held if is_implicit else wanted))
    arguments = (spread(row_functions.shared_text, *arguments),) if is_implicit else (prompt_text(shape), *arguments)
    if any(shape.count(part, "speakers") for part in wanted) or (is_implicit and shape.count("chosen", "speakers")):
        cuts_again = is_implicit and len(wanted) < 2
        arguments = (spread(transcripts.recut if cuts_again else transcripts.own_words, *arguments),)
    as_chat = as_chat or _needs_turns(shape)
    if as_chat:
        arguments = _opened(shape, spread(transcripts.as_turns, *arguments))
    return Exchange(arguments, [shape.sources(*_OF_PROMPT, *held * is_implicit), *of_replies], as_chat)


def prompt_text(shape: Shape) -> Cell | Call:
    cells = tuple(Cell(name, row_functions.text) for name in shape.sources("prompt", "input", "context"))
    return Call(row_functions.joined, cells) if len(cells) > 1 else cells[0]


def tools_of(shape: Shape, reader: Function) -> Call | None:
    """`reader` over the columns that hold tool schemas, if any does."""
    requests = [part for part in ("prompt", "messages") if shape.count(part, "has_tools")]
    holder = next(map(Cell, shape.sources("tools", *requests)), None)
    arguments = [holder, *map(Cell, shape.sources("functions"))]
    return call(reader, *arguments) if any(arguments) else None


def _needs_turns(shape: Shape) -> bool:
    has_schemas = "tools" in shape.columns and (not shape.count("tools", "text") or shape.count("tools", "json"))
    return bool(has_schemas or shape.columns.keys() & {"system", "history", "functions", "chat_template_kwargs"})


def _may_hold_prompt(shape: Shape, part: str) -> bool:
    return shape.holds_turns(part) and shape.count(part, "opens_with_reply") < shape.count(part, "turns")


def _system(shape: Shape) -> Cell | str:
    return Cell(shape.columns["system"], row_functions.text) if "system" in shape.columns else ""


def _opened(shape: Shape, *arguments: Cell | Call, system: bool = True) -> tuple[Cell | Call, ...]:
    """The arguments, with the system prompt and the history before the turns of the first."""
    opening = _system(shape) if system else ""
    if not opening and "history" not in shape.columns:
        return arguments
    earlier: Argument = Cell(shape.columns["history"], chat_turns.history) if "history" in shape.columns else []
    first = arguments[0]
    if isinstance(first, Call) and first.spread:
        return (spread(row_functions.opened, opening, earlier, first),)
    return call(row_functions.preceded, opening, earlier, first), *arguments[1:]


def _turns(shape: Shape, part: str) -> Cell:
    """The short reader where it will do, which keeps a snippet short."""
    name = shape.columns[part]
    is_plain = shape.count(part, "plain") == shape.profile.filled(name)
    return Cell(name, chat_turns.plain_turns if is_plain else chat_turns.turns)


def _prompt_turns(shape: Shape) -> Cell | Call:
    if shape.holds_turns("prompt"):
        return _turns(shape, "prompt")
    return call(transcripts.prompt_turns, prompt_text(shape))


def _reply_turns(shape: Shape, part: str) -> Cell | Call:
    if shape.holds_turns(part):
        return _turns(shape, part)
    return call(row_functions.said, "assistant", Cell(shape.columns[part], row_functions.text))
