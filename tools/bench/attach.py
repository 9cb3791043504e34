"""What it takes to attach to a busy PyTorch process, and what comes of it."""

import os
import re
import statistics
import time
from pathlib import Path

from common import (
    GPT2,
    OPSCOPE,
    PERF_DWARF,
    SAMPLING_ONLY,
    report,
    running,
    show,
    start_recording,
    timed,
)

SIZE_SECONDS = "10"


def field(text: str, label: str) -> int:
    found = re.search(rf"^{label}:\s*(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else 0


def resident_kib(pid: int | str) -> tuple[int, int]:
    """Its share of what it maps, and the size of the BPF maps among that, which count elsewhere."""
    mappings = re.split(r"\n(?=\w+-\w+ )", Path(f"/proc/{pid}/smaps").read_text())
    maps = [text for text in mappings if "bpf-map" in text]
    others = [text for text in mappings if "bpf-map" not in text]
    return sum(field(text, "Pss") for text in others), sum(field(text, "Rss") for text in maps)


def memory_bytes(pid: int, at_peak: bool = True) -> int:
    """A recorder, with its BPF maps and programs, and what its helpers hold."""
    process = Path(f"/proc/{pid}")
    helpers = (process / f"task/{pid}/children").read_text().split()
    infos = [info.read_text() for info in (process / "fdinfo").iterdir()]
    objects = {(field(i, "map_id"), field(i, "prog_id")): field(i, "memlock") for i in infos}
    own_kib, maps_kib = resident_kib(pid)
    if at_peak:
        own_kib = field((process / "status").read_text(), "VmHWM") - maps_kib
    return 1024 * (own_kib + sum(resident_kib(each)[0] for each in helpers)) + sum(objects.values())


def start_and_stop() -> None:
    """Attaching with the defaults, for 3 s: the median of 5, and the worst"""
    runs = []
    with running(GPT2) as target:
        for _ in range(5):
            asked = time.perf_counter()
            recorder = start_recording(["-p", str(target.process.pid)])
            start_s = time.perf_counter() - asked
            time.sleep(3)
            megabytes = memory_bytes(recorder.pid) / 1e6
            asked = time.perf_counter()
            recorder.terminate()
            recorder.wait()
            runs.append((start_s, time.perf_counter() - asked, megabytes))
    names = ["seconds to start", "seconds to stop and summarise", "MB of memory, maps included"]
    for name, values in zip(names, zip(*runs, strict=True), strict=True):
        show(name, f"{statistics.median(values):.2f} ({max(values):.2f})")


def capture_size() -> None:
    """10 s of GPT-2 at 1 kHz, against perf record --call-graph dwarf,65528"""
    with running(GPT2) as target:
        pid = str(target.process.pid)
        timed([OPSCOPE, "record", "-q", *SAMPLING_ONLY, "-d", SIZE_SECONDS, "-p", pid])
        timed([*PERF_DWARF, "-m", "32M", "-p", pid, "--", "sleep", SIZE_SECONDS])
    ours, theirs = os.path.getsize("opscope.ops"), os.path.getsize("perf.data")
    show("samples", f"{report()['cpu']['samples']}")
    show(
        "capture",
        f"{ours / 1e6:.2f} MB against {theirs / 1e6:.0f} MB: {theirs / ours:.0f} times smaller",
    )
    ours_s = timed([OPSCOPE, "report", "-f", "folded"])
    theirs_s = timed(["perf", "script", "--no-inline"])
    show(
        "folded stacks, against perf script --no-inline", f"{ours_s:.2f} s against {theirs_s:.1f} s"
    )
