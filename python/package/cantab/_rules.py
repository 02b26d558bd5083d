"""Compiled rules, and what can be done with them."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Self

from . import _native
from ._engine import Engine
from ._errors import warn
from ._explanation import Explanation
from ._inputs import Events, Path, Rows, events_of, instant_of, tables_of
from ._results import Detection, Packed, as_dicts, as_table

if TYPE_CHECKING:
    import pyarrow


class Rules:
    """A compiled set of rules. It never changes, so any number of threads can share it."""

    def __init__(
        self, text: str, *, keep_events: bool = False, max_attempts: int | None = None, max_rows: int | None = None
    ) -> None:
        """Compiles rule text, or raises `RuleError`.

        `keep_events` gives each detection the list `events`. The limits are those of `cantab run`'s flags.
        """
        self._native = _native.Rules(text, (keep_events, max_attempts, max_rows))
        warn(self._native.warnings(), depth=1)

    @classmethod
    def load(
        cls, path: Path, *, keep_events: bool = False, max_attempts: int | None = None, max_rows: int | None = None
    ) -> Self:
        """Compiles a `.cep` file, or those of a folder as one set. Their tables' files are read from that folder."""
        rules = cls.__new__(cls)
        rules._native = _native.Rules.load(path, (keep_events, max_attempts, max_rows))
        warn(rules._native.warnings(), depth=1)
        return rules

    @property
    def names(self) -> list[str]:
        """Those of the rules that are not `private`."""
        return self._native.names()

    def __repr__(self) -> str:
        return f"<cantab.Rules {', '.join(self.names)}>"

    def detect(
        self,
        events: Events,
        *,
        tables: Mapping[str, Rows] | None = None,
        until: datetime | timedelta | None = None,
        strict: bool = False,
    ) -> list[Detection]:
        """The detections that `cantab run` would give, as dicts whose times are aware `datetime`s.

        `events` are dicts, a path or a list of paths, or a pandas, Polars or Arrow table.
        `tables` gives rows to tables that are `from` a file, in place of those files.
        `until` moves the clock on after the last event, to a time or by a span, so that absences up to then are found.
        `strict` raises `EventError` for a row that cannot be read, which is otherwise left out with a warning.
        """
        return as_dicts(self._detect(events, tables, until, strict))

    def detect_frame(
        self,
        events: Events,
        *,
        tables: Mapping[str, Rows] | None = None,
        until: datetime | timedelta | None = None,
        strict: bool = False,
    ) -> "pyarrow.Table":
        """As `detect`, as an Arrow table with a column for each field. `.to_pandas()` converts it."""
        return as_table(self._detect(events, tables, until, strict), self._native.detection_fields())

    def explain(
        self,
        events: Events,
        *,
        rule: str | None = None,
        key: object = None,
        tables: Mapping[str, Rows] | None = None,
        until: datetime | timedelta | None = None,
        strict: bool = False,
    ) -> Explanation:
        """How far the attempts got, and what ended them: of one rule or of all, and for one key or for all.

        A key of several parts is a tuple. The other arguments are those of `detect`.
        """
        replay = self._replay(tables, until, strict)
        key_text = None if key is None else ",".join(map(_native.key_text, key if isinstance(key, tuple) else [key]))
        return Explanation(*replay.explain(events_of(events, self._native), rule, key_text))

    def engine(self, *, tables: Mapping[str, Rows] | None = None) -> Engine:
        """An engine that has seen nothing. `tables` is as for `detect`."""
        return self._engine(None, tables)

    def restore(self, snapshot: bytes, *, tables: Mapping[str, Rows] | None = None) -> Engine:
        """An engine that carries on from `Engine.snapshot`. The rules may have been edited since."""
        return self._engine(bytes(snapshot), tables)

    def _replay(
        self, tables: Mapping[str, Rows] | None, until: datetime | timedelta | None, strict: bool
    ) -> _native.Replay:
        instant = None if until is None else instant_of(until, "until")
        return _native.Replay(self._native, tables_of(tables), instant, strict)

    def _detect(
        self, events: Events, tables: Mapping[str, Rows] | None, until: datetime | timedelta | None, strict: bool
    ) -> Packed:
        packed, warnings = self._replay(tables, until, strict).detect(events_of(events, self._native))
        warn(warnings, depth=2)
        return packed

    def _engine(self, snapshot: bytes | None, tables: Mapping[str, Rows] | None) -> Engine:
        native, frames = _native.Engine(self._native, snapshot), tables_of(tables)
        for name, frame in frames:
            native.set_rows(name, frame)
        warn(native.load_tables([name for name, _ in frames]), depth=2)
        return Engine(native)
