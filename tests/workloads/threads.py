"""Two busy threads that share the GIL, or with `idle`, one beside a pool with nothing to do."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor


def crunch():
    start, cpu = time.monotonic(), time.thread_time()
    while time.thread_time() - cpu < 0.5:
        sum(range(1000))
    with open("/proc/thread-self/schedstat") as counts:
        runnable = int(counts.read().split()[1]) / 1e9
    return time.monotonic() - start - (time.thread_time() - cpu) - runnable


def stolen_ns():
    """What a hypervisor takes from a running thread is in none of its clocks, and looks blocked."""
    with open("/proc/stat") as counts:
        return int(counts.readline().split()[8]) * 10**7


stolen_before = stolen_ns()
with ThreadPoolExecutor(2) as pool:
    jobs = [pool.submit(crunch), pool.submit(float if "idle" in sys.argv else crunch)]
    print(f"blocked={sum(job.result() for job in jobs) * 1e9:.0f}")
print(f"stolen={stolen_ns() - stolen_before}")
