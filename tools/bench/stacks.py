"""Whether stacks are whole, and whether Python's agree with py-spy's."""

import os
import re
import subprocess
from collections import Counter
from pathlib import Path

from common import (
    CACHE,
    GPT2,
    OPSCOPE,
    PY_SPY,
    SAMPLING_ONLY,
    TORCH_PYTHON,
    WORKLOADS,
    report,
    running,
    show,
    start_recording,
    timed,
)

PEERS_PYTHON = str(CACHE / "peers/bin/python")
LLAMA_BENCH = CACHE / "llama/bin/llama-bench"
SECONDS = "15"
TOP_FUNCTIONS = 10

Shares = dict[tuple[str, str], float]


def as_shares(weights: Counter[tuple[str, str]]) -> Shares:
    return {key: 100 * weight / weights.total() for key, weight in weights.items()}


def our_shares() -> Shares:
    weights: Counter[tuple[str, str]] = Counter()
    for line in report()["cpu"]["python_lines"]:
        weights[line["function"], os.path.basename(line["file"])] += line["self_ns"]
    return as_shares(weights)


def their_shares() -> Shares:
    weights: Counter[tuple[str, str]] = Counter()
    text = Path("spy.txt").read_text()
    for name, file, count in re.findall(r"([^;\n]+) \(([^;\n]*?)(?::\d+)?\) (\d+)$", text, re.M):
        weights[name, os.path.basename(file)] += int(count)
    return as_shares(weights)


def whole_share() -> str:
    cpu = report()["cpu"]
    return f"{100 * cpu['complete_stack_samples'] / cpu['samples']:.2f}% of {cpu['samples']} whole"


def compare(name: str, command: list[str]) -> None:
    with running(command) as target:
        pid = str(target.process.pid)
        recorder = start_recording(["-q", *SAMPLING_ONLY, "-p", pid])
        timed(
            [PY_SPY, "record", "-f", "raw", "-o", "spy.txt", "-r", "200", "-d", SECONDS, "-p", pid]
        )
        recorder.terminate()
        recorder.wait()
    ours, theirs = our_shares(), their_shares()
    top = sorted(ours | theirs, key=lambda key: -max(ours.get(key, 0), theirs.get(key, 0)))
    gap = max(abs(ours.get(key, 0) - theirs.get(key, 0)) for key in top[:TOP_FUNCTIONS])
    show(name, f"{whole_share()}; {gap:.1f} points")


def run() -> None:
    """Whole stacks, and the widest gap from py-spy in the shares of the top 10 Python functions"""
    compare("PyTorch, GPT-2", GPT2)
    compare("PyTorch, ResNet-18", [TORCH_PYTHON, "-B", str(WORKLOADS / "resnet_infer.py")])
    compare("PyTorch, training", [TORCH_PYTHON, "-B", str(WORKLOADS / "train_leak.py")])
    compare("ONNX Runtime", [PEERS_PYTHON, "-B", str(WORKLOADS / "onnx_infer.py")])
    subprocess.run([PEERS_PYTHON, "-B", str(WORKLOADS / "make_gguf.py"), "tiny.gguf"], check=True)
    llama = [str(LLAMA_BENCH), "-m", "tiny.gguf", "-t", "2", "-p", "64", "-n", "128", "-r", "20"]
    timed([OPSCOPE, "record", "-q", *SAMPLING_ONLY, "--", *llama])
    show("llama.cpp", whole_share())
