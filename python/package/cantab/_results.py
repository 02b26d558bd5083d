"""Turns detections into dicts, or into an Arrow table."""

import json
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import pyarrow

Detection: TypeAlias = dict[str, Any]
# One JSON list, and the fields besides `began` and `time` that hold times: each with its detection's position.
Packed: TypeAlias = tuple[str, list[tuple[int, str]]]


def as_dicts(packed: Packed) -> list[Detection]:
    text, time_fields = packed
    detections: list[Detection] = json.loads(text)
    parse = datetime.fromisoformat
    for detection in detections:
        detection["began"] = parse(detection["began"])
        detection["time"] = parse(detection["time"])
    for position, name in time_fields:
        value = detections[position][name]
        detections[position][name] = parse(value) if isinstance(value, str) else [parse(item) for item in value]
    return detections


def as_table(packed: Packed, field_names: Iterable[str]) -> "pyarrow.Table":
    """It has a column for each of the names, whatever was detected."""
    import pyarrow

    text, time_fields = packed
    detections: list[Detection] = json.loads(text)
    time_counts = Counter(name for _, name in time_fields)
    time_type = pyarrow.timestamp("ns", "UTC")
    columns = {"type": pyarrow.array([detection["type"] for detection in detections], pyarrow.string())}
    for name in ("began", "time"):
        columns[name] = pyarrow.array([detection[name] for detection in detections], pyarrow.string()).cast(time_type)
    for name in dict.fromkeys([*field_names, *(name for detection in detections for name in detection)]):
        if name in columns:
            continue
        values = [detection.get(name) for detection in detections]
        column = _column_of(values)
        if name in time_counts and time_counts[name] == sum(value not in (None, []) for value in values):
            is_mixed = len({type(value) for value in values if value is not None}) > 1
            if not is_mixed:
                column = column.cast(pyarrow.list_(time_type) if pyarrow.types.is_list(column.type) else time_type)
        columns[name] = column
    return pyarrow.table(columns)


def _column_of(values: list[Any]) -> "pyarrow.Array":
    """Values that have no one type become text, which for all but a text is its JSON."""
    import pyarrow

    kinds = {type(value) for value in values if value is not None}
    if len(kinds) <= 1 or kinds == {int, float}:
        try:
            is_unsigned = kinds == {int} and max(value for value in values if value is not None) >= 2**63
            return pyarrow.array(values, pyarrow.uint64() if is_unsigned else None)
        except (pyarrow.ArrowException, OverflowError):
            pass
    texts = [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
    return pyarrow.array(texts, pyarrow.string())
