"""What tracing allocations costs a program that does little else."""

import statistics
import subprocess
from collections.abc import Callable

from common import BUILT, OPSCOPE, report, show, timed

ALLOCATE = f"{BUILT}/allocate"
STATIC = f"{ALLOCATE}-static"  # so that bpftrace's probes are on no file that others use
ROUNDS = 7
SQLITE = [
    "sqlite3",
    ":memory:",
    "create table t as with recursive n(i) as (select 1 union all select i + 1 from n "
    "limit 300000) select i, printf('%0100d', i) s from n; create index x on t(s)",
]
# It keeps each live block's size and stack, though without frame pointers the stack is broken.
LIVE_TABLE = f"""
uprobe:{STATIC}:malloc {{ @asked[tid] = arg0; }}
uretprobe:{STATIC}:malloc /retval/ {{ @size[retval] = @asked[tid]; @stack[retval] = ustack; }}
uprobe:{STATIC}:free /arg0/ {{ delete(@size[arg0]); delete(@stack[arg0]); }}
END {{ clear(@asked); clear(@size); clear(@stack); }}
"""


def recording(mode: str) -> list[str]:
    return [OPSCOPE, "record", "-q", "--heap", mode, "--"]


def pair_ns(command: list[str]) -> float:
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return next(float(line) for line in output.splitlines() if line.replace(".", "").isdigit())


def pairs() -> None:
    """Nanoseconds added to each pair of malloc and free: the median of 7"""
    few, many = [ALLOCATE, "pairs", "2000000"], [ALLOCATE, "pairs", "20000000"]
    static = [STATIC, "pairs", "200000"]
    contenders = {
        "opscope --heap sampled, 2 million pairs": [*recording("sampled"), *few],
        "opscope --heap sampled, 20 million": [*recording("sampled"), *many],
        "heaptrack": ["heaptrack", "-o", "peer", *few],
        "opscope --heap exact": [*recording("exact"), *static],
        "bpftrace, with a live table": ["bpftrace", "-e", LIVE_TABLE, "-c", " ".join(static)],
    }
    for name, command in contenders.items():
        added_ns = [pair_ns(command) - pair_ns(few) for _ in range(ROUNDS)]
        show(name, f"{statistics.median(added_ns):.0f}")
    timed([*recording("exact"), ALLOCATE, "paced", "500000"])
    paced = report()
    host, site = paced["session"]["host"], paced["memory"]["heap"]["sites"][0]
    floor_ns = 3 * host["emulated_probe_ns"]
    show(f"Empty probes at its sites; its stack has {len(site['stack'])} frames", str(floor_ns))
    rate = paced["memory"]["heap"]["allocations"] * 1e9 / paced["session"]["duration_ns"]
    show(f"Events lost at {rate:,.0f} allocations a second", str(paced["quality"]["lost_events"]))


def recorded_s(mode: str) -> float:
    """As the capture has it, without the time to load and unload the probes."""
    timed([*recording(mode), *SQLITE])
    return float(report()["session"]["duration_ns"]) / 1e9


def run() -> None:
    """Slowdown of sqlite3 filling a table, as a ratio to the plain run: the median of 3"""
    contenders: dict[str, Callable[[], float]] = {
        "opscope, defaults": lambda: recorded_s("auto"),
        "opscope --heap sampled": lambda: recorded_s("sampled"),
        "opscope --heap exact": lambda: recorded_s("exact"),
        "heaptrack": lambda: timed(["heaptrack", "-o", "peer", *SQLITE]),
    }
    for name, measure in contenders.items():
        show(name, f"{statistics.median(measure() / timed(SQLITE) for _ in range(3)):.2f}")
