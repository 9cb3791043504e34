"""How much each profiler slows token-by-token GPT-2, and how much opscope slows other workloads.

Whole runs of one workload differ by 30% on a shared machine. So a plain copy and each profiled copy
stay alive on one CPU and take turns at short loops, and the figure is the median ratio of
neighbouring turns. Copies also differ by their memory layout, so all that is done several times.
"""

import ctypes
import fcntl
import os
import re
import statistics
import subprocess
from pathlib import Path

from common import (
    CACHE,
    GPT2,
    OPSCOPE,
    PERF,
    PERF_DWARF,
    PY_SPY,
    SAMPLING_ONLY,
    WORKLOADS,
    Workload,
    show,
)

ROUNDS = int(os.environ.get("ROUNDS", "5"))
WARM_UP_S = 1.0
STEADY_S = 8.0  # of CPU time, by when the sampler has slowed and the allowance is long spent
GROUPS, TURNS_PER_GROUP = 10, 8
SYS_PIDFD_GETFD = 438
PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_DISABLE = 0x2400, 0x2401

RECORD = [OPSCOPE, "record", "-q", "-o"]
# What goes before the workload's command, and what after.
PROFILERS: dict[str, tuple[list[str], list[str]]] = {
    "nothing (the method's own error)": ([], []),
    "opscope, defaults": ([*RECORD, "a.ops", "--"], []),
    "opscope --budget 1": ([*RECORD, "d.ops", "--budget", "1", "--"], []),
    "opscope, sampling alone at 1 kHz": ([*RECORD, "b.ops", *SAMPLING_ONLY, "--"], []),
    "perf record at 1 kHz, no stacks": ([*PERF, "-o", "a.data", "--"], []),
    "perf record at 1 kHz, DWARF stacks": ([*PERF_DWARF, "-o", "b.data", "--"], []),
    "py-spy at 100 Hz": ([PY_SPY, "record", "-f", "raw", "-o", "spy.txt", "--"], []),
    "opscope --ops exact": ([*RECORD, "c.ops", "--ops", "exact", "--"], []),
    "torch.profiler": ([], ["--torch-profiler", "torch.json"]),
}


class Contender(Workload):
    def __init__(self, workload: list[str], before: list[str], after: list[str]) -> None:
        pinned = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
        super().__init__([*before, *pinned, *workload, "--lockstep", "--pause", *after])
        self.is_opscope = OPSCOPE in before
        self.timers: list[int] = []

    def get_ready(self) -> None:
        self.pid = int(self.wait_for("ready"))
        self.proceed()
        if self.is_opscope:
            self.borrow_timers()

    def borrow_timers(self) -> None:
        """opscope's timers interrupt every CPU, so between its turns they would slow the others."""
        recorder = os.pidfd_open(self.process.pid)
        for link in Path(f"/proc/{self.process.pid}/fd").iterdir():
            if link.is_symlink() and "perf_event" in os.readlink(link):
                syscall = ctypes.CDLL(None).syscall
                self.timers.append(syscall(SYS_PIDFD_GETFD, recorder, int(link.name), 0))
        os.close(recorder)
        self.switch_timers(PERF_EVENT_IOC_DISABLE)

    def switch_timers(self, request: int) -> None:
        for timer in self.timers:
            fcntl.ioctl(timer, request)

    def turn(self) -> float:
        self.switch_timers(PERF_EVENT_IOC_ENABLE)
        self.proceed()
        seconds = float(self.wait_for("seconds="))
        self.switch_timers(PERF_EVENT_IOC_DISABLE)
        return seconds

    def end(self) -> None:
        for timer in self.timers:
            os.close(timer)
        os.kill(self.pid, 9)
        self.process.communicate()


def measure_round(workload: list[str], names: list[str]) -> dict[str, float]:
    plain = Contender(workload, [], [])
    contenders = {name: Contender(workload, *PROFILERS[name]) for name in names}
    everyone = [plain, *contenders.values()]
    for contender in everyone:
        contender.get_ready()
    for contender in everyone:
        left_s = STEADY_S if contender.is_opscope else WARM_UP_S
        while left_s > 0:
            left_s -= contender.turn()
    ratios: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(GROUPS):
        for name, contender in contenders.items():
            # A profiler may work in bursts, so compare sums of several turns.
            pairs = [(plain.turn(), contender.turn()) for _ in range(TURNS_PER_GROUP)]
            ratios[name].append(sum(b for _, b in pairs) / sum(a for a, _ in pairs))
    for contender in everyone:
        contender.end()
    return {name: statistics.median(values) for name, values in ratios.items()}


def measure(label: str, workload: list[str], names: list[str]) -> None:
    names = [name for name in names if re.search(os.environ.get("MATCH", ""), label + name)]
    rounds = [measure_round(workload, names) for _ in range(ROUNDS if names else 0)]
    for name in names:
        values = [measured[name] for measured in rounds]
        spread = f"({min(values):.3f} to {max(values):.3f})"
        show(label + name, f"{statistics.median(values):.3f} {spread}")


def run() -> None:
    """Slowdown of GPT-2, as a ratio to the plain run: the median, and the range of the rounds"""
    measure("", [*GPT2, "8"], list(PROFILERS))


def others() -> None:
    """Slowdown of other workloads under the auto modes, in the same way"""
    python = [str(CACHE / "peers/bin/python"), "-B"]
    native = [*python, str(WORKLOADS / "native_steps.py")]
    workloads = {
        "training": [*GPT2[:-1], str(WORKLOADS / "train_leak.py"), "2"],
        "ONNX Runtime": [*python, str(WORKLOADS / "onnx_infer.py"), "6"],
        "malloc": [*native, "16"],
    }
    if (CACHE / "llama").exists():
        subprocess.run([*python, str(WORKLOADS / "make_gguf.py"), "model.gguf"], check=True)
        workloads["llama.cpp"] = [*native, "8", "--llama", str(CACHE / "llama"), "model.gguf"]
    for label, workload in workloads.items():
        measure(f"{label}, ", workload, ["opscope, defaults", "opscope --budget 1"])
