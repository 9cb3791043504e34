"""Runs every benchmark, or those named: `sudo make bench ONLY="attach size"`. Run nothing else."""

import os
import sys
import tempfile

import attach
import heap
import reports
import slowdown
import stacks
import sweeps
import switches

BENCHMARKS = {
    "attach": attach.start_and_stop,
    "size": attach.capture_size,
    "stacks": stacks.run,
    "pairs": heap.pairs,
    "heap": heap.run,
    "switches": switches.run,
    "reports": reports.speed,
    "page": reports.page,
    "sweep": sweeps.run,
    "slowdown": slowdown.run,
    "budget": slowdown.others,
}


def main() -> None:
    names = sys.argv[1:] or list(BENCHMARKS)
    if not set(names) <= set(BENCHMARKS):
        raise SystemExit(f"the benchmarks are: {' '.join(BENCHMARKS)}")
    os.environ.pop("SUDO_UID", None)
    for name in names:
        with tempfile.TemporaryDirectory() as directory:
            os.chdir(directory)
            print(f"{BENCHMARKS[name].__doc__}", flush=True)
            BENCHMARKS[name]()


if __name__ == "__main__":
    main()
