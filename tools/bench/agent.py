"""What the agent costs, and whether it grows."""

import contextlib
import os
import subprocess
import time
import urllib.request
from collections.abc import Iterator

from common import BUILT, OPSCOPE, ROOT, show
from footprint import cpu_seconds, family, held_bytes

PROCESSES = 100
COST_S = 60
SOAK_MINUTES = int(os.environ.get("MINUTES", "30"))
# Each has a command line, a pipe and a file that none before it had.
CHURN = f"""while :; do
    n=$((n + 1)); {BUILT}/spin 3 $n | cat >out.$n; rm out.$n; sleep 0.1
    [ $((n % 20)) != 0 ] || /usr/bin/python3 -c "import json; print(json.dumps($n))" >/dev/null
done"""
WORKER = "import time\nwhile True:\n    sum(i * i for i in range(100000))\n    time.sleep(0.5)"


class Agent:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stderr
        self.pid = process.pid
        self.address = process.stderr.readline().split()[-1]

    def metric(self, name: str) -> float:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        lines = opener.open(self.address).read().decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"opscope_{name}"))

    def megabytes(self) -> float:
        return held_bytes(family(self.pid)) / 1e6


@contextlib.contextmanager
def agent_on(commands: list[list[str]]) -> Iterator[Agent]:
    """It pushes to the tests' stand-in for Pyroscope."""
    double = ["/usr/bin/python3", str(ROOT / "tests/doubles/pyroscope.py")]
    server = subprocess.Popen(double, stdout=subprocess.PIPE, text=True)
    assert server.stdout
    url = f"http://127.0.0.1:{server.stdout.readline().split()[1]}"
    targets = [subprocess.Popen(command, text=True) for command in commands]
    time.sleep(3)
    pids = ",".join(str(target.pid) for target in targets)
    command = [OPSCOPE, "agent", "--listen", "0", "--push", url, "-p", pids]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        yield Agent(process)
    finally:
        for each in [process, *targets, server]:
            each.terminate()
            each.wait()


def cost() -> None:
    """The agent's defaults over 100 Python processes that work twice a second, for a minute"""
    with agent_on([["/usr/bin/python3", "-c", WORKER]] * PROCESSES) as agent:

        def totals() -> tuple[float, ...]:
            names = ("recorded_seconds", "cpu_seconds", "overhead_seconds")
            return (*map(agent.metric, names), cpu_seconds(family(agent.pid)))

        time.sleep(17)
        before = totals()
        time.sleep(COST_S)
        seconds, work, probes, own = (b - a for a, b in zip(before, totals(), strict=True))
        machine_s = seconds * len(os.sched_getaffinity(0))
        show("the targets, as a share of the machine", f"{work / machine_s:.0%}")
        show("the agent, its recorder and helpers", f"{own / machine_s:.2%}")
        show("probes and samples, by its own estimate", f"{probes / machine_s:.2%}")
        show("MB of memory, maps included", f"{agent.megabytes():.0f}")


def soak() -> None:
    """The agent's MB of memory and of disk, under about 35 new processes a second"""
    with agent_on([["sh", "-c", CHURN]]) as agent:
        for minute in range(1, SOAK_MINUTES + 1):
            time.sleep(60)
            if minute == 1 or minute % 5 == 0:
                disk_mb = agent.metric("disk_bytes") / 1e6
                show(f"after {minute} min", f"{agent.megabytes():.1f} and {disk_mb:.1f}")
        show("recorders replaced", f"{agent.metric('recorder_restarts'):.0f}")
