"""What every benchmark shares: timing a process or a call, with its peak memory."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Size = Literal["small", "large"]

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
PEER_PYTHON = os.environ.get("PEER_PYTHON", sys.executable)  # an interpreter that has astro-brutus and beast


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float | None = None


@dataclass(frozen=True)
class Timing:
    """One row of the report. `baseline_seconds` is what the baseline needs for the same `count` of things."""

    case: str
    interface: Literal["command", "python"]
    count: int
    cost: Cost
    baseline: str | None = None
    baseline_seconds: float | None = None


def median_cost(costs: Sequence[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]


def time_process(*arguments: object) -> Cost:
    """Run a whole process, which must succeed."""
    stopwatch = Path(__file__).with_name("stopwatch.py")
    result = subprocess.run([sys.executable, "-I", stopwatch, *map(str, arguments)], capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{arguments} failed:\n{result.stderr}")
    return Cost(*map(float, result.stdout.split()))


def time_command(*arguments: object) -> Cost:
    """Run `catalogdb` as a whole process."""
    return time_process(Path(sys.executable).with_name("catalogdb"), *arguments)


def time_call(call: Callable[[], object]) -> Cost:
    start = time.perf_counter()
    call()
    return Cost(time.perf_counter() - start)
