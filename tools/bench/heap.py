"""What tracing every allocation costs a program that does little else."""

import statistics
from collections.abc import Callable

from common import OPSCOPE, report, show, timed

SQLITE = [
    "sqlite3",
    ":memory:",
    "create table t as with recursive n(i) as (select 1 union all select i + 1 from n "
    "limit 300000) select i, printf('%0100d', i) s from n; create index x on t(s)",
]


def recorded_s(mode: str) -> float:
    """As the capture has it, without the time to load and unload the probes."""
    timed([OPSCOPE, "record", "-q", "--heap", mode, "--", *SQLITE])
    return float(report()["session"]["duration_ns"]) / 1e9


def run() -> None:
    """Slowdown of sqlite3 filling a table, as a ratio to the plain run: the median of 3"""
    contenders: dict[str, Callable[[], float]] = {
        "opscope, defaults": lambda: recorded_s("auto"),
        "opscope --heap exact": lambda: recorded_s("exact"),
        "heaptrack": lambda: timed(["heaptrack", "-o", "peer", *SQLITE]),
    }
    for name, measure in contenders.items():
        show(name, f"{statistics.median(measure() / timed(SQLITE) for _ in range(3)):.2f}")
