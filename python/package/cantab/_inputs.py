"""Turns what a caller gives as events, or as a table's rows, into what the native part reads."""

import itertools
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol, TypeAlias

from . import _native
from ._errors import EventError, UsageError


class ArrowStream(Protocol):
    """A pandas, Polars or Arrow table, or anything else that has the Arrow C stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Path: TypeAlias = str | os.PathLike[str]
Rows: TypeAlias = ArrowStream | Iterable[Any]
Events: TypeAlias = Path | Iterable[Path] | Rows

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def events_of(events: Any, rules: _native.Rules) -> _native.Frame | list[str]:
    if isinstance(events, str | os.PathLike):
        return [os.fspath(events)]
    if isinstance(events, list | tuple | Iterator) and not hasattr(events, "__arrow_c_stream__"):
        rest = iter(events)
        first = list(itertools.islice(rest, 1))
        events = itertools.chain(first, rest)
        if first and isinstance(first[0], str | os.PathLike):
            return [os.fspath(path) for path in events]
    return frame_of(events, rules)


def frame_of(rows: Any, rules: _native.Rules | None) -> _native.Frame:
    """With `rules`, the columns that they do not read are not touched."""
    if _is_instance(rows, "pandas", "DataFrame"):
        return _of_pandas(rows, rules)
    if _is_instance(rows, "polars", "DataFrame") or _is_instance(rows, "polars", "LazyFrame"):
        return _of_polars(rows.lazy(), rules)
    is_series = _is_instance(rows, "pandas", "Series") or _is_instance(rows, "polars", "Series")
    if is_series or isinstance(rows, Mapping | str | bytes):
        kind = type(rows).__name__
        raise UsageError(f"expected a list of dicts or a data frame, and got a value of the type `{kind}`")
    if hasattr(rows, "__arrow_c_stream__"):
        return _of_stream(rows, rules)
    return _native.Frame.of_dicts(rows, rules)


def _is_instance(value: object, module: str, name: str) -> bool:
    """It imports nothing: a caller who has such a value has imported its module."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _columns_to_read(names: list[str], rules: _native.Rules | None) -> list[str]:
    read = [name for name in names if rules is None or rules.reads(name)]
    if len(set(read)) < len(read):
        repeated = next(name for name in read if read.count(name) > 1)
        raise EventError(f"the frame has several columns called `{repeated}`; rename or drop all but one")
    return read


def _of_stream(rows: ArrowStream, rules: _native.Rules | None) -> _native.Frame:
    import pyarrow

    # pyarrow takes what any library exports, and passes it on strictly as the interface says.
    reader = pyarrow.RecordBatchReader.from_stream(rows)
    names = reader.schema.names
    read = _columns_to_read(names, rules)
    schema = pyarrow.schema([reader.schema.field(name) for name in read])
    narrowed = pyarrow.RecordBatchReader.from_batches(schema, (batch.select(read) for batch in reader))
    frame = _native.Frame(0)
    frame.add_stream(narrowed.__arrow_c_stream__())
    return _with_unread(frame, names, read)


def _of_polars(table: Any, rules: _native.Rules | None) -> _native.Frame:
    polars = sys.modules["polars"]
    schema = table.collect_schema()
    read = _columns_to_read(schema.names(), rules)
    # With no column at all, the number of rows would be lost.
    table = table.select(polars.selectors.by_name(read or schema.names()[:1])).collect()
    frame = _native.Frame(len(table))
    # Arrow has no types for these.
    objects = [name for name in read if str(schema[name]) in ("Object", "Int128", "UInt128")]
    for name in objects:
        frame.add_objects(name, table[name].to_list())
    if len(objects) < len(read):
        frame.add_stream(table.drop(objects).to_arrow(compat_level=polars.CompatLevel.newest()).__arrow_c_stream__())
    return _with_unread(frame, schema.names(), read)


def _with_unread(frame: _native.Frame, names: list[str], read: Collection[str]) -> _native.Frame:
    for name in names:
        if name not in read:
            frame.add_unread(name)
    return frame


def _of_pandas(table: Any, rules: _native.Rules | None) -> _native.Frame:
    import pyarrow

    names = [
        ".".join(str(part) for part in label if part != "") if isinstance(label, tuple) else str(label)
        for label in table.columns
    ]
    read = _columns_to_read(names, rules)
    columns = {name: table.iloc[:, names.index(name)] for name in read}
    columns |= _index_columns(table.index, names, rules)
    frame = _native.Frame(len(table))
    arrays = {}
    for name, column in columns.items():
        # Arrow wants one type for a whole column, and a column of objects need not have one.
        if _holds_objects(column.dtype):
            frame.add_objects(name, column)
        else:
            arrays[name] = pyarrow.array(column, from_pandas=True)
    if arrays:
        frame.add_stream(pyarrow.table(arrays).__arrow_c_stream__())
    return _with_unread(frame, names, columns)


def _holds_objects(dtype: Any) -> bool:
    if dtype.name == "category":
        return _holds_objects(dtype.categories.dtype)
    is_swapped = isinstance(dtype, sys.modules["numpy"].dtype) and not dtype.isnative
    return is_swapped or bool(dtype.name.startswith(("object", "Sparse", "period", "interval", "complex", "float128")))


def _index_columns(index: Any, taken: list[str], rules: _native.Rules | None) -> dict[str, Any]:
    """A level with a name counts as a column. One of times is the events' time, unless a column is."""
    levels = [index.get_level_values(position) for position in range(index.nlevels)]
    named = {str(level.name): level for level in levels if level.name is not None and str(level.name) not in taken}
    if rules is None:
        return named
    columns = {name: level for name, level in named.items() if rules.reads(name)}
    time_fields = rules.time_fields()
    times = [level for level in levels if level.dtype.kind == "M" or level.dtype.name.startswith("period")]
    if len(times) == 1 and not any(field in taken or field in columns for field in time_fields):
        columns[time_fields[0].strip("`")] = times[0]
    return columns


def instant_of(when: datetime | timedelta, name: str) -> tuple[bool, int]:
    """Whether it is a span and not a time, and its nanoseconds, of which pandas has more than `datetime` does."""
    if when is getattr(sys.modules.get("pandas"), "NaT", None) or not isinstance(when, datetime | timedelta):
        raise UsageError(f"`{name}` is a datetime or a timedelta, and not of the type `{type(when).__name__}`")
    if isinstance(when, datetime) and when.utcoffset() is None:
        raise UsageError(f"`{name}` needs a time zone, as in `datetime(2025, 1, 6, tzinfo=UTC)`")
    if isinstance(when, timedelta) and when < timedelta(0):
        raise UsageError(f"`{name}` is negative, and the clock does not go back")
    span = when if isinstance(when, timedelta) else when - EPOCH
    nanoseconds = span // timedelta(microseconds=1) * 1000 + getattr(span, "nanoseconds", 0)
    if abs(nanoseconds) >= 2**63:
        raise UsageError(f"`{name}` reaches outside the years 1677 to 2262")
    return isinstance(when, timedelta), nanoseconds


def tables_of(tables: Mapping[str, Rows] | None) -> list[tuple[str, _native.Frame]]:
    if tables is not None and not isinstance(tables, Mapping):
        raise UsageError('`tables` is a dict of names and rows, as in `{"Limits": frame}`')
    frames = []
    for name, rows in (tables or {}).items():
        try:
            frames.append((name, frame_of(rows, None)))
        except EventError as error:
            raise EventError(f"the table `{name}`, {error}") from None
    return frames
