"""How fast captures are read, and how large their pages are."""

import signal
import statistics
import subprocess
import time
from pathlib import Path

from common import BUILT, GPT2, OPSCOPE, ROOT, report, running, show, timed

ROUNDS = 5
BROWSE = ["node", str(ROOT / "tests/support/browse.js")]


def read_seconds(form: str) -> float:
    return statistics.median(timed([OPSCOPE, "report", "-f", form]) for _ in range(ROUNDS))


def speed() -> None:
    """Reading GPT-2 under --ops all --tensors exact: the median of 5"""
    with running(GPT2) as workload:
        for duration in ("6s", "60s"):
            options = ["-q", "--ops", "all", "--tensors", "exact", "-d", duration]
            timed([OPSCOPE, "record", *options, "-p", str(workload.process.pid)])
            workload.process.send_signal(signal.SIGSTOP)
            events = report()["quality"]["events"]
            for form in ("text", "json", "html"):
                seconds = read_seconds(form)
                figure = f"{seconds:.2f} s, {events / seconds / 1e6:.1f} million a second"
                show(f"{duration}, {events:,} events, as {form}", figure)
            workload.process.send_signal(signal.SIGCONT)


def seconds_for_stacks(options: tuple[str, ...]) -> float:
    start = time.perf_counter()
    command = [OPSCOPE, "report", "-f", "pprof", "-o", "/dev/null", *options]
    if subprocess.run(command, check=False, stderr=subprocess.DEVNULL).returncode not in (0, 3):
        raise SystemExit(f"{' '.join(command)} failed")
    return time.perf_counter() - start


def least_seconds(*options: str) -> float:
    return min(seconds_for_stacks(options) for _ in range(2 * ROUNDS))


def show_path(name: str) -> None:
    """A report of stacks finds the path, and the findings, only if a gate needs them."""
    switches = report()["waits"]["totals"]["switches"]
    plain, gated = least_seconds(), least_seconds("--fail-on", "critical")
    figure = f"{plain * 1e3:.0f} and {gated * 1e3:.0f} ms, {gated / plain - 1:+.0%}"
    show(f"{name}, {switches:,} switches", figure)


def path() -> None:
    """Reading a capture without the critical path, and with it: the least of 10"""
    for turns in (40_000, 400_000):
        timed([OPSCOPE, "record", "-q", "--", str(BUILT / "relay"), str(turns)])
        show_path("processes that wake each other")
    timed([OPSCOPE, "record", "-q", "--", *GPT2, "2000"])
    show_path("GPT-2, with its imports")


def page() -> None:
    """The HTML report of ten minutes of GPT-2, with the defaults"""
    with running(GPT2) as workload:
        options = ["-q", "-d", "10m", "--report", "page.html"]
        timed([OPSCOPE, "record", *options, "-p", str(workload.process.pid)])
    path = Path("page.html").resolve()
    show("MB", f"{path.stat().st_size / 1e6:.2f}")
    drawn = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
    steps = [path.as_uri(), drawn, "(performance.now() / 1000).toFixed(2)"]
    show("seconds to open", subprocess.check_output([*BROWSE, *steps], text=True).strip())
