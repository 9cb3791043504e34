"""What the benchmarks share: where things are, and a workload that is stepped from outside."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ["OPSCOPE_CACHE"])
OPSCOPE = str(ROOT / "build/opscope")
BUILT = ROOT / "build/tests/workloads"
TORCH_PYTHON = str(CACHE / "torch/bin/python")
PY_SPY = str(CACHE / "peers/bin/py-spy")
WORKLOADS = ROOT / "tests/workloads/ml"
GPT2 = [TORCH_PYTHON, "-B", str(WORKLOADS / "gpt2_generate.py")]
SAMPLING_ONLY = ["-F", "1000", "--heap", "off", "--ops", "off"]
PERF = ["perf", "record", "-q", "-e", "cpu-clock", "-F", "1000"]
PERF_DWARF = [*PERF, "--call-graph", "dwarf,65528"]
START_TIMEOUT_S = 30


class Workload:
    """A workload under tests/workloads/ml, which takes a step for each line on its input."""

    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )

    def proceed(self) -> None:
        assert self.process.stdin
        print(file=self.process.stdin, flush=True)

    def wait_for(self, word: str) -> str:
        """Returns the rest of the next line that begins with the word."""
        assert self.process.stdout
        for line in self.process.stdout:
            if line.startswith(word):
                return str(line.removeprefix(word))
        raise SystemExit(f"{self.process.args!r} ended before it printed {word!r}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.terminate()
        self.process.communicate()


def running(command: list[str]) -> Workload:
    """Returns the workload once it is past its start, and in a loop that does not end."""
    workload = Workload([*command, "100000000", "--pause"])
    workload.wait_for("ready")
    workload.proceed()
    return workload


def timed(command: list[str]) -> float:
    """Runs a command with its output discarded, and returns the seconds that it took."""
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def start_recording(arguments: list[str]) -> "subprocess.Popen[bytes]":
    """Returns once it is recording, which is when opscope.ops appears."""
    capture = Path("opscope.ops")
    capture.unlink(missing_ok=True)
    recorder = subprocess.Popen([OPSCOPE, "record", *arguments], stderr=subprocess.DEVNULL)
    deadline = time.monotonic() + START_TIMEOUT_S
    while not capture.exists():
        if recorder.poll() is not None or time.monotonic() > deadline:
            raise SystemExit(f"opscope record {' '.join(arguments)} did not start")
        time.sleep(0.005)
    return recorder


def report() -> dict[str, Any]:
    parsed: dict[str, Any] = json.loads(subprocess.check_output([OPSCOPE, "report", "-f", "json"]))
    return parsed


def spread(values: Sequence[float], digits: int = 0) -> str:
    middle, low, high = (f"{pick(values):.{digits}f}" for pick in (statistics.median, min, max))
    return f"{middle} ({low} to {high})"


def show(name: str, figure: str) -> None:
    print(f"  {name:52} {figure}", flush=True)
