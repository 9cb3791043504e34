"""Whether a busy PyTorch process comes through many recorders unharmed."""

import hashlib
import os
import random
import signal
import subprocess
import time
from pathlib import Path

from common import OPSCOPE, TORCH_PYTHON, Workload, show

CYCLES = int(os.environ.get("CYCLES", "1000"))
MODES = [[], ["--ops", "all"], ["--heap", "exact", "--tensors", "exact"]]
# It repeats one computation, and answers each line with its passes and their distinct results.
TARGET = """
import select, sys, torch
torch.manual_seed(0)
torch.set_num_threads(1)
layer, data = torch.nn.TransformerEncoderLayer(64, 4, dropout=0), torch.randn(16, 2, 64)
results, passes = set(), 0
while True:
    layer.zero_grad()
    layer(data).square().sum().backward()
    results.add(tuple(layer.linear1.weight.grad[0].tolist()))
    passes += 1
    if select.select([sys.stdin], [], [], 0)[0]:
        sys.stdin.readline()
        print("state", passes, len(results), flush=True)
"""


def code_digest(pid: int) -> str:
    digest = hashlib.sha256()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if " r-xp " in line and "/" in line:
                start, end = (int(part, 16) for part in line.split()[0].split("-"))
                for at in range(start, end, 1 << 24):
                    digest.update(os.pread(memory.fileno(), min(1 << 24, end - at), at))
    return digest.hexdigest()


def cycle(pid: int, chance: random.Random, longest_s: float) -> bool:
    """Returns whether it had begun to record."""
    capture = Path("opscope.ops")
    capture.unlink(missing_ok=True)
    command = [OPSCOPE, "record", "-q", *chance.choice(MODES), "-p", str(pid)]
    recorder = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    end = time.monotonic() + chance.uniform(0, longest_s) if chance.random() < 0.5 else None
    while recorder.poll() is None and not capture.exists() and (not end or time.monotonic() < end):
        time.sleep(0.005)
    time.sleep(chance.uniform(0, 0.1))
    recorder.send_signal(signal.SIGKILL if end or chance.random() < 0.5 else signal.SIGTERM)
    recorder.wait()
    return capture.exists()


def run() -> None:
    """Attaching to PyTorch over and over, with three in four recorders killed at a random moment"""
    chance = random.Random(1)
    with Workload([TORCH_PYTHON, "-c", TARGET]) as target:
        target.proceed()
        target.wait_for("state")
        before = code_digest(target.process.pid)
        recorded = sum(cycle(target.process.pid, chance, 1.0) for _ in range(CYCLES))
        time.sleep(2)
        target.proceed()
        passes, results = target.wait_for("state").split()
        is_same = code_digest(target.process.pid) == before
    show("cycles, and those that got to recording", f"{CYCLES}, {recorded}")
    show("the target's passes, and their distinct results", f"{passes}, {results}")
    show("its code", "unchanged" if is_same else "CHANGED")
    if not is_same or results != "1":
        raise SystemExit("the target was harmed")
