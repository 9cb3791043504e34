"""Copies of a workload that take turns on one CPU.

Whole runs of one workload differ by 30% on a shared machine. So a plain copy and a profiled copy
stay alive and take turns at short loops, and the figure is the median ratio of neighbouring turns.
Copies also differ by their memory layout, so callers do all that several times.
"""

import ctypes
import fcntl
import os
import statistics
import time
from pathlib import Path

from common import Workload

ROUNDS = int(os.environ.get("ROUNDS", "3"))
GROUPS, TURNS_PER_GROUP = 10, 8
MAX_COMPARISON_S = 30
SYS_PIDFD_GETFD = 438
PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_DISABLE = 0x2400, 0x2401


class Copy(Workload):
    def __init__(self, command: list[str], has_timers_on_every_cpu: bool = False) -> None:
        super().__init__([*command, "--lockstep", "--pause"])
        self.timers: list[int] = []
        self.pid = int(self.wait_for("ready"))
        os.sched_setaffinity(self.pid, {max(os.sched_getaffinity(0))})
        self.proceed()
        if has_timers_on_every_cpu:
            self.borrow_timers()

    def borrow_timers(self) -> None:
        """Between this copy's turns, they would slow the plain one."""
        profiler = os.pidfd_open(self.process.pid)
        for link in Path(f"/proc/{self.process.pid}/fd").iterdir():
            if link.is_symlink() and "perf_event" in os.readlink(link):
                syscall = ctypes.CDLL(None).syscall
                self.timers.append(syscall(SYS_PIDFD_GETFD, profiler, int(link.name), 0))
        os.close(profiler)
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

    def run_for(self, seconds: float) -> None:
        while seconds > 0:
            seconds -= self.turn()

    def ratio_to(self, plain: "Copy") -> float:
        """A profiler may work in bursts, so it compares sums of several turns."""
        ratios: list[float] = []
        deadline = time.monotonic() + MAX_COMPARISON_S
        while len(ratios) < GROUPS and time.monotonic() < deadline:
            pairs = [(plain.turn(), self.turn()) for _ in range(TURNS_PER_GROUP)]
            ratios.append(sum(b for _, b in pairs) / sum(a for a, _ in pairs))
        return statistics.median(ratios)

    def __exit__(self, *exception: object) -> None:
        for timer in self.timers:
            os.close(timer)
        self.process.communicate()
