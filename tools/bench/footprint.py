"""The CPU time and memory of a profiler's processes."""

import re
from pathlib import Path


def field(text: str, label: str) -> int:
    found = re.search(rf"^{label}:\s*(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else 0


def read(path: Path) -> str:
    """Empty if the process or the descriptor has gone meanwhile, as a helper may."""
    try:
        return path.read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def family(pid: int) -> set[int]:
    lists = [read(path) for path in Path(f"/proc/{pid}/task").glob("*/children")]
    return {pid}.union(*(family(int(child)) for child in " ".join(lists).split()))


def cpu_seconds(pids: set[int]) -> float:
    threads = [path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int((read(path) or "0").split()[0]) for path in threads) / 1e9


def mapped_bytes(pid: int, label: str, of_maps: bool) -> int:
    mappings = re.split(r"\n(?=\w+-\w+ )", read(Path(f"/proc/{pid}/smaps")))
    return 1024 * sum(field(text, label) for text in mappings if ("bpf-map" in text) == of_maps)


def held_bytes(pids: set[int], label: str = "Pss") -> int:
    """With their BPF maps and programs. A ring is mapped twice over, and counts once."""
    infos = [read(path) for pid in pids for path in Path(f"/proc/{pid}/fdinfo").glob("*")]
    objects = {(field(i, "map_id"), field(i, "prog_id")): field(i, "memlock") for i in infos}
    return sum(mapped_bytes(pid, label, False) for pid in pids) + sum(objects.values())


def peak_bytes(pid: int) -> int:
    """What a recorder and its helpers hold, with the recorder at its resident peak."""
    peak = 1024 * field(Path(f"/proc/{pid}/status").read_text(), "VmHWM")
    counted = mapped_bytes(pid, "Pss", False) + mapped_bytes(pid, "Rss", True)
    return held_bytes(family(pid)) - counted + peak
