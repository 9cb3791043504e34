"""frames.py MODE [DEPTH]: known Python stacks. Tests find lines by their comments."""

import os
import sys
import threading
import time
import zlib


def leaf(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))  # spins
    return bytes(3_000_001)  # allocates


def middle(seconds):
    return sorted([seconds], key=leaf)  # calls through C


def top():
    middle(0.4)  # calls directly


def größe_測定():
    zlib.compress(os.urandom(16 << 20))  # releases the GIL


def threads():
    workers = [threading.Thread(target=größe_測定) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def deep(depth=None):
    depth = int(sys.argv[2]) if depth is None else depth
    return deep(depth - 1) if depth > 1 else leaf(0.3)


def discarded():
    for i in range(100, 200):
        scope = {"leaf": leaf}
        exec(f"def made_{i}():\n leaf(0.004)\nmade_{i}()", scope)
        scope.clear()


def fork():
    if os.fork() == 0:
        top()
        os._exit(0)
    os.wait()


if __name__ == "__main__":
    sys.setrecursionlimit(20000)
    if "PAUSE" in os.environ:
        input("ready\n")
    globals()[sys.argv[1]]()  # starts
