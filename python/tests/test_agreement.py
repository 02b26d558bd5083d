"""Every kind of input gives the detections of `cantab run`."""

import json
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cantab
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import Run

EXAMPLES = Path(__file__).parents[2] / "examples"

RULES = """
rule Login by user { match f: Failed{3} -> Ok within 1m  emit tries: count(f), slowest: max(f.ms) }
rule Idle by user { match Ok(ms > 500) -> not Failed for 20s  emit ms }
rule Again by user { match Login{2} within 5m }
"""

FORMS: dict[str, Callable[[list[dict[str, Any]]], Any]] = {
    "dicts": list,
    "generator": iter,
    "pandas": pd.DataFrame,
    "objects": lambda events: pd.DataFrame(events, dtype=object),
    "categories": lambda events: pd.DataFrame(events).astype({"type": "category", "user": "category"}),
    "nullable": lambda events: pd.DataFrame(events).convert_dtypes(),
    "stamps": lambda events: pd.DataFrame(events).assign(time=lambda it: pd.to_datetime(it.time, unit="s")),
    "polars": pl.DataFrame,
    "lazy": lambda events: pl.LazyFrame(events).cast({"type": pl.Categorical}),
    "arrow": pa.Table.from_pylist,
    "stream": lambda events: pa.Table.from_pylist(events).to_reader(max_chunksize=777),
}


def logins(seed: int, count: int) -> list[dict[str, Any]]:
    """Several share each second, so that the order of ties matters."""
    chance = random.Random(seed)
    return [
        {
            "type": chance.choice(["Failed", "Failed", "Ok", "View"]),
            "time": 1_700_000_000 + number // 5,
            "user": f"u{chance.randrange(60)}",
            "ms": chance.choice([None, chance.randrange(900)]),
        }
        for number in range(count)
    ]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_frames(form: str, is_shuffled: bool, run: Run, tmp_path: Path) -> None:
    events = logins(seed=1, count=20_000)
    if is_shuffled:
        random.Random(2).shuffle(events)
    file = tmp_path / "logins.jsonl"
    file.write_text("".join(json.dumps(event) + "\n" for event in events))
    wanted = run("-e", RULES, file, "--sort")
    assert {detection["type"] for detection in wanted} == {"Login", "Idle", "Again"}
    assert cantab.Rules(RULES).detect(FORMS[form](events)) == wanted


def test_a_frame_that_is_further_out_of_order_than_run_looks_ahead() -> None:
    times = [*range(1, 150_000), 0]
    frame = pd.DataFrame({"type": ["B"] * 149_999 + ["A"], "time": times})
    [found] = cantab.Rules("rule R { match A -> B within 5s }").detect(frame)
    assert found["time"].timestamp() == 1


@pytest.mark.parametrize("sample", ["cards/cards.csv", "market/market.csv", "office/office.jsonl", "ssh/ssh.log"])
def test_files(sample: str, run: Run) -> None:
    file = EXAMPLES / sample
    wanted = run(file.with_suffix(".cep"), file)
    assert wanted
    assert cantab.Rules.load(file.with_suffix(".cep")).detect(file) == wanted


def test_several_files_and_whole_events(run: Run, tmp_path: Path) -> None:
    events = logins(seed=3, count=600)
    files = [tmp_path / "a.jsonl", tmp_path / "b.jsonl"]
    for file, half in zip(files, [events[:300], events[300:]], strict=True):
        file.write_text("".join(json.dumps({k: v for k, v in event.items() if v is not None}) + "\n" for event in half))
    rules = cantab.Rules(RULES, keep_events=True)
    wanted = run("-e", RULES, *files, "--events")
    assert rules.detect(files) == rules.detect(tmp_path) == rules.detect(events) == wanted


def test_an_engine_that_is_restored_half_way(run: Run, tmp_path: Path) -> None:
    events = logins(seed=4, count=2_000)
    rules = cantab.Rules(RULES)
    engine = rules.engine()
    found = [detection for event in events[:1000] for detection in engine.push(event)]
    engine = rules.restore(engine.snapshot())
    found += [detection for event in events[1000:] for detection in engine.push(event)]
    assert engine.now is not None
    assert found + engine.advance(engine.now) == rules.detect(events)
