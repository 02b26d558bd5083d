"""The tests compare the package with the command, which they find by `CANTAB` or on the PATH."""

import json
import os
import subprocess
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import pytest

Run = Callable[..., list[dict[str, Any]]]


@pytest.fixture
def run() -> Run:
    """Gives the detections of `cantab run` with these arguments."""

    def detections(*arguments: str | Path) -> list[dict[str, Any]]:
        command = [os.environ.get("CANTAB", "cantab"), "run", "--quiet", *map(str, arguments)]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        found = [json.loads(line) for line in lines]
        return [it | {name: datetime.fromisoformat(it[name]) for name in ("began", "time")} for it in found]

    return detections
