"""What the defaults cost programs of other kinds, beside what their reports claim.

Hooks on system calls and on the scheduler also slow a plain copy that runs meanwhile. So whole runs
take turns, plain and recorded, and the figure is the CPU time that the same work takes.
"""

import json
import os
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from common import BUILT, OPSCOPE, ROOT, TORCH_PYTHON, report, show, spread, start_recording

ROUNDS = int(os.environ.get("ROUNDS", "5"))
OPTIONS = os.environ.get("OPTIONS", "").split()
PINNED = ["taskset", "-c", "0"]
WORKLOADS = ROOT / "tests/workloads"
PORT = 18473
DISPATCHED_CALLS = 100000
SHORT_PYTHON = "/usr/bin/python3 -S -c 'import json, time; time.sleep(.3)'"
COMMANDS = {
    "a g++ build": f"for i in $(seq 24); do g++ -O2 -c {WORKLOADS}/calls.cc -o /dev/null; done",
    "200 short Pythons": f"seq 200 | xargs -P 20 -I N {SHORT_PYTHON}",
    "asyncio": f"/usr/bin/python3 -B {WORKLOADS}/echo.py 30000",
    "find": "for i in $(seq 10); do find /usr -size +1k; done",
    "system calls": f"{BUILT}/costly calls 30000000",
    "page faults": f"{BUILT}/costly faults 3000000",
    "a pipe ping-pong": f"{BUILT}/costly turns 1000000",
}
NGINX = f"""daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{ access_log off; server {{ listen 127.0.0.1:{PORT}; root {ROOT}/docs; }} }}"""


def claimed_percent() -> float:
    share: float = report()["quality"].get("slowdown_share") or 0
    return 100 * share


def command_seconds(script: str, is_recorded: bool) -> float:
    timed = [*PINNED, "bash", "-c", f"TIMEFORMAT='%3U %3S'; time {{ {script}; }} >/dev/null"]
    record = [OPSCOPE, "record", "-q", *OPTIONS, "--"] if is_recorded else []
    done = subprocess.run([*record, *timed], stderr=subprocess.PIPE, text=True, check=True)
    return sum(map(float, done.stderr.split()[-2:]))


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


@contextmanager
def serving(command: list[str], is_recorded: bool, start_s: float = 0.5) -> Iterator[int]:
    with subprocess.Popen([*PINNED, *command], stdout=subprocess.DEVNULL) as server:
        time.sleep(start_s)
        recorder = start_recording(["-q", *OPTIONS, "-p", str(server.pid)]) if is_recorded else None
        try:
            yield server.pid
        finally:
            if recorder:
                recorder.send_signal(signal.SIGINT)
                recorder.wait()
            server.terminate()


def seconds_a_request(pid: int, client: list[str], pattern: str) -> float:
    before = cpu_seconds(pid)
    output = subprocess.check_output([*PINNED, *client], text=True)
    match = re.search(pattern, output)
    assert match, output
    return (cpu_seconds(pid) - before) / int(match[1])


def nginx(is_recorded: bool) -> float:
    Path("nginx.conf").write_text("user root; " + NGINX)
    with serving(["nginx", "-p", os.getcwd(), "-c", "nginx.conf"], is_recorded) as pid:
        client = ["wrk", "-t1", "-c8", "-d5", f"http://127.0.0.1:{PORT}/glossary.md"]
        return seconds_a_request(pid, client, r"(\d+) requests in")


def redis(is_recorded: bool) -> float:
    server = ["redis-server", "--bind", "127.0.0.1", "--port", str(PORT), "--save", ""]
    with serving(server, is_recorded) as pid:
        client = ["redis-benchmark", "-p", str(PORT), "-t", "set", "-n", "700000"]
        return seconds_a_request(pid, client, r"(\d+) requests completed")


def leaking_server(is_recorded: bool) -> float:
    server = [TORCH_PYTHON, "-B", str(WORKLOADS / "ml/leaking_server.py"), str(PORT)]
    with serving(server, is_recorded, start_s=8) as pid:
        client = [
            "/usr/bin/python3",
            "-B",
            str(WORKLOADS / "ml/leaking_server.py"),
            str(PORT),
            "15",
        ]
        return seconds_a_request(pid, client, r"requests=(\d+)")


def compare(name: str, seconds: Callable[[bool], float]) -> None:
    if not re.search(os.environ.get("MATCH", ""), name):
        return
    slowdowns, claims = [], []
    for _ in range(ROUNDS):
        plain = seconds(False)
        slowdowns.append(100 * (seconds(True) / plain - 1))
        claims.append(claimed_percent())
    show(name, f"{spread(slowdowns, 1)} | {statistics.median(claims):.1f}")


def run() -> None:
    """The defaults: percent more CPU time for the same work | the percent that the report claims"""
    for name, script in COMMANDS.items():
        compare(name, partial(command_seconds, script))
    compare("nginx", nginx)
    compare("redis", redis)
    compare("15 s of a leaking server", leaking_server)


def dispatch(spinners: int, is_recorded: bool) -> tuple[float, float]:
    """The working thread's CPU seconds, and its calls as a share of the truth."""
    record = [OPSCOPE, "record", "-q", "--probe", "operate", "--"] if is_recorded else []
    command = [*record, f"{BUILT}/costly", "dispatch", str(DISPATCHED_CALLS), str(spinners)]
    seconds = float(subprocess.check_output(command, text=True).split("thread_ns=")[1]) / 1e9
    return seconds, report()["ops"][0]["calls"] / DISPATCHED_CALLS if is_recorded else 1


def spinners() -> None:
    """One thread's probed calls, beside spinning ones: its slowdown | that claimed | calls found"""
    for count in sorted({0, 1, len(os.sched_getaffinity(0)) - 1}):
        slowdowns, claims, calls = [], [], []
        for _ in range(ROUNDS):
            plain, _ = dispatch(count, False)
            seconds, share = dispatch(count, True)
            slowdowns.append(100 * (seconds / plain - 1))
            claims.append(claimed_percent())
            calls.append(share)
        figures = [spread(slowdowns, 1), f"{statistics.median(claims):.1f}", spread(calls, 2)]
        show(f"{count} spinning", " | ".join(figures))


def spinners_in_guest() -> None:
    """The same on 8 emulated CPUs: percent of the working thread's time that is in probes"""
    for count in (0, 8):
        record = f"{OPSCOPE} record -q --report r.json --without pages,io --probe operate --"
        script = f"cd /tmp && {record} {BUILT}/costly dispatch 20000 {count} && cat r.json"
        guest = [str(ROOT / "tools/guest-run"), "6.12", "sh", "-c", script]
        output = subprocess.check_output(guest, text=True, env=os.environ | {"GUEST_CPUS": "8"})
        thread_ns, text = output.split("thread_ns=")[1].split(maxsplit=1)
        sources = {source["name"]: source for source in json.loads(text)["quality"]["sources"]}
        show(f"{count} spinning", f"{100 * sources['ops']['overhead_ns'] / float(thread_ns):.1f}")
