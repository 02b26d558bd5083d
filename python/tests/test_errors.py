"""Bad input raises or warns, with its place and its cause."""

import os
import pickle
import signal
import threading
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import cantab
import pandas as pd
import pyarrow as pa
import pytest

RULES = cantab.Rules("rule Unpaid by order { match Order -> not Paid for 1h  emit note }")
ORDER = {"type": "Order", "time": "2025-01-06T09:00:00Z", "order": 7, "note": "<b>"}
PAID = {"type": "Paid", "time": "2025-01-06T09:10:00Z", "order": 8}


def holding_itself() -> list[Any]:
    outer: list[Any] = []
    outer += [outer, outer]
    return outer


@pytest.fixture
def ctrl_c() -> Iterator[threading.Timer]:
    """Presses Ctrl-C half a second after it is started."""
    # A shell starts a background job with the signal ignored, and Python then sets no handler.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    yield timer
    timer.cancel()
    signal.signal(signal.SIGINT, inherited)


def test_a_rule_error_has_its_diagnostics() -> None:
    with pytest.raises(cantab.RuleError, match="help: write `5m`") as raised:
        cantab.Rules("rule R {\n  match Ä -> B within 5min\n}")
    [error] = pickle.loads(pickle.dumps(raised.value)).diagnostics
    assert error == (True, "rules", 2, 23, "`5min` is not a duration", "write `5m`")


@pytest.mark.parametrize(
    ("events", "kind", "message"),
    [
        ([ORDER, 3], cantab.EventError, "row 1 is of the type `int`"),
        ([ORDER, ORDER | {"note": object()}], cantab.EventError, "row 1, `note`: a value of the type `object`"),
        ([ORDER | {"note": holding_itself()}], cantab.EventError, "row 0, `note`: it is nested too deeply"),
        ([ORDER | {"note": "x" * 2**21}], cantab.EventError, "row 0: it is longer than the limit of 1 MiB"),
        ([ORDER | {"time": "soon"}], cantab.EventError, "row 0: its time `soon` cannot be read"),
        ([ORDER | {"time": "03/04/2025 10:00"}], cantab.EventError, "row 0: .*time-format"),
        (pd.DataFrame({"type": ["A"], "created_at": [1]}), cantab.EventError, r"`input \{ time: created_at \}`"),
        (pd.DataFrame([[1, 2]], columns=["time", "time"]), cantab.EventError, "several columns called `time`"),
        (pa.table({"time": pa.array([(1, 1, 1)], pa.month_day_nano_interval())}), cantab.EventError, "column `time`"),
        (ORDER, cantab.UsageError, "a list of dicts"),
        ("absent.jsonl", cantab.FileError, "cannot read absent.jsonl"),
    ],
)
def test_input_that_cannot_be_read(events: Any, kind: type[Exception], message: str) -> None:
    with pytest.raises(kind, match=message):
        RULES.detect(events)


def test_bad_rows_are_left_out_with_a_warning_at_the_callers_line() -> None:
    frame = pd.DataFrame([ORDER, PAID] + [ORDER | {"time": None}] * 7).assign(time=lambda it: pd.to_datetime(it.time))
    with pytest.warns(cantab.CantabWarning) as caught:
        assert len(RULES.detect(frame, until=timedelta(hours=1))) == 1
    assert str(caught[0].message).startswith("row 2: it has no time")
    assert str(caught[5].message) == "7 records in all were unreadable or late, and were left out"
    assert {warning.filename for warning in caught} == {__file__}
    with pytest.raises(cantab.EventError, match="row 2: it has no time"):
        RULES.detect(frame, strict=True)


def test_a_file_is_warned_of_as_run_does(tmp_path: Path) -> None:
    file = tmp_path / "orders.csv"
    file.write_text("type,time,order,nite\nOrder,1,7,x\nOrder,never,8,x\nPaid,2,7,x\n")
    with pytest.warns(cantab.CantabWarning) as caught:
        RULES.detect(file)
    bad_time, no_field = (str(warning.message) for warning in caught)
    assert bad_time.startswith(f"{file}:3: its time `never`")
    assert "did you mean `nite`" in no_field


def test_a_misspelt_column_and_dropped_attempts_are_warned_of() -> None:
    rules = cantab.Rules("rule R by id { match A(amount > 1 or true) -> A within 1h }", max_attempts=2)
    with pytest.warns(cantab.CantabWarning) as caught:
        rules.detect(pd.DataFrame({"type": "A", "time": range(5), "id": range(5), "amuont": 1}))
    no_field, dropped = (str(warning.message) for warning in caught)
    assert "did you mean `amuont`" in no_field
    assert "`R` dropped 3 attempts" in dropped


def test_the_engine_refuses_and_goes_on() -> None:
    engine = RULES.engine()
    engine.push(ORDER)
    for bad, message in [(ORDER | {"time": 0}, "behind the clock"), ({"time": 2e9}, "no type"), ([], "`list`")]:
        with pytest.raises(cantab.EventError, match=message):
            engine.push(bad)
    with pytest.raises(cantab.UsageError, match="time zone"):
        engine.advance(datetime.fromisoformat("2025-01-07"))
    with pytest.raises(cantab.UsageError):
        RULES.restore(engine.snapshot()[:-3])
    assert engine.next_deadline == datetime(2025, 1, 6, 10, tzinfo=UTC)
    assert [it["order"] for it in engine.advance(timedelta(hours=1))] == [7]


def test_an_explanation_prints_as_text_and_keeps_users_text_out_of_the_page() -> None:
    events = [ORDER | {"order": "<img>"}, PAID | {"order": "<img>"}]
    explanation = RULES.explain(events, rule="Unpaid", key="<img>")
    assert "row 1" in repr(explanation)
    assert "<svg" in explanation.html
    assert "<img>" not in explanation.html
    assert explanation._repr_html_().count("<") == 2
    with pytest.raises(cantab.UsageError, match="did you mean `Unpaid`"):
        RULES.explain(events, rule="Unpayd")


@pytest.mark.parametrize("is_file", [False, True])
def test_another_thread_runs_meanwhile_and_ctrl_c_stops_it(
    is_file: bool, tmp_path: Path, ctrl_c: threading.Timer
) -> None:
    # Each event is tested against every earlier one, so this would take hours.
    rules = cantab.Rules("rule Slow { match a: A -> A(n * a.n % 7 == 9) within 100d }")
    frame = pd.DataFrame({"type": "A", "time": range(400_000), "n": range(400_000)})
    frame.to_csv(tmp_path / "slow.csv", index=False)
    ctrl_c.start()
    with pytest.raises(KeyboardInterrupt):
        rules.detect(tmp_path / "slow.csv" if is_file else frame)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_stops_the_clock_on_its_way_to_until(ctrl_c: threading.Timer) -> None:
    rules = cantab.Rules("rule Silent { match A -> not A every 1s  suppress 10000d }")
    ctrl_c.start()
    with pytest.raises(KeyboardInterrupt):
        rules.detect([{"type": "A", "time": 1}], until=timedelta(days=3000))


def test_a_bad_row_of_a_table_is_named() -> None:
    rules = cantab.Rules("table L by k { from 'l.csv' }  rule R { match A(k in L) }")
    with pytest.raises(cantab.EventError, match="the table `L`, row 1: this row has no `k`"):
        rules.detect([], tables={"L": pd.DataFrame({"k": [1, None]})})
