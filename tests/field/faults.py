"""The faults that are planted around the field's programs. FAULT names one, or is unset.

A job calls plant() once in each step. A fault that costs time takes twice as long as the step did,
so that it is the first thing to fix on any machine.
"""

import os
import queue
import threading
import time

FAULT = os.environ.get("FAULT", "")
LEAKED_BYTES_PER_S = 250 << 20
LONGEST_STEP_S = 1.5

KEPT = []
lock = threading.Lock()
requests, taken = queue.Queue(), queue.Queue()
step_began = None


def steps(count):
    """A job whose steps are slowed takes fewer."""
    return count if FAULT in ("", "leak") else max(count // 2, 3)


def slow_transform(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        total = 0
        for number in range(20000):
            total += number * number % 7


def leak(seconds):
    KEPT.append(b"x" * int(seconds * LEAKED_BYTES_PER_S))


def hold_lock():
    while True:
        seconds = requests.get()
        with lock:
            taken.put(True)
            time.sleep(seconds)


def wait_for_lock(seconds):
    requests.put(seconds)
    taken.get()
    with lock:
        pass


def block(seconds):
    time.sleep(seconds)


def plant():
    global step_began
    seconds = min(time.perf_counter() - step_began, LONGEST_STEP_S) if step_began else 0
    if FAULT == "transform" or (FAULT == "straggler" and os.environ["RANK"] == "1"):
        slow_transform(2 * seconds)
    elif FAULT == "leak":
        leak(seconds)
    elif FAULT == "lock":
        wait_for_lock(2 * seconds)
    elif FAULT == "blocking":
        block(2 * seconds)
    step_began = time.perf_counter()


def threads():
    cpus = len(os.sched_getaffinity(0))
    return 8 * cpus if FAULT == "threads" else max(cpus // 2, 1)


if FAULT == "lock":
    threading.Thread(target=hold_lock, daemon=True).start()
