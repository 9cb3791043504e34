"""Jobs whose memory is held where first touch would not say. Usage: memory_causes.py MODE"""

import shutil
import sys
import time

import numpy
import torch

MIB = 1 << 20
HISTORY = []


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 400

    def __getitem__(self, index):
        return torch.full((512, 512), float(index))


def kept_batches():
    before, kept = shutil.disk_usage("/dev/shm").used, []
    for images in torch.utils.data.DataLoader(Images(), batch_size=4, num_workers=1):
        kept.append(images[0, 0, 0])  # one number, which keeps the whole batch
        time.sleep(0.04)
    print(f"shared={shutil.disk_usage('/dev/shm').used - before}")


def make_texts(first):
    return [str(i) * 20 for i in range(first, first + 1_000_000)]


def peak():
    """What `sample` keeps pins the arenas that `index` then fills."""
    sample = make_texts(1_000_000)[::100]
    index = make_texts(2_000_000)
    features = numpy.ones(150 * MIB, numpy.uint8)
    outputs = [torch.ones(MIB // 4) for _ in range(100)]
    time.sleep(3)
    print(f"index={sys.getsizeof(index) + sum(-(-sys.getsizeof(t) // 16) * 16 for t in index)}")
    return sample, features, outputs


def resident_bytes():
    with open("/proc/self/statm") as figures:
        return int(figures.read().split()[1]) * 4096


def leak(make):
    model, batch = torch.nn.Linear(64, 4096), torch.ones(16, 64)
    model(batch)
    print("ready", flush=True)
    start, before = time.monotonic(), resident_bytes()
    for number in range(1000):
        HISTORY.append(make(model(batch).detach()))
        time.sleep(max(start + number / 100 - time.monotonic(), 0))
    print(f"rate={(resident_bytes() - before) / (time.monotonic() - start):.0f}", flush=True)


def leak_floats():
    leak(lambda result: result[0, :2000].tolist())


def leak_tensors():
    leak(lambda result: result)


globals()[sys.argv[1]]()
