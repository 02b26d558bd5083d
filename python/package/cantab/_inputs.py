"""Turns what a caller gives as events, or as a table's rows, into what the native part reads."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Protocol, TypeAlias

from . import _native
from ._errors import EventError, UsageError


class ArrowStream(Protocol):
    """A pandas, Polars or Arrow table, or anything else that has the Arrow C stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Path: TypeAlias = str | os.PathLike[str]
Rows: TypeAlias = ArrowStream | Iterable[Any]
Events: TypeAlias = Path | Sequence[Path] | Rows


def events_of(events: Events, rules: _native.Rules) -> _native.Frame | list[str]:
    if isinstance(events, str | os.PathLike):
        return [os.fspath(events)]
    if isinstance(events, list | tuple) and events and all(isinstance(path, str | os.PathLike) for path in events):
        return [os.fspath(path) for path in events]
    return frame_of(events, rules)


def frame_of(rows: Any, rules: _native.Rules | None) -> _native.Frame:
    """With `rules`, the columns that they do not read are not touched."""
    if _is_instance(rows, "pandas", "DataFrame"):
        return _of_pandas(rows, rules)
    if _is_instance(rows, "polars", "DataFrame") or _is_instance(rows, "polars", "LazyFrame"):
        names = rows.collect_schema().names()
        return _of_some_columns(
            names, rules, lambda read: rows.lazy().select(sys.modules["polars"].selectors.by_name(read)).collect()
        )
    if _is_instance(rows, "pyarrow", "Table") or _is_instance(rows, "pyarrow", "RecordBatch"):
        return _of_some_columns(rows.column_names, rules, rows.select)
    if hasattr(rows, "__arrow_c_stream__"):
        frame = _native.Frame(0)
        frame.add_stream(rows.__arrow_c_stream__(), rules)
        return frame
    if isinstance(rows, Mapping | str | bytes) or not isinstance(rows, Iterable):
        raise UsageError(
            f"expected a list of dicts or a data frame, and got a value of the type `{type(rows).__name__}`"
        )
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


def _of_some_columns(names: list[str], rules: _native.Rules | None, select: Any) -> _native.Frame:
    # With no column at all, the number of rows would be lost.
    read = _columns_to_read(names, rules) or names[:1]
    frame = _native.Frame(0)
    frame.add_stream(select(read).__arrow_c_stream__(), rules)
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
        frame.add_stream(pyarrow.table(arrays).__arrow_c_stream__(), None)
    for name in names:
        if name not in columns:
            frame.add_unread(name)
    return frame


def _holds_objects(dtype: Any) -> bool:
    if dtype.name == "category":
        return _holds_objects(dtype.categories.dtype)
    return bool(dtype.name == "object" or dtype.name.startswith(("Sparse", "period", "interval", "complex")))


def _index_columns(index: Any, taken: list[str], rules: _native.Rules | None) -> dict[str, Any]:
    """A level with a name counts as a column. One of times is the events' time, unless a column is."""
    levels = [index.get_level_values(position) for position in range(index.nlevels)]
    named = {str(level.name): level for level in levels if level.name is not None and str(level.name) not in taken}
    if rules is None:
        return named
    columns = {name: level for name, level in named.items() if rules.reads(name)}
    time_fields = rules.time_fields()
    times = [level for level in levels if level.dtype.kind == "M"]
    if len(times) == 1 and not any(field in taken or field in columns for field in time_fields):
        columns[time_fields[0].strip("`")] = times[0]
    return columns


def check_instant(when: datetime | timedelta | None, name: str) -> None:
    if when is not None and not isinstance(when, datetime | timedelta):
        raise UsageError(f"`{name}` is a datetime or a timedelta, and not of the type `{type(when).__name__}`")
    if isinstance(when, datetime) and when.utcoffset() is None:
        raise UsageError(f"`{name}` needs a time zone, as in `datetime(2025, 1, 6, tzinfo=UTC)`")
    if isinstance(when, timedelta) and when < timedelta(0):
        raise UsageError(f"`{name}` is negative, and the clock does not go back")
