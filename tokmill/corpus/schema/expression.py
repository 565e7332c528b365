"""A mapping's one definition: calls of portable functions, which can be run on a row or written as Python."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tokmill.core.base.errors import BadRecord
from tokmill.core.base.fields import Row, pick

Function = Callable[..., Any]


@dataclass(frozen=True)
class Cell:
    """A column's value, through `reader` if there is one."""

    column: str
    reader: Function | None = None

    def __call__(self, row: Row) -> Any:
        value = pick(row, self.column)
        try:
            return self.reader(value) if self.reader else value
        except ValueError as error:
            raise BadRecord(f"{self.column!r} {error}") from None

    def source(self) -> str:
        return f"{self.reader.__name__}(row[{self.column!r}])" if self.reader else f"row[{self.column!r}]"

    def cells(self) -> Iterator["Cell"]:
        yield self


@dataclass(frozen=True)
class Call:
    function: Function
    arguments: tuple["Argument", ...]
    spread: bool = False  # its result is several arguments of the call round it

    def __call__(self, row: Row) -> Any:
        values: list[Any] = []
        for argument in self.arguments:
            if isinstance(argument, Call) and argument.spread:
                values += argument(row)
            else:
                values.append(argument(row) if callable(argument) else argument)
        try:
            return self.function(*values)
        except ValueError as error:
            raise BadRecord(str(error)) from None

    def source(self) -> str:
        written = (each.source() if isinstance(each, Cell | Call) else repr(each) for each in self.arguments)
        return f"{'*' * self.spread}{self.function.__name__}({', '.join(written)})"

    def cells(self) -> Iterator[Cell]:
        for argument in self.arguments:
            if isinstance(argument, Cell | Call):
                yield from argument.cells()


Argument = Cell | Call | str | list[str] | None


def call(function: Function, *arguments: Argument) -> Call:
    return Call(function, arguments)


def spread(function: Function, *arguments: Argument) -> Call:
    return Call(function, arguments, spread=True)
