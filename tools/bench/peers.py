"""opscope beside its peers, each in turn against a plain copy of the same workload."""

import os
import re
import shlex
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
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
    show,
    spread,
    timed,
)
from footprint import cpu_seconds, family, held_bytes
from lockstep import ROUNDS, Copy

WARM_UP_S = 1.0
STEADY_S = 5.0  # with the imports, by when the sampler has slowed and the allowance is long spent
MEMRAY = [
    "env",
    f"PYTHONPATH={next(CACHE.glob('memray/lib/*/site-packages'), '')}",
    GPT2[0],
    "-m",
    "memray",
]
SPY = [PY_SPY, "record", "-f", "raw", "-o", "out"]
USER_STACKS = "profile:hz:1000 /pid == cpid/ { @[ustack] = count(); }"


@dataclass
class Profiler:
    before: list[str]
    report: list[str] = field(default_factory=list)  # unless it has made one as it ends
    after: list[str] = field(default_factory=list)
    warm_up_s: float = WARM_UP_S

    def start(self, workload: list[str]) -> Copy:
        if "bpftrace" in self.before:  # It takes its command as one word.
            return Copy(["sh", "-c", f'exec {shlex.join(self.before)} "$*"', "sh", *workload], True)
        if "memray" in self.before:
            workload = workload[2:]
        return Copy([*self.before, *workload, *self.after], OPSCOPE in self.before)


def opscope(*options: str, warm_up_s: float = WARM_UP_S) -> Profiler:
    record = [OPSCOPE, "record", "-q", "-o", "out", *options, "--"]
    return Profiler(record, [OPSCOPE, "report", "out"], warm_up_s=warm_up_s)


PERF_REPORT = ["perf", "report", "--stdio", "--no-inline", "-i", "out"]
PROFILERS = {
    "nothing": Profiler([]),
    "opscope": opscope(warm_up_s=STEADY_S),
    "opscope --budget 1": opscope("--budget", "1", warm_up_s=STEADY_S),
    "py-spy, 100 Hz": Profiler([*SPY, "--"]),
    "opscope, 1 kHz": opscope(*SAMPLING_ONLY),
    "perf, 1 kHz, no stacks": Profiler([*PERF, "-o", "out", "--"], PERF_REPORT),
    "perf, 1 kHz, DWARF": Profiler([*PERF_DWARF, "-o", "out", "--"], PERF_REPORT),
    "samply, 1 kHz": Profiler(
        [str(CACHE / "samply/bin/samply"), "record", "-s", "-o", "out.json.gz", "--"]
    ),
    "bpftrace, 1 kHz": Profiler(["bpftrace", "-o", "out", "-e", USER_STACKS, "-c"]),
    "py-spy --native, 1 kHz": Profiler([*SPY, "--native", "-r", "1000", "--"]),
    "opscope --ops exact": opscope("--ops", "exact"),
    "torch.profiler": Profiler([], after=["--torch-profiler", "out"]),
    "opscope --heap sampled": opscope("--heap", "sampled", warm_up_s=STEADY_S),
    "heaptrack": Profiler(["heaptrack", "-o", "out"], ["sh", "-c", "heaptrack_print out.*"]),
    "memray": Profiler([*MEMRAY, "run", "-q", "-o", "out"], [*MEMRAY, "summary", "out"]),
}


def measure(profiler: Profiler, workload: list[str], plain: Copy) -> list[float]:
    """Its slowdown in percent, CPU seconds, MB of memory, MB of output, and seconds to a report."""
    with profiler.start(workload) as copy:
        copy.run_for(profiler.warm_up_s)
        slowdown = 100 * (copy.ratio_to(plain) - 1)
        own = family(copy.process.pid) - family(copy.pid)
        cpu_s = cpu_seconds(own)
        memory = (
            held_bytes(own)
            + held_bytes({copy.pid}, "Anonymous")
            - held_bytes({plain.pid}, "Anonymous")
        )
        ended = time.perf_counter()
    report_s = time.perf_counter() - ended + (timed(profiler.report) if profiler.report else 0)
    outputs = list(Path().glob("out*"))
    size = sum(path.stat().st_size for path in outputs)
    for path in outputs:
        path.unlink()
    return [slowdown, cpu_s, memory / 1e6, size / 1e6, report_s]


def compare(label: str, workload: list[str], names: list[str]) -> None:
    results: dict[str, list[list[float]]] = {
        name: [] for name in names if re.search(os.environ.get("MATCH", ""), label + name)
    }
    # Without a PMU it refuses even root, and a benchmark must not change the kernel's settings.
    is_paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 1
    can_run = (CACHE / "samply").exists() and not is_paranoid
    if not can_run and results.pop("samply, 1 kHz", None) is not None:
        show("samply, 1 kHz", "not run: it needs micromamba, and perf_event_paranoid at 1 or less")
    for turn in range(ROUNDS):
        for name, rounds in results.items():
            with Copy(workload) as plain:  # A new one each time, lest its luck bias every row.
                plain.run_for(WARM_UP_S)
                rounds.append(measure(PROFILERS[name], workload, plain))
            figures = " | ".join(f"{value:.2f}" for value in rounds[-1])
            print(f"round {turn + 1} of {ROUNDS}: {label}{name}: {figures}", file=sys.stderr)
    for name, rounds in results.items():
        slowdowns, *others = zip(*rounds, strict=True)
        show(
            label + name,
            " | ".join(
                [spread(slowdowns, 1), *(f"{statistics.median(values):.2f}" for values in others)]
            ),
        )


def run() -> None:
    """GPT-2: slowdown in percent | CPU seconds | MB of memory | MB written | seconds to a report"""
    compare("", [*GPT2, "8"], list(PROFILERS))


def others() -> None:
    """The same for other workloads, with the defaults"""
    python = [str(CACHE / "peers/bin/python"), "-B"]
    native = [*python, str(WORKLOADS / "native_steps.py")]
    workloads = {
        "training": [*GPT2[:-1], str(WORKLOADS / "train_leak.py"), "2"],
        "ONNX Runtime": [*python, str(WORKLOADS / "onnx_infer.py"), "6"],
        "malloc": [*native, "16"],
        "llama.cpp": [*native, "8", "--llama", str(CACHE / "llama"), "model.gguf"],
        "Keras": [
            str(CACHE / "tensorflow/bin/python"),
            "-B",
            str(WORKLOADS / "keras_train.py"),
            "2",
        ],
    }
    for way in ("eager", "script", "compile"):
        script = [str(WORKLOADS / "distilgpt2.py"), "1", "--by", way]
        workloads[f"distilgpt2 {way}"] = [*GPT2[:-1], *script]
    if (CACHE / "jax").exists():
        workloads["JAX"] = [
            str(CACHE / "jax/bin/python"),
            "-B",
            str(WORKLOADS / "jax_train.py"),
            "1",
        ]
    subprocess.run([*python, str(WORKLOADS / "make_gguf.py"), "model.gguf"], check=True)
    for label, workload in workloads.items():
        compare(f"{label}, ", workload, ["opscope", "py-spy, 100 Hz"])
