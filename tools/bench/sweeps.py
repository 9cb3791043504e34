"""What a sweep's harness adds to a command."""

import csv
import json
from pathlib import Path

from common import OPSCOPE, show, spread, timed

ROUNDS = 5
COMMAND = ["sleep", "0.1"]


def run() -> None:
    """Milliseconds for `sleep 0.1`: the median of 5 medians of 20 runs"""
    ours, theirs = [], []
    for turn in range(ROUNDS):
        timed([OPSCOPE, "sweep", "--no-profile", "--repeat", "20", "-o", str(turn), "--", *COMMAND])
        with open(f"{turn}/summary.csv") as summary:
            ours.append(float(next(csv.DictReader(summary))["latency_p50_ms"]))
        timed(["hyperfine", "-N", "-w1", "-r20", "--export-json", "h.json", " ".join(COMMAND)])
        theirs.append(json.loads(Path("h.json").read_text())["results"][0]["median"] * 1000)
    for name, times in (("opscope sweep", ours), ("hyperfine", theirs)):
        show(name, spread(times, 2))
