"""How a message names an argument or a call.

The library names them as Python does, through `argument` and `call`. While a command runs, the command line's own
dialect spells them as its flags and commands. So build a message when it is needed, never on import.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol


class Dialect(Protocol):
    def argument(self, name: str, value: Any) -> str: ...

    def call(self, method: str, values: tuple[Any, ...], keywords: Mapping[str, Any]) -> str: ...


class Python:
    def argument(self, name: str, value: Any) -> str:
        return f"`{name}`" if value is ... else f"`{name}={value!r}`"

    def call(self, method: str, values: tuple[Any, ...], keywords: Mapping[str, Any]) -> str:
        listed = ", ".join([*map(repr, values), *(f"{name}={value!r}" for name, value in keywords.items())])
        return f"`{'catalogdb' if method == 'init' else 'db'}.{method}({listed})`"


# One for the process, not for each thread, since a command's worker threads raise errors too.
_dialects: list[Dialect] = [Python()]


def argument(name: str, value: Any = ...) -> str:
    """A parameter of a public method, perhaps with a value: `overwrite=True` in Python, --overwrite in a shell."""
    return _dialects[-1].argument(name, value)


def call(method: str, /, *values: Any, **keywords: Any) -> str:
    """A method of `Database`, such as "noise.build", or else "init", with any arguments that matter."""
    return _dialects[-1].call(method, values, keywords)


def either(python: str, command_line: str) -> str:
    """For advice that differs by more than a name."""
    return python if isinstance(_dialects[-1], Python) else command_line


def current_dialect() -> Dialect:
    """The dialect in use, to send to a worker process so that its errors are worded alike."""
    return _dialects[-1]


@contextmanager
def speaking(dialect: Dialect) -> Iterator[None]:
    _dialects.append(dialect)
    try:
        yield
    finally:
        _dialects.remove(dialect)
