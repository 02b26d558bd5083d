"""Columns and values mean what a pandas user expects."""

import dataclasses
import enum
import io
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import cantab
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cantab._inputs import _holds_objects

NINE = datetime(2025, 7, 1, 9, tzinfo=UTC)
ECHO = cantab.Rules("rule Echo { match A  emit v: v ?? 'missing' }")
SEEN = "rule Seen { match A }"

pytestmark = pytest.mark.filterwarnings("ignore:no event in the input had the field `v`:cantab.CantabWarning")


class Colour(enum.Enum):
    RED = "red"


@pytest.mark.parametrize(
    ("value", "wanted"),
    [
        (float("nan"), "missing"),
        (float("inf"), "missing"),
        (pd.NaT, "missing"),
        (pd.NA, "missing"),
        (np.datetime64("NaT"), "missing"),
        (Decimal("NaN"), "missing"),
        (Decimal("1.50"), 1.5),
        (2**70, 2**70),
        (np.int32(7), 7),
        (np.float32(0.1), 0.1),
        (np.True_, True),
        (NINE.astimezone(ZoneInfo("Asia/Tokyo")), NINE),
        (pd.Timestamp("2025-07-01 09:00"), NINE),
        (datetime(9999, 12, 31, tzinfo=UTC), "9999-12-31T00:00:00+00:00"),
        (date(2025, 7, 1), "2025-07-01"),
        (timedelta(minutes=1.5), 90),
        (Colour.RED, "red"),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        ({"a": [1, (2, None)], 3: float("nan")}, {"a": [1, [2, None]], "3": None}),
        (np.array([1, 2]), [1, 2]),
        ('é "😀"\n', 'é "😀"\n'),
    ],
)
def test_python_values(value: Any, wanted: Any) -> None:
    event = {"type": "A", "time": 1, "v": value}
    assert [ECHO.detect([event])[0]["v"], ECHO.engine().push(event)[0]["v"]] == [wanted, wanted]


@pytest.mark.parametrize(
    ("array", "wanted"),
    [
        (pa.array([2**64 - 1], pa.uint64()), 2**64 - 1),
        (pa.array([0.1], pa.float32()), 0.1),
        (pa.array([float("nan")]), "missing"),
        (pa.array([None]), "missing"),
        (pa.array([Decimal("-0.50")], pa.decimal128(9, 2)), -0.5),
        (pa.array([NINE], pa.timestamp("s", "America/New_York")), NINE),
        (pa.array([datetime(9999, 1, 1, tzinfo=UTC)], pa.timestamp("s", "UTC")), "9999-01-01T00:00:00Z"),
        (pa.array([date(2025, 7, 1)]), "2025-07-01"),
        (pa.array([timedelta(seconds=1.5)]), 1.5),
        (pa.array(["x"], pa.string_view()), "x"),
        (pa.array([b"\xff\x00"]), "ff00"),
        (pa.array(["x", None, "y"]).dictionary_encode()[2:], "y"),
        (pa.array([[9], [1, None]])[1:], [1, None]),
        (pa.array([{"a": 0, "b": []}, {"a": 1, "b": ["x"]}])[1:], {"a": 1, "b": ["x"]}),
        (pa.array([[(1, "x")]], pa.map_(pa.int8(), pa.string())), {"1": "x"}),
    ],
)
def test_arrow_types(array: pa.Array, wanted: Any) -> None:
    assert ECHO.detect(pa.table({"type": ["A"], "time": [1], "v": array}))[0]["v"] == wanted


def test_decimals_and_nested_columns_in_conditions() -> None:
    rules = cantab.Rules("""
        rule R by source.ip { match a: A(price > 1.1 and tags[*] == "x"){2} within 1m  emit total: sum(a.price) }""")
    rows = [
        {"type": "A", "time": time, "price": Decimal("1.25"), "source": {"ip": "::1"}, "tags": ["y", "x"]}
        for time in (1, 2)
    ]
    for frame in (rows, pd.DataFrame(rows), pd.json_normalize(rows), pl.DataFrame(rows), pa.Table.from_pylist(rows)):
        [found] = rules.detect(frame)
        assert (found["source"], found["total"]) == ({"ip": "::1"}, 2.5)


def test_a_key_that_a_gap_has_made_a_float_is_the_same_key() -> None:
    rules = cantab.Rules("table T by id { from 't.csv' }  rule R by id { match A(id in T) }")
    frame = pd.DataFrame({"type": ["A", "B"], "time": [1, 2], "id": [7, None]})
    assert [it["id"] for it in rules.detect(frame, tables={"T": [{"id": 7}]})] == [7]
    assert "1 detection" in rules.explain(frame, key=frame.id[0], tables={"T": [{"id": 7}]}).text


@pytest.mark.parametrize("as_frame", [pd.DataFrame, pl.DataFrame, list])
def test_naive_stamps_are_in_the_rules_zone(as_frame: Any) -> None:
    stamps = ["2025-07-01T10:00", "2025-10-26T01:30", "2025-10-26T01:50", "2025-10-26T01:10"]
    frame = as_frame([{"type": "A", "time": datetime.fromisoformat(stamp)} for stamp in stamps])
    with pytest.warns(cantab.CantabWarning, match="row 1: the clocks went back"):
        found = cantab.Rules('input { timezone: "Europe/London" } ' + SEEN).detect(frame)
    assert [it["time"].strftime("%H:%M%z") for it in found] == ["09:00+0000", "00:30+0000", "00:50+0000", "01:10+0000"]
    assert cantab.Rules(SEEN).detect(frame)[0]["time"] == NINE + timedelta(hours=1)


@pytest.mark.parametrize("name", [None, "when", "timestamp"])
def test_an_index_of_times_is_the_time(name: str | None) -> None:
    frame = pd.DataFrame({"type": ["A"]}, index=pd.DatetimeIndex([NINE], name=name))
    assert cantab.Rules(SEEN).detect(frame)[0]["time"] == NINE


def test_a_column_that_no_rule_reads_is_not_touched() -> None:
    frame = pd.DataFrame({"type": ["A"], "time": [1], "other": [object()], "odd": [1j]})
    assert len(cantab.Rules(SEEN).detect(frame)) == 1
    assert len(cantab.Rules(SEEN).detect(frame.to_dict("records"))) == 1
    assert len(cantab.Rules(SEEN).detect(pl.DataFrame({"type": ["A"], "time": [1], "other": [object()]}))) == 1


def test_events_can_be_dataclasses_and_named_tuples() -> None:
    @dataclasses.dataclass
    class Event:
        type: str
        time: int

    tuples = pd.DataFrame({"type": ["A"], "time": [2]}).itertuples()
    assert len(cantab.Rules(SEEN).detect([Event("A", 1), *tuples])) == 2


def test_a_table_from_a_frame() -> None:
    rules = cantab.Rules("table Limits by who { from 'limits.csv' }  rule Over { match A(n > Limits[who].most) }")
    events = [{"type": "A", "time": time, "who": "al", "n": n} for time, n in [(1, 5), (2, 50)]]
    limits = {"who": ["al"], "most": [10]}
    for rows in (pd.DataFrame(limits), pd.DataFrame(limits).set_index("who"), pl.DataFrame(limits)):
        assert len(rules.detect(events, tables={"Limits": rows})) == 1
        assert len(rules.engine(tables={"Limits": rows}).push(events[1])) == 1


def test_the_frame_of_detections_has_typed_columns() -> None:
    rules = cantab.Rules("""
        rule R by id { match a: A{2} within 1m  emit first: first(a.time), all: list(a.time), mean: avg(a.n), odd: n }
        rule S { match B  emit odd: "text" }""")
    stamps = pd.to_datetime(["2025-07-01T09:00:00.000000001Z"] * 3)
    frame = pd.DataFrame({"type": ["A", "A", "B"], "time": stamps, "id": 7, "n": [1, 2, 3]})
    found = rules.detect_frame(frame)
    time = pa.timestamp("ns", "UTC")
    assert dict(zip(found.column_names, found.schema.types, strict=True)) == {
        "type": pa.string(),
        "began": time,
        "time": time,
        "id": pa.int64(),
        "first": time,
        "all": pa.list_(time),
        "mean": pa.float64(),
        "odd": pa.string(),
    }
    assert found.to_pandas()["first"][0] == stamps[0]
    assert rules.detect(frame)[0]["all"] == [NINE, NINE]
    assert rules.detect_frame([]).column_names == found.column_names


@pytest.mark.parametrize(("block", "names"), [("input { time: [day, clock] }", "day,clock"), ("", "date,time")])
def test_a_column_of_parsed_dates_is_joined_with_the_time_of_day(block: str, names: str) -> None:
    text = f"type,{names}\nA,2025-07-01,17:00:00\nA,2025-07-01,09:00:00\n"
    frame = pd.read_csv(io.StringIO(text), parse_dates=[names.split(",")[0]])
    assert [it["time"] for it in cantab.Rules(block + SEEN).detect(frame)] == [NINE, NINE + timedelta(hours=8)]


def test_rows_of_equal_time_keep_their_order_in_a_frame_that_is_newest_first() -> None:
    frame = pd.DataFrame({"type": ["Order", "Paid"] * 3, "order": [3, 3, 2, 2, 1, 1], "time": [30, 30, 20, 20, 10, 10]})
    assert cantab.Rules("rule U by order { match Order -> not Paid for 1h }").detect(frame, until=timedelta(1)) == []


@pytest.mark.parametrize("key", ["day", "date(time)"])
def test_a_table_keyed_by_parsed_dates(key: str) -> None:
    rules = cantab.Rules(f"table Days by day {{ from 'd.csv' }}  rule R {{ match A  emit ends: Days[{key}].ends }}")
    day = pd.to_datetime(["2025-07-01"])
    tables = {"Days": pd.DataFrame({"day": day, "ends": [NINE]})}
    assert rules.detect(pd.DataFrame({"type": "A", "time": [NINE], "day": day}), tables=tables)[0]["ends"] == NINE


def test_truths_that_gaps_have_made_floats_are_truths() -> None:
    sample = Path(__file__).parents[2] / "examples/office/office.jsonl"
    rules = cantab.Rules.load(sample.with_suffix(".cep"))
    assert rules.detect(pd.read_json(sample, lines=True)) == rules.detect(sample)


@pytest.mark.parametrize(
    ("frame", "wanted"),
    [
        (pl.DataFrame({"type": "A", "time": 1, "v": [None]}), "missing"),
        (pl.DataFrame({"type": "A", "time": 1, "v": [[]]}), []),
        (pl.DataFrame({"type": "A", "time": 1, "v": pl.Series([Colour.RED], dtype=pl.Object)}), "red"),
        (pl.DataFrame({"type": "A", "time": 1, "v": pl.Series([2**70], dtype=pl.Int128)}), 2**70),
        (pd.DataFrame({"type": "A", "time": 1, "v": pd.cut([3], [0, 5])}), "(0, 5]"),
        (pd.DataFrame({"type": "A", "time": 1, "v": np.array([3], dtype=">i4")}), 3),
        (pd.DataFrame({"type": "A", "v": 1}, index=pd.period_range("2025-07", periods=1, freq="M")), 1),
    ],
)
def test_rarer_types_of_column(frame: Any, wanted: Any) -> None:
    assert ECHO.detect(frame)[0]["v"] == wanted


def test_the_nanoseconds_of_until_count() -> None:
    rules, time = cantab.Rules("rule R { match A -> not A for 1s }"), pd.Timestamp("2025-01-01 00:00:00.0000005Z")
    end = time + pd.Timedelta(seconds=1)
    counts = [len(rules.detect([{"type": "A", "time": time}], until=until)) for until in (end - pd.Timedelta(1), end)]
    assert counts == [0, 1]


@pytest.mark.parametrize("value", [True, NINE, 2.5])
def test_a_key_that_is_taken_from_the_frame_is_explained(value: Any) -> None:
    frame = pd.DataFrame({"type": "A", "time": 1, "k": [value]})
    assert "1 detection" in cantab.Rules("rule R by k { match A }").explain(frame, key=frame.k[0]).text


@pytest.mark.parametrize("dtype", ["datetime64[ns, UTC]", "datetime64[us]", "Int64", "float32", "string", "category"])
def test_typed_columns_are_not_read_one_object_at_a_time(dtype: str) -> None:
    assert not _holds_objects(pd.Series([1]).astype(dtype).dtype)
