"""The values that the native part does not read by itself."""

import dataclasses
import datetime
import enum
import ipaddress
import os
import sys
import uuid
from collections.abc import Mapping
from typing import Any

_WRITTEN_AS_TEXT = (
    uuid.UUID,
    ipaddress.IPv4Address,
    ipaddress.IPv6Address,
    ipaddress.IPv4Network,
    ipaddress.IPv6Network,
)


def simpler(value: Any) -> object:
    """The same value in a plainer type."""
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if pandas and value is pandas.NA:
        return None
    if pandas and isinstance(value, pandas.Series):
        return value.to_dict()
    if pandas and isinstance(value, pandas.Period):
        return value.start_time
    if pandas and isinstance(value, pandas.Interval):
        return str(value)
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        return _of_numpy(value, numpy)
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, bytes):
        return _text_or_digits(value)
    if isinstance(value, _WRITTEN_AS_TEXT):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple):
        return value._asdict() if hasattr(value, "_asdict") else list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"a value of the type `{type(value).__name__}` is not read; make it a text, a number or a dict")


def _of_numpy(value: Any, numpy: Any) -> object:
    if isinstance(value, numpy.ndarray):
        return list(value) if value.ndim else value[()]
    if isinstance(value, numpy.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, numpy.timedelta64):
        return float(value / numpy.timedelta64(1, "s"))
    if isinstance(value, numpy.floating):
        # The number that it prints as, so that it equals 0.1 if it is shown as that.
        return float(str(value))
    return value.item()


def _text_or_digits(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()
