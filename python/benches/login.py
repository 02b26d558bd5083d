"""The `login` workload from each kind of input, beside `cantab run` on its file: `python login.py PATH_OF_CANTAB`."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cantab
import numpy as np
import polars as pl

RULE = "rule Login by user { match LoginFailed{3} -> LoginOk within 60001ms report each }"
EVENTS = 3_000_000
RUNS = 7


def logins() -> pl.DataFrame:
    """500 events a second from 10,000 users. A fifth are failures, and a quarter successes."""
    chance = np.random.default_rng(1)
    addresses = [f"10.{number % 251}.{number % 241}.{number % 239}" for number in range(99_999)]
    return pl.DataFrame(
        {
            "type": chance.choice(["LoginFailed", "LoginOk", "Logout", "PageView"], EVENTS, p=[0.2, 0.25, 0.1, 0.45]),
            "time": 1_700_000_000_000 + 2 * np.arange(EVENTS),
            "user": chance.choice([f"user{number:05}" for number in range(10_000)], EVENTS),
            "ip": chance.choice(addresses, EVENTS),
            "country": chance.choice(["GB", "US", "DE", "JP"], EVENTS),
            "agent": chance.choice(["Firefox/140.0", "Chrome/138.0", "Safari/18.5", "curl/8.14.1"], EVENTS),
            "latency_ms": chance.integers(5, 900, EVENTS),
        }
    )


def seconds_of(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def main(command: str, folder: Path) -> None:
    frame, file, rules = logins(), folder / "login.jsonl", cantab.Rules(RULE)
    frame.write_ndjson(file)
    frame = frame.with_columns(pl.col("time").cast(pl.Datetime("ms", "UTC")))
    table, arrow = frame.to_pandas(), frame.to_arrow()
    shuffled = table.sample(frac=1, random_state=1)
    run = [command, "run", "--quiet", "-e", RULE, str(file)]
    count = subprocess.run(run, capture_output=True, check=True).stdout.count(b"\n")
    if len(rules.detect(table)) != count:
        sys.exit("the frame and the file give different detections")
    jobs: dict[str, Callable[[], object]] = {
        "cantab run, to /dev/null": lambda: subprocess.run(run, stdout=subprocess.DEVNULL, check=True),
        "detect, pandas": lambda: rules.detect(table),
        "detect, Polars": lambda: rules.detect(frame),
        "detect, Arrow": lambda: rules.detect(arrow),
        "detect_frame, pandas": lambda: rules.detect_frame(table),
        "detect, the file": lambda: rules.detect(file),
        "detect, pandas in random order": lambda: rules.detect(shuffled),
    }
    rounds = [[seconds_of(job) for job in jobs.values()] for _ in range(RUNS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print(f"{EVENTS:,} events, {count:,} detections")
    for name, seconds in zip(jobs, medians, strict=True):
        print(f"{name:32} {EVENTS / seconds / 1e6:5.1f} million a second, {medians[0] / seconds:.2f} of the command")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
