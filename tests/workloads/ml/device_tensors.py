"""Play PyTorch's CUDA allocator to the real libc10, and launch on the double of CUPTI from layers.

Each step leaks 1 MiB, and the end runs out of memory.
"""

import ctypes
import os
import time

import harness

# PyTorch brings the real CUPTI, so the library must have taken the double by then.
gpu = ctypes.CDLL(os.path.join(os.environ["WORKLOADS"], "doubles/libcupti.so.12"))
gpu.gpu_start()

import torch  # noqa: E402

MIB = 1 << 20
CPU, GPU = 0xFF00, 0x0101  # c10::Device has its type in the low byte, and then its index
SEGMENT = 20 * MIB

parser = harness.make_parser(__doc__, 30)
parser.add_argument("--flood", action="store_true", help="make brief blocks for 5 s, and leak none")
args = parser.parse_args()
c10 = ctypes.CDLL(os.path.join(os.path.dirname(torch.__file__), "lib/libc10.so"))
report_block = c10._ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE
report_failure = c10._ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE
report_block.argtypes = [ctypes.c_int64] * 5
report_failure.argtypes = [ctypes.c_int64] * 4


class Allocator:
    def __init__(self):
        self.address = self.allocated = self.reserved = self.peak = 0

    def count(self, size):
        self.allocated += size
        self.peak = max(self.peak, self.allocated)
        self.reserved = -(-self.peak // SEGMENT) * SEGMENT
        return size, self.allocated, self.reserved, GPU

    def take(self, size):
        self.address += size
        return self.address, *self.count(size)


allocator = Allocator()


class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        report_block(*allocator.take(8 * MIB))

    def forward(self):
        block = allocator.take(4 * MIB)
        report_block(*block)
        with torch.profiler.record_function("project"):
            gpu.gpu_launch(b"gemm", 0, 2000)
        return block[0]


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = Head()

    def forward(self):
        gpu.gpu_launch(b"gemm", 0, 1000)
        return self.head()


def keep_loss():
    report_block(*allocator.take(MIB))


def step():
    activation = model()
    report_block(1, MIB, MIB, 0, CPU)
    keep_loss()
    report_block(activation, *allocator.count(-4 * MIB))
    time.sleep(0.1)
    if allocator.allocated == (8 + args.warmup + args.iterations) * MIB:
        report_failure(16 * MIB, allocator.allocated, allocator.reserved, GPU)


def flood():
    end = time.monotonic() + 5 / args.iterations
    while time.monotonic() < end:
        block = allocator.take(MIB)
        report_block(*block)
        report_block(block[0], *allocator.count(-MIB))


model = Model()
harness.run(args, flood if args.flood else step)
print(f"peak={allocator.peak}")
