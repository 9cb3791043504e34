"""Runs every benchmark, or those named: `sudo make bench ONLY="attach size"`. Run nothing else."""

import os
import sys
import tempfile

import agent
import attach
import cycles
import heap
import objects
import peers
import programs
import reports
import scaling
import stacks
import sweeps
import switches

BENCHMARKS = {
    "attach": attach.start_and_stop,
    "dump": attach.dump,
    "size": attach.capture_size,
    "stacks": stacks.run,
    "pairs": heap.pairs,
    "heap": heap.run,
    "objects": objects.run,
    "switches": switches.run,
    "reports": reports.speed,
    "path": reports.path,
    "page": reports.page,
    "sweep": sweeps.run,
    "agent": agent.cost,
    "scaling": scaling.tenfold,
    "bystanders": scaling.bystanders,
    "peers": peers.run,
    "workloads": peers.others,
    "programs": programs.run,
    "spinners": programs.spinners,
    "guest": programs.spinners_in_guest,
}
# These take up to half an hour each, and run only when named.
TRIALS = {"soak": agent.soak, "cycles": cycles.run}


def main() -> None:
    names = sys.argv[1:] or list(BENCHMARKS)
    known = BENCHMARKS | TRIALS
    if not set(names) <= set(known):
        raise SystemExit(f"the benchmarks are: {' '.join(known)}")
    os.environ.pop("SUDO_UID", None)
    for name in names:
        with tempfile.TemporaryDirectory() as directory:
            os.chdir(directory)
            print(f"{known[name].__doc__}", flush=True)
            known[name]()


if __name__ == "__main__":
    main()
