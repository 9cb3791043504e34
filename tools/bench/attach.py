"""What it takes to attach to a busy PyTorch process, and what comes of it."""

import os
import statistics
import time

from common import (
    GPT2,
    OPSCOPE,
    PERF_DWARF,
    PY_SPY,
    SAMPLING_ONLY,
    report,
    running,
    show,
    spread,
    start_recording,
    timed,
)
from footprint import peak_bytes

SIZE_SECONDS = "10"


def start_and_stop() -> None:
    """Attaching with the defaults, for 3 s: the median of 5, and the worst"""
    runs = []
    with running(GPT2) as target:
        for _ in range(5):
            asked = time.perf_counter()
            recorder = start_recording(["-p", str(target.process.pid)])
            start_s = time.perf_counter() - asked
            time.sleep(3)
            megabytes = peak_bytes(recorder.pid) / 1e6
            asked = time.perf_counter()
            recorder.terminate()
            recorder.wait()
            runs.append((start_s, time.perf_counter() - asked, megabytes))
    names = ["seconds to start", "seconds to stop and summarise", "MB of memory, maps included"]
    for name, values in zip(names, zip(*runs, strict=True), strict=True):
        show(name, f"{statistics.median(values):.2f} ({max(values):.2f})")


def dump() -> None:
    """Seconds to print the stacks of GPT-2 while it runs: the median of 7, and the range"""
    with running(GPT2) as target:
        pid = str(target.process.pid)
        for name, command in {
            "opscope dump": [OPSCOPE, "dump", pid],
            "py-spy dump, which stops it": [PY_SPY, "dump", "-p", pid],
            "py-spy dump --native, likewise": [PY_SPY, "dump", "--native", "-p", pid],
        }.items():
            show(name, spread([timed(command) for _ in range(7)], 2))


def capture_size() -> None:
    """10 s of GPT-2 at 1 kHz, against perf record --call-graph dwarf,65528"""
    with running(GPT2) as target:
        pid = str(target.process.pid)
        timed([OPSCOPE, "record", "-q", *SAMPLING_ONLY, "-d", SIZE_SECONDS, "-p", pid])
        timed([*PERF_DWARF, "-m", "32M", "-p", pid, "--", "sleep", SIZE_SECONDS])
    ours, theirs = os.path.getsize("opscope.ops"), os.path.getsize("perf.data")
    show("samples", f"{report()['cpu']['samples']}")
    show(
        "capture",
        f"{ours / 1e6:.2f} MB against {theirs / 1e6:.0f} MB: {theirs / ours:.0f} times smaller",
    )
    ours_s = timed([OPSCOPE, "report", "-f", "folded"])
    theirs_s = timed(["perf", "script", "--no-inline"])
    show(
        "folded stacks, against perf script --no-inline", f"{ours_s:.2f} s against {theirs_s:.1f} s"
    )
