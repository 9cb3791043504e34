"""What a census of Python's objects costs the recorder."""

from typing import Any

from common import OPSCOPE, ROOT, TORCH_PYTHON, WORKLOADS, Workload, report, show, timed

MANY = ["/usr/bin/python3", str(ROOT / "tests/workloads/holders.py"), "many"]


def recording_of(workload: Workload, *options: str) -> Any:
    """A large process that is attached to gets one census, after a second."""
    target = ["-p", str(workload.process.pid), "--heap", "off", "--ops", "off", "--tensors", "off"]
    timed([OPSCOPE, "record", "-d", "6s", *target, *options])
    return report()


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
