"""Makes cycles for the collector, or with "healthy" objects that need none.

Prints each generation's collections and their total nanoseconds, as gc.callbacks saw them.
"""

import gc
import os
import sys
import time

counts = [0, 0, 0]
clock = {"began": 0, "paused": 0}


def note(phase, info):
    if phase == "start":
        clock["began"] = time.monotonic_ns()
    else:
        counts[info["generation"]] += 1
        clock["paused"] += time.monotonic_ns() - clock["began"]


gc.callbacks.append(note)
print("ready", flush=True)
sys.stdin.readline()
counts[:], clock["paused"] = [0, 0, 0], 0
kept = []
for number in range(400_000):
    if "healthy" in sys.argv:
        total = str(number) * 2
    else:
        cycle = [number]
        cycle.append(cycle)
        kept.append(cycle)
print(*counts, clock["paused"], flush=True)
os._exit(0)
