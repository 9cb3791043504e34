"""Scores opscope's defaults on programs that others wrote: `sudo make field ONLY="jax redis"`.

Each program runs alone, recorded, and recorded with a fault. Run nothing else meanwhile. The
captures and the programs' messages stay in build/field.
"""

import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import CACHE, OPSCOPE, ROOT
from field_programs import ROUNDS, Program

RESULTS = ROOT / "build/field"
TIMEOUT_S = 300
MIN_TIMED_S = 3
PAIRS = int(os.environ.get("PAIRS", "1"))  # of runs, alone and recorded, for the slowdown

Json = dict[str, Any]


@dataclass
class Run:
    outcome: tuple[int, list[str]]
    seconds: float
    report: Json


@dataclass
class Score:
    is_unchanged: bool
    false_findings: list[Json]
    is_fault_first: bool
    whole_share: float
    slowdown: float | None  # of a run that is long enough


def run(command: list[str], label: str, is_recorded: bool, fault: str = "") -> Run:
    """The shell times the program, so that opscope's own start and report are left out."""
    timed = ["bash", "-c", 'TIMEFORMAT=%R; { time "$@" 2>&3; } 3>&2 2>seconds', "bash", *command]
    record = [OPSCOPE, "record", "-q", "-o", f"{label}.ops", "--report", f"{label}.json", "--"]
    with open(f"{label}.log", "w") as log:
        done = subprocess.run(
            record + timed if is_recorded else timed,
            env=os.environ | {"FAULT": fault},
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            timeout=TIMEOUT_S,
            check=False,
        )
    results = [line for line in done.stdout.splitlines() if line.startswith("result")]
    if not is_recorded and (done.returncode or not results):
        raise SystemExit(f"{label} fails without opscope: see {RESULTS}/{label}.log")
    report = json.loads(Path(f"{label}.json").read_text()) if is_recorded else {}
    return Run((done.returncode, results), float(Path("seconds").read_text()), report)


def places_of(finding: Json) -> set[str]:
    places = finding["holder"], (finding["frame"] or {}).get("function")
    return {place for place in places if place}


def describe(finding: Json) -> str:
    return f"{finding['severity']} {finding['type']} at {', '.join(sorted(places_of(finding)))}"


def run_pair(program: Program) -> tuple[Run, Run]:
    alone = run(program.command, f"{program.name}-alone", False)
    return alone, run(program.command, program.name, True)


def score(program: Program) -> Score:
    """The findings and stacks are those of the last pair, whose capture is kept."""
    pairs = [run_pair(program) for _ in range(PAIRS)]
    alone, recorded = pairs[-1]
    ratio = statistics.median(later.seconds / plain.seconds for plain, later in pairs)
    planted = run(program.with_fault, f"{program.name}-fault", True, program.fault.name)
    first = next(iter(planted.report["findings"]), None)
    result = Score(
        all(plain.outcome == later.outcome for plain, later in pairs) and planted.outcome[0] == 0,
        [
            finding
            for finding in recorded.report["findings"]
            if finding["severity"] != "low" and finding["type"] not in program.is_true
        ],
        first is not None
        and first["type"] in program.fault.types
        and (not program.fault.places or bool(places_of(first) & program.fault.places)),
        recorded.report["cpu"]["complete_stack_share"],
        ratio - 1 if alone.seconds >= MIN_TIMED_S else None,
    )
    slowdown = "too short" if result.slowdown is None else f"{result.slowdown:.1%} slower"
    print(f"{program.name:12} {alone.seconds:5.1f} s, {slowdown}, {result.whole_share:.1%} whole")
    if not result.is_unchanged:
        print("  CHANGED: its output or its exit status")
    for finding in result.false_findings:
        print(f"  FALSE: {describe(finding)}")
    if not result.is_fault_first:
        print(f"  MISSED {program.fault.name}: first is {describe(first) if first else 'nothing'}")
    return result


def summarise(scores: list[Score]) -> None:
    slowdowns = [each.slowdown for each in scores if each.slowdown is not None]
    print(f"Of {len(scores)} programs:")
    print(f"  changed: {sum(not each.is_unchanged for each in scores)}")
    print(f"  with a false finding: {sum(bool(each.false_findings) for each in scores)}")
    print(f"  with the fault first: {sum(each.is_fault_first for each in scores)}")
    print(f"  with 99% whole stacks: {sum(each.whole_share >= 0.99 for each in scores)}")
    if slowdowns:
        print(f"  slowdown: median {statistics.median(slowdowns):.1%}, most {max(slowdowns):.1%}")


def main() -> None:
    programs = {program.name: program for each in ROUNDS for program in each}
    names = sys.argv[1:] or list(programs)
    if not set(names) <= set(programs):
        raise SystemExit(f"the programs are: {' '.join(programs)}")
    os.environ.pop("SUDO_UID", None)
    os.environ["PATH"] += f":{CACHE}/llama/bin"
    os.environ |= {"PYTHONDONTWRITEBYTECODE": "1", "GLOO_SOCKET_IFNAME": "lo"}
    RESULTS.mkdir(exist_ok=True)
    os.chdir(RESULTS)
    summarise([score(programs[name]) for name in names])


if __name__ == "__main__":
    main()
