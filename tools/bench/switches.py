"""What following the scheduler costs a program that does little but block."""

import subprocess
import time

from common import BUILT, Workload, show, spread, start_recording

TURNS = ["taskset", "-c", "0", "env", "PAUSE=1", f"{BUILT}/blocking"]
ROUNDS = 7
PEER_START_S = 2


def start_opscope(pid: str) -> "subprocess.Popen[bytes]":
    return start_recording(["-q", "--hooks", "exact", "-p", pid])


def start_scheduling(pid: str) -> "subprocess.Popen[bytes]":
    return start_recording(["-q", "--hooks", "exact", "--without", "io", "-p", pid])


def start_offcputime(pid: str) -> "subprocess.Popen[bytes]":
    peer = subprocess.Popen(["offcputime", "-p", pid], stdout=subprocess.DEVNULL)
    time.sleep(PEER_START_S)
    if peer.poll() is not None:
        raise SystemExit("offcputime did not start")
    return peer


STARTERS = {
    "nothing": None,
    "opscope --hooks exact": start_opscope,
    "the same, --without io": start_scheduling,
    "offcputime": start_offcputime,
}


def switch_ns(name: str) -> float:
    start = STARTERS[name]
    with Workload([*TURNS, "turns"]) as workload:
        workload.wait_for("ready")
        tool = start(str(workload.process.pid)) if start else None
        workload.proceed()
        figure = float(workload.wait_for("ns="))
    if tool:
        tool.terminate()
        tool.wait()
    return figure


def run() -> None:
    """Nanoseconds for each switch of a pipe ping-pong on one CPU: the median of 7, and the range"""
    rounds = [{name: switch_ns(name) for name in STARTERS} for _ in range(ROUNDS)]
    for name in STARTERS:
        show(name, spread([one[name] for one in rounds]))
