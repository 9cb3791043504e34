"""Whether ten times the work costs at most twelve times as much, and what bystanders pay."""

import os
import subprocess
import time

from common import BUILT, OPSCOPE, report, show, spread, start_recording

PAIRS = 5
CASES = {
    "duration": (["-F", "1000", "--", f"{BUILT}/spin"], 2000),
    "threads": (["--", f"{BUILT}/crowd", "threads"], 400),
    "events": (["--heap", "exact", "--", f"{BUILT}/allocate", "paced"], 100000),
}
BYSTANDERS = {
    "computing": ["awk", "BEGIN { for (i = 0; i < 5000000; i++) n += i }"],
    "allocating": [f"{BUILT}/allocate", "pairs", "20000000"],
    "nothing but system calls": ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=8000000"],
}


def costs(arguments: list[str]) -> list[float]:
    subprocess.run([OPSCOPE, "record", "-q", *arguments], stdout=subprocess.DEVNULL, check=True)
    quality = report()["quality"]
    reader = subprocess.Popen([OPSCOPE, "report"], stdout=subprocess.DEVNULL)
    usage = os.wait4(reader.pid, 0)[2]
    return [
        quality["recorder_cpu_ns"],
        quality["recorder_peak_rss_bytes"],
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss,
    ]


def tenfold() -> None:
    """At ten times the size, the ratio of: record's CPU | its memory | report's CPU | its memory"""
    for name, (arguments, size) in CASES.items():
        small, large = costs([*arguments, str(size)]), costs([*arguments, str(10 * size)])
        show(name, " | ".join(f"{b / a:.1f}" for a, b in zip(small, large, strict=True)))


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(["taskset", "-c", "0", *command], capture_output=True, check=True)
    return time.perf_counter() - start


def compare_bystanders(options: list[str], pairs: int = PAIRS) -> None:
    slowdowns: dict[str, list[float]] = {name: [] for name in BYSTANDERS}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as target:
        for _ in range(pairs):
            alone = {name: seconds(command) for name, command in BYSTANDERS.items()}
            recorder = start_recording(["-q", "-F", "99", *options, "-p", str(target.pid)])
            # Its allowance is spent once, however long the recording.
            seconds(BYSTANDERS["nothing but system calls"])
            for name, command in reversed(BYSTANDERS.items()):
                slowdowns[name].append(100 * (seconds(command) / alone[name] - 1))
            recorder.terminate()
            recorder.wait()
    for name, values in slowdowns.items():
        show(f"{name}, {' '.join(options) or 'defaults'}", spread(values, 1))


def bystanders() -> None:
    """Slowdown in percent of programs that are no target: the median of 5, and the range"""
    compare_bystanders([])
    compare_bystanders(["--hooks", "exact"], pairs=1)
