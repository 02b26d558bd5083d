"""The package's exceptions and warnings."""

import warnings
from collections.abc import Iterable
from typing import NamedTuple


class Error(Exception):
    """The base of every exception of this package."""


class Diagnostic(NamedTuple):
    """An error or a warning about rule text. Its line and its column count from 1."""

    is_error: bool
    file: str
    line: int
    column: int
    message: str
    help: str | None


class RuleError(Error, ValueError):
    """The rules do not compile. It prints as `cantab check` would."""

    diagnostics: list[Diagnostic]

    def __init__(self, message: str, diagnostics: Iterable[tuple[bool, str, int, int, str, str | None]] = ()) -> None:
        super().__init__(message)
        self.diagnostics = [Diagnostic(*parts) for parts in diagnostics]


class EventError(Error, ValueError):
    """An event or a table's row cannot be read, or an event is late."""


class FileError(Error, OSError):
    """A file of rules, of events or of a table cannot be read."""


class UsageError(Error, ValueError):
    """An argument is wrong: there is no such rule or table, say, or a snapshot is damaged."""


class InternalError(Error, RuntimeError):
    """A fault in Cantab itself."""


class CantabWarning(UserWarning):
    """What `cantab run` would warn of, such as a row that was left out or a field that no event has."""


def warn(messages: Iterable[str], depth: int) -> None:
    """`depth` is how many calls of this package lie between the user's line and this one."""
    for message in messages:
        warnings.warn(message, CantabWarning, stacklevel=depth + 2)
