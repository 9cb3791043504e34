"""How much each profiler slows token-by-token GPT-2.

Whole runs of one workload differ by 30% on a shared machine. So a plain copy and each profiled copy
stay alive on one CPU and take turns at short loops, and the figure is the median ratio of
neighbouring turns. Copies also differ by their memory layout, so all that is done several times.
"""

import ctypes
import fcntl
import os
import statistics
from pathlib import Path

from common import GPT2, OPSCOPE, PERF, PERF_DWARF, PY_SPY, SAMPLING_ONLY, Workload, show

ROUNDS = int(os.environ.get("ROUNDS", "5"))
WARM_UP_TURNS = 40
GROUPS, TURNS_PER_GROUP = 10, 8
TOKENS_PER_TURN = "8"
SYS_PIDFD_GETFD = 438
PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_DISABLE = 0x2400, 0x2401

RECORD = [OPSCOPE, "record", "-q", "-o"]
# What goes before the workload's command, and what after.
PROFILERS: dict[str, tuple[list[str], list[str]]] = {
    "nothing (the method's own error)": ([], []),
    "opscope, defaults": ([*RECORD, "a.ops", "--"], []),
    "opscope, sampling alone at 1 kHz": ([*RECORD, "b.ops", *SAMPLING_ONLY, "--"], []),
    "perf record at 1 kHz, no stacks": ([*PERF, "-o", "a.data", "--"], []),
    "perf record at 1 kHz, DWARF stacks": ([*PERF_DWARF, "-o", "b.data", "--"], []),
    "py-spy at 100 Hz": ([PY_SPY, "record", "-f", "raw", "-o", "spy.txt", "--"], []),
    "opscope --ops exact": ([*RECORD, "c.ops", "--ops", "exact", "--"], []),
    "torch.profiler": ([], ["--torch-profiler", "torch.json"]),
}


class Contender(Workload):
    def __init__(self, before: list[str], after: list[str]) -> None:
        pinned = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
        super().__init__(
            [*before, *pinned, *GPT2, TOKENS_PER_TURN, "--lockstep", "--pause", *after]
        )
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


def measure_round(names: list[str]) -> dict[str, float]:
    plain = Contender([], [])
    contenders = {name: Contender(*PROFILERS[name]) for name in names}
    everyone = [plain, *contenders.values()]
    for contender in everyone:
        contender.get_ready()
    for contender in everyone:
        for _ in range(WARM_UP_TURNS):
            contender.turn()
    ratios: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(GROUPS):
        for name, contender in contenders.items():
            # A profiler may work in bursts, so compare sums of several turns.
            pairs = [(plain.turn(), contender.turn()) for _ in range(TURNS_PER_GROUP)]
            ratios[name].append(sum(b for _, b in pairs) / sum(a for a, _ in pairs))
    for contender in everyone:
        contender.end()
    return {name: statistics.median(values) for name, values in ratios.items()}


def run() -> None:
    """Slowdown of GPT-2, as a ratio to the plain run: the median, and the range of the rounds"""
    names = [name for name in PROFILERS if os.environ.get("MATCH", "") in name]
    rounds = [measure_round(names) for _ in range(ROUNDS)]
    for name in names:
        values = [measured[name] for measured in rounds]
        show(name, f"{statistics.median(values):.3f} ({min(values):.3f} to {max(values):.3f})")
