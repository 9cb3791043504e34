"""What a census of Python's objects costs the recorder, and the target."""

import statistics
from datetime import datetime
from typing import Any

from common import OPSCOPE, ROOT, TORCH_PYTHON, WORKLOADS, Workload, report, show, timed

MANY = ["/usr/bin/python3", str(ROOT / "tests/workloads/holders.py"), "many"]


def recording_of(workload: Workload, *options: str) -> Any:
    """A large process that is attached to gets one census, after a second."""
    target = ["-p", str(workload.process.pid), "--heap", "off", "--ops", "off", "--tensors", "off"]
    timed([OPSCOPE, "record", "-d", "6s", *target, *options])
    return report()


def censuses_and_turns() -> None:
    """The target times turns of a loop. Those during a census are held against later ones."""
    slowdowns, lost = [], 0
    with Workload([*MANY, "5000000", "busy"]) as workload:
        workload.wait_for("ready")
        for _ in range(7):
            whole = recording_of(workload, "-d", "4s")
            workload.proceed()
            turns = [
                [int(part) for part in turn.split(":")]
                for turn in workload.wait_for("turns").split()
            ]
            start_ns = datetime.fromisoformat(whole["session"]["start_time"]).timestamp() * 1e9
            middle_ns = start_ns + whole["memory"]["python"]["censuses"][0]["time_ns"]
            during = [ns for end_ns, ns in turns if abs(end_ns - middle_ns) < 0.2e9]
            after = [ns for end_ns, ns in turns if 1e9 < end_ns - middle_ns < 2e9]
            slowdowns.append(statistics.mean(during) / statistics.mean(after) - 1)
            lost += whole["quality"]["lost_events"]
    spread = f"from {min(slowdowns):+.1%} to {max(slowdowns):+.1%}"
    show("a busy target, during a census", f"{statistics.median(slowdowns):+.1%}, {spread}")
    show("events lost meanwhile", str(lost))


def run() -> None:
    """One census of Python's objects: what it adds to the recorder's CPU time and peak memory"""
    for name, command in {
        "small objects": [*MANY, "1500000"],
        "more of them": [*MANY, "5000000"],
        "ten times the first": [*MANY, "15000000"],
        "PyTorch's modules": [TORCH_PYTHON, str(WORKLOADS / "buffers.py")],
    }.items():
        with Workload(command) as workload:
            workload.wait_for("ready")
            plain = recording_of(workload, "--without", "objects")["quality"]
            whole = recording_of(workload)
        cpu_ns, peak_bytes = (
            whole["quality"][key] - plain[key]
            for key in ("recorder_cpu_ns", "recorder_peak_rss_bytes")
        )
        objects = whole["memory"]["python"]["censuses"][0]["objects"]
        show(f"{name}, {objects:,}", f"{cpu_ns / 1e9:.2f} s, {peak_bytes / 1e6:.0f} MB")
    censuses_and_turns()
