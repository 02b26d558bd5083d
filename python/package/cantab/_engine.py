"""The engine that is pushed one event at a time."""

import json
from datetime import datetime, timedelta
from typing import Any

from . import _native
from ._errors import warn
from ._inputs import EPOCH, Rows, instant_of, tables_of
from ._results import Detection, Packed, as_dicts


class Engine:
    """Runs rules over the events that are pushed into it. `Rules.engine` and `Rules.restore` make one.

    It has no clock of its own: its time is that of the latest event, or of the latest `advance`.
    """

    def __init__(self, native: _native.Engine) -> None:
        self._native = native

    def push(self, event: Any) -> list[Detection]:
        """Applies one event, and gives the detections that it completes.

        The event is a dict, or a text of whole records in the format of the rules' `input` block. One that cannot be
        read, or is from before `now`, raises `EventError` and changes nothing.
        """
        return _detections(self._native.push_text(event) if isinstance(event, str) else self._native.push(event))

    def advance(self, to: datetime | timedelta) -> list[Detection]:
        """Moves the clock to a time, or on by a span, and gives what that detects, such as absences."""
        return _detections(self._native.advance(instant_of(to, "to")))

    @property
    def now(self) -> datetime | None:
        """The clock, once an event or `advance` has set it."""
        return _time_of(self._native.now())

    @property
    def next_deadline(self) -> datetime | None:
        """No timer is due before this, so a live program can wait until then."""
        return _time_of(self._native.next_deadline())

    def snapshot(self) -> bytes:
        """The clock and all that the rules are waiting for. `Rules.restore` takes it, in this release or a later one."""
        return self._native.save()

    def rows(self, table: str) -> list[dict[str, Any]]:
        """A table's rows, in the order of their keys."""
        rows = [json.loads(row) for row in self._native.rows(table)]
        return [
            row | {name: datetime.fromisoformat(row[name]) for name in ("began", "time") if row.get(name)}
            for row in rows
        ]

    def set_rows(self, table: str, rows: Rows) -> None:
        """Replaces the rows of a table that is `from` a file, with a frame or a list of dicts."""
        self._native.set_rows(*tables_of({table: rows})[0])


def _detections(step: tuple[Packed, list[str]]) -> list[Detection]:
    packed, warnings = step
    warn(warnings, depth=2)
    return as_dicts(packed)


def _time_of(microseconds: int | None) -> datetime | None:
    return None if microseconds is None else EPOCH + timedelta(microseconds=microseconds)
