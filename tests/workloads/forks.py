"""Memory across processes. Usage: forks.py reads|reads_bytes|allocates|keeps_shared|arrow"""

import mmap
import os
import sys
import time

MIB = 1 << 20


def pss_bytes(pid):
    with open(f"/proc/{pid}/smaps_rollup") as file:
        return next(int(line.split()[1]) for line in file if line.startswith("Pss:")) * 1024


def in_two_workers(work):
    """Prints how much the three processes' real use has grown by."""
    done, tell = os.pipe()
    before = pss_bytes(os.getpid())
    workers = []
    for _ in range(2):
        workers.append(os.fork())
        if not workers[-1]:
            kept = work()
            os.write(tell, b"x" if kept else b"y")
            time.sleep(60)
    for _ in workers:
        os.read(done, 1)
    time.sleep(0.3)
    print(f"growth={sum(map(pss_bytes, [os.getpid(), *workers])) - before}", flush=True)
    for worker in workers:
        os.kill(worker, 9)
        os.wait()


def reads():
    records = [str(i).rjust(440) for i in range(150_000)]

    def read_records():
        for index, _ in enumerate(records):  # a reference is a write to the record's page
            if index % 5000 == 0:
                time.sleep(0.01)

    in_two_workers(read_records)


def reads_bytes():
    data = b"x" * (70 * MIB)
    in_two_workers(lambda: data.count(b"y"))


def allocates():
    in_two_workers(lambda: [str(i).rjust(440) for i in range(150_000)])


def keeps_shared():
    """Each segment is filled through its file, so none of it is resident here."""
    kept = []
    for _ in range(60):
        segment = os.memfd_create("batch")
        os.write(segment, bytes(2 * MIB))
        kept.append(mmap.mmap(segment, 0))
        os.close(segment)
        time.sleep(0.04)
    time.sleep(0.2)
    return kept


def touches_shared():
    """It then reads every page of half of them, and maps nothing new."""
    kept = keeps_shared()
    for segment in kept[::2]:
        segment.find(b"x")
    time.sleep(0.5)
    os._exit(0)


def arrow():
    import pyarrow

    seven = pyarrow.scalar(7, pyarrow.int64())

    def keep_batch():
        return pyarrow.repeat(seven, 2 * MIB // 8)

    def drop_batch():
        pyarrow.repeat(seven, 2 * MIB // 8)

    kept = []
    for _ in range(50):
        drop_batch()
        kept.append(keep_batch())
        time.sleep(0.04)
    print(f"held={pyarrow.total_allocated_bytes()}")


globals()[sys.argv[1]]()
