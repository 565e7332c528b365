"""Whether a template only copies each message's content to its output, as its syntax tree shows.

Such a template need not be run for each plain conversation, which takes a fifth of a job's time. Any use of a message
that is not known to be harmless counts as a look at its content.
"""

from jinja2 import nodes

# Within these, the template's own output can be looked at, or is escaped.
_REWRITING: tuple[type[nodes.Node], ...] = (
    nodes.Macro,
    nodes.AssignBlock,
    nodes.FilterBlock,
    nodes.CallBlock,
    nodes.Block,
    nodes.EvalContextModifier,
)
_ESCAPING = ("safe", "escape", "e", "forceescape")  # their values escape any text that is added to them
COUNTERS = ("first", "last", "index", "index0", "length")  # of `loop`

# What an expression's value may hold. A greater one allows fewer uses.
_NOTHING, _CONTENT, _MESSAGES, _LOOP = 0, 1, 2, 4


class _Looks(Exception):
    pass


def only_copies(tree: nodes.Template) -> bool:
    """Trimming counts as copying, so this holds for contents with no spaces at their ends."""
    filters = {each.name for each in tree.find_all(nodes.Filter)}
    if any(map(tree.find, _REWRITING)) or filters.intersection(_ESCAPING):
        return False
    names, known = {"messages": _MESSAGES, "loop": _LOOP}, None
    try:
        while names != known:  # a loop may use a name before it sets it
            known = names.copy()
            _held(tree, names)
    except _Looks:
        return False
    return True


def _held(node: nodes.Node, names: dict[str, int]) -> int:
    """What `node` evaluates to. `names` gains what it assigns."""
    match node:
        case nodes.Name(name=name):
            return names.get(name, _NOTHING)
        case nodes.Getattr(node=base, attr=key) | nodes.Getitem(node=base, arg=nodes.Const(value=key)):
            held = _held(base, names)
            if held == _MESSAGES and (key in ("role", "content") or isinstance(key, int)):
                return _NOTHING if key == "role" else _CONTENT if key == "content" else _MESSAGES
            return _NOTHING if held == _LOOP and key in COUNTERS else _at_most(_NOTHING, held)
        case nodes.Getitem(node=nodes.Name(name=name), arg=nodes.Slice() as bounds) if names.get(name) == _MESSAGES:
            return _held(bounds, names) | _MESSAGES
        case nodes.Assign(target=nodes.Name(name=name), node=value):
            names[name] = names.get(name, _NOTHING) | _held(value, names)
            return _NOTHING
        case nodes.For(target=nodes.Name(name=name), iter=items) if _held(items, names) == _MESSAGES:
            names[name] = names.get(name, _NOTHING) | _MESSAGES
            return _at_most(_NOTHING, *(_held(each, names) for each in node.iter_child_nodes(("target", "iter"))))
        case (
            nodes.Add()
            | nodes.Concat()
            | nodes.Output()
            | nodes.Filter(name="trim", args=[], kwargs=[], dyn_args=None, dyn_kwargs=None)
        ):
            held = _at_most(_CONTENT, *(_held(each, names) for each in node.iter_child_nodes()))
            return _NOTHING if isinstance(node, nodes.Output) else held
    return _at_most(_NOTHING, *(_held(each, names) for each in node.iter_child_nodes()))


def _at_most(allowed: int, *held: int) -> int:
    if (most := max(held, default=_NOTHING)) > allowed:
        raise _Looks
    return most
